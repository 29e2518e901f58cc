"""Serve run folders to a browser."""

"""Errors, reading text as people save it, atomic writes and environment variables."""

"""Errors, reading text as people save it, and atomic writes."""

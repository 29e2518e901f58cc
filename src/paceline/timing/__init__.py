"""Spans and the time account. Only `laps` loads NumPy."""

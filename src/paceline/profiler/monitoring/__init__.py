"""Profile one process, from a background thread that disturbs the program as little as it can."""

"""Find out which of two commands is faster. This uses nothing else of the profiler."""

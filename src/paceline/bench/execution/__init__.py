"""Running the jobs of a suite, on this machine or on Ray."""

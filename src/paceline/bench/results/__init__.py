"""Reading and scoring the runs of a suite. Nothing here loads a trainer."""

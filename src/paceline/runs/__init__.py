"""Write and read the files of a run folder: metrics, status, profile, weights and recordings."""

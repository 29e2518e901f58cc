"""What a suite is to run: its file, its reference scores, its jobs, and the stored plan."""

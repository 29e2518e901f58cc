"""The replay buffer, and the files that keep it in a run folder."""

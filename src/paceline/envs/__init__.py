"""Turn any environment into flat arrays."""

"""Settings, recipes and their files."""

"""Connect to a Ray cluster, and place workers on it. Ray is imported only when it is used."""

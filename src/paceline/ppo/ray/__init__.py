"""Reach a Ray cluster, and place workers on it. Ray is imported only once it is asked for."""

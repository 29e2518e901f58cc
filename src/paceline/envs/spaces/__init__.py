"""Describe any observation or action space as flat arrays, and copy values in and out of them."""

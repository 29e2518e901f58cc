"""Read other programs' timing files as time accounts."""

"""Proximal policy optimisation (Schulman et al., 2017). Start reading at `trainer`."""

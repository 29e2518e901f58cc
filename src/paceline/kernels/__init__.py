"""Arithmetic compiled with Numba. It knows no algorithm, and imports no PyTorch."""

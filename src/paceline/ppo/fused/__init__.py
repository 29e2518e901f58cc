"""The fused learner and actor: MLPs on the CPU, compiled with Numba."""

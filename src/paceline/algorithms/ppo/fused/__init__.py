"""PPO's update as compiled kernels, for MLPs on the CPU."""

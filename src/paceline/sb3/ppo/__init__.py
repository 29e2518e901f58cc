"""The drop-ins for `PPO` and `MaskablePPO`."""

"""The drop-ins for `SAC`, `TD3` and `DQN`."""

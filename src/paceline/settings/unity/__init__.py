"""Settings whose form is that of Unity ML-Agents: a player's options, and env_parameters."""

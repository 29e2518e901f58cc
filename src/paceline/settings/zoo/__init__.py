"""RL Zoo's settings files, and the keys of SB3's that they hold."""

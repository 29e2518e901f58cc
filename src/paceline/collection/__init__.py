"""Act in environments and collect rollouts: in this process, in workers, or on Ray."""

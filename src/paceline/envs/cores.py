"""How many cores this process may use."""


def usable_cores() -> int:
    from loky import cpu_count  # Heeds affinity and cgroup quotas. Loaded late: rarely needed.

    return int(cpu_count())

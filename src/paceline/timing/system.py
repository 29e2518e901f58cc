"""Ask the operating system about cores, threads and memory.

A function returns None where the system does not report the value.
"""

import math
import os
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

IS_LINUX = sys.platform == "linux"
_CGROUPS = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The number of cores that this process's CPU affinity and cgroup quotas allow.

    loky counts them too, but importing it would slow the start of every profiled program.
    """
    cores = len(_allowed_cores())
    quota = _cgroup_quota()
    return cores if quota >= cores else max(1, math.ceil(quota))


def _allowed_cores() -> set[int]:
    try:
        return os.sched_getaffinity(0)
    except (AttributeError, OSError):  # This system has no CPU affinity.
        return set(range(os.cpu_count() or 1))


def _cgroup_quota() -> float:
    """The lowest CPU quota, in cores, of this process's cgroup and its ancestors."""
    group = _own_cgroup()
    limits = [_read(_CGROUPS / each / "cpu.max") for each in (group, *group.parents)]
    # Version 1 of cgroups keeps the quota and its period in two files.
    v1_quota = _read(_CGROUPS / "cpu/cpu.cfs_quota_us")
    v1_period = _read(_CGROUPS / "cpu/cpu.cfs_period_us")
    limits.append(f"{v1_quota} {v1_period}")
    return min(_limit_in_cores(limit) for limit in limits)


def _own_cgroup(controller: str = "") -> Path:
    """This process's cgroup, relative to the root. Only version 1 has one for each controller."""
    for line in _read("/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            return Path(path.lstrip("/"))
    return Path()


def _limit_in_cores(limit: str) -> float:
    """Read a cgroup's `QUOTA PERIOD`. A quota of `max` or -1 means that there is no limit."""
    fields = limit.split()
    if len(fields) == 2 and fields[0].isdigit():
        return int(fields[0]) / int(fields[1])
    return math.inf


def cpu_name() -> str | None:
    for line in _read("/proc/cpuinfo").splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return None


def thread_clock(native_id: int) -> int:
    """The id of a thread's CPU clock, as the Linux kernel encodes it.

    `time.pthread_getcpuclockid` gives the same id, but can crash if the thread has ended.
    """
    return ~native_id << 3 | 6


def thread_cpu_s(native_id: int) -> float | None:
    """A thread's CPU time. Outside Linux, only that of the calling thread is known."""
    if not IS_LINUX:
        return time.thread_time() if native_id == threading.get_native_id() else None
    try:
        return time.clock_gettime(thread_clock(native_id))
    except OSError:  # The thread has ended.
        return None


def thread_ready_s(native_id: int) -> float | None:
    """How long a thread has been ready to run but had no core."""
    fields = _read(f"/proc/self/task/{native_id}/schedstat").split()
    if len(fields) < 3:
        return None
    ready_ns, time_slices = int(fields[1]), int(fields[2])
    # A kernel that keeps no scheduler statistics reports no time slices.
    return ready_ns / 1e9 if time_slices else None


def thread_page_faults() -> int:
    """How many pages the kernel has mapped for the calling thread. Outside Linux, it is 0."""
    if sys.platform != "linux":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt


def all_thread_ids() -> list[int]:
    """The native ids of this process's threads, including those that Python did not start."""
    try:
        return [int(task.name) for task in Path("/proc/self/task").iterdir()]
    except OSError:
        return []


def machine_cpu_s() -> float | None:
    """The CPU time of all programs together, on the cores that this process may use."""
    allowed = {f"cpu{core}" for core in _allowed_cores()}
    rows = [line.split() for line in _read("/proc/stat").splitlines() if line.startswith("cpu")]
    # The three columns after a core's name are its user, nice and system time.
    ticks = [sum(map(int, row[1:4])) for row in rows if row[0] in allowed]
    return sum(ticks) / os.sysconf("SC_CLK_TCK") if ticks else None


def memory_bytes() -> tuple[int, int] | None:
    """This process's resident and virtual memory."""
    if sys.platform == "linux":
        fields = _read("/proc/self/statm").split()
        if not fields:
            return None
        virtual_pages, resident_pages = int(fields[0]), int(fields[1])
        page_size = os.sysconf("SC_PAGE_SIZE")
        return resident_pages * page_size, virtual_pages * page_size
    import psutil  # It is imported here so that a profiled program on Linux never loads it.

    memory = psutil.Process().memory_info()
    return memory.rss, memory.vms


class MemoryLimit(NamedTuple):
    bytes: int
    source: str
    """The words that come before the amount in a message."""


def memory_limit() -> MemoryLimit:
    """The lowest of the machine's RAM, the cgroups' limits, and what `ulimit` has left."""
    limits = [MemoryLimit(installed_bytes(), "this machine has")]
    limits += [MemoryLimit(each, "this job's cgroup allows") for each in _cgroup_memory_limits()]
    if sys.platform == "linux":  # Other systems do not enforce these.
        import resource

        pages = _read("/proc/self/statm").split() or ["0"] * 6
        for kind, flag, used_pages in (
            (resource.RLIMIT_AS, "-v", pages[0]),
            (resource.RLIMIT_DATA, "-d", pages[5]),
        ):
            allowed, _ = resource.getrlimit(kind)
            if allowed != resource.RLIM_INFINITY:
                left = max(0, allowed - int(used_pages) * os.sysconf("SC_PAGE_SIZE"))
                limits.append(MemoryLimit(left, f"ulimit {flag} leaves"))
    return min(limits)


def _cgroup_memory_limits() -> list[int]:
    """The limits of this process's cgroup and its ancestors, in either version of cgroups."""
    group, v1_group = _own_cgroup(), _own_cgroup("memory")
    files = [_CGROUPS / each / "memory.max" for each in (group, *group.parents)]
    files += [
        _CGROUPS / "memory" / each / "memory.limit_in_bytes"
        for each in (v1_group, *v1_group.parents)
    ]
    return [int(text) for text in map(_read, files) if text.strip().isdigit()]


def installed_bytes() -> int:
    """The size of the machine's RAM."""
    if sys.platform != "win32":
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    import psutil

    return psutil.virtual_memory().total


def _read(path: str | Path) -> str:
    """Read a small file under /proc or /sys. The text is empty if there is no such file."""
    if not IS_LINUX:
        return ""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.read(descriptor, 1 << 16).decode(errors="replace")
        finally:
            os.close(descriptor)
    except OSError:
        return ""

"""What the operating system knows of cores, threads and memory. None is what it does not tell."""

import contextlib
import math
import os
import sys
import threading
import time
from pathlib import Path

IS_LINUX = sys.platform == "linux"
_CGROUPS = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """Heeds affinity and cgroup quotas. loky's count would bring its imports into every program."""
    cores, quota = len(_own_cores()), _quota()
    return cores if quota >= cores else max(1, math.ceil(quota))


def _own_cores() -> set[int]:
    with contextlib.suppress(AttributeError, OSError):  # There is no affinity here.
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def _quota() -> float:
    """The cores that the tightest cgroup above this process allows."""
    own = [line[4:] for line in _read("/proc/self/cgroup").splitlines() if line.startswith("0::/")]
    group = Path(*own[:1])
    limits = [_read(_CGROUPS / each / "cpu.max") for each in (group, *group.parents)]
    limits.append(" ".join(_read(_CGROUPS / f"cpu/cpu.cfs_{n}_us") for n in ("quota", "period")))
    pairs = (limit.split() for limit in limits)
    shares = [int(pair[0]) / int(pair[1]) for pair in pairs if len(pair) == 2 and pair[0].isdigit()]
    return min(shares, default=math.inf)


def cpu_name() -> str | None:
    lines = _read("/proc/cpuinfo").splitlines()
    return next((e.partition(":")[2].strip() for e in lines if e.startswith("model name")), None)


def thread_clock(native_id: int) -> int:
    """Linux's id for a thread's CPU clock. Unlike pthread's, it is safe once that has ended."""
    return ~native_id << 3 | 6


def thread_cpu_s(native_id: int) -> float | None:
    if not IS_LINUX:
        return time.thread_time() if native_id == threading.get_native_id() else None
    try:
        return time.clock_gettime(thread_clock(native_id))
    except OSError:  # The thread has ended.
        return None


def thread_ready_s(native_id: int) -> float | None:
    """How long a thread has waited for a core."""
    fields = _read(f"/proc/self/task/{native_id}/schedstat").split()
    return int(fields[1]) / 1e9 if len(fields) > 2 and int(fields[2]) else None


def all_thread_ids() -> list[int]:
    """With those that Python did not start."""
    try:
        return [int(each.name) for each in Path("/proc/self/task").iterdir()]
    except OSError:
        return []


def machine_cpu_s() -> float | None:
    """The time that all programs have spent on the cores that this one may use."""
    ours = {f"cpu{core}" for core in _own_cores()}
    rows = [line.split() for line in _read("/proc/stat").splitlines() if line.startswith("cpu")]
    ticks = [sum(map(int, row[1:4])) for row in rows if row[0] in ours]  # User, nice and system.
    return sum(ticks) / os.sysconf("SC_CLK_TCK") if ticks else None


def memory_bytes() -> tuple[int, int] | None:
    """This process's resident and reserved memory."""
    if sys.platform == "linux":
        pages, size = _read("/proc/self/statm").split(), os.sysconf("SC_PAGE_SIZE")
        return (int(pages[1]) * size, int(pages[0]) * size) if pages else None
    import psutil  # Loaded late: on Linux a profiled program is spared it.

    memory = psutil.Process().memory_info()
    return memory.rss, memory.vms


def installed_bytes() -> int:
    """The machine's memory."""
    if sys.platform != "win32":
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    import psutil

    return psutil.virtual_memory().total


def _read(path: str | Path) -> str:
    """A small file of the kernel's, or nothing if this kernel has none."""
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

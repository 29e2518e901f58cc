"""Look up other processes in the system's process table, and end them.

psutil is imported late, so that a profiled program does not load it. On a Linux without `/proc`,
psutil can read nothing, and all that we can know about a process is whether it exists.
"""

import contextlib
import functools
import os
import signal
import sys
import time

_EXIT_S = 5.0
"""A process that is stuck in the kernel, as on a lost network disk, is not awaited for longer."""
_EXIT_POLL_S = 0.005


@functools.cache
def _can_list_processes() -> bool:
    return sys.platform != "linux" or os.access("/proc/self/stat", os.R_OK)


def start_time_of(pid: int) -> float | None:
    """Return when a process started: 0 if the system does not say, None if it is not running."""
    import psutil

    try:
        if not _can_list_processes():
            os.kill(pid, 0)
            return 0.0
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time()
    except (psutil.AccessDenied, PermissionError):
        return 0.0
    except (psutil.NoSuchProcess, ProcessLookupError, ValueError, OverflowError):
        return None


def end_descendants(pid: int, *, force: bool) -> list[int]:
    """Terminate all the descendants of a process, or with `force` kill them. Return their ids."""
    if not _can_list_processes():
        return []
    import psutil

    try:
        descendants = psutil.Process(pid).children(recursive=True)
    except psutil.NoSuchProcess:  # It has just exited.
        return []
    for descendant in descendants:
        with contextlib.suppress(psutil.NoSuchProcess):
            if force:
                descendant.kill()
            else:
                descendant.terminate()
    return [descendant.pid for descendant in descendants]


def wait_for_exits(pids: list[int]) -> None:
    """Wait for killed processes to go. Until then they hold their ports, files and memory."""
    deadline = time.monotonic() + _EXIT_S
    while any(start_time_of(pid) is not None for pid in pids) and time.monotonic() < deadline:
        time.sleep(_EXIT_POLL_S)


def kill_group(leader_pid: int) -> None:
    """Kill whatever is left of a process group, even if its leader has exited."""
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):  # The group is empty.
            os.killpg(leader_pid, signal.SIGKILL)


def has_client(port: int) -> bool:
    """Whether anyone is connected to a port of this process. It is True if that cannot be told."""
    if not _can_list_processes():
        return True
    import psutil

    connections = psutil.Process().net_connections("tcp")
    established = (each for each in connections if each.status == psutil.CONN_ESTABLISHED)
    return any(each.laddr and each.laddr.port == port for each in established)

"""Ask after other processes, and end them. psutil is loaded late: a profiled program is spared it.

Without `/proc`, Linux tells psutil nothing, and only whether a process exists can be known.
"""

import contextlib
import functools
import os
import sys


@functools.cache
def _are_listed() -> bool:
    return sys.platform != "linux" or os.access("/proc/self/stat", os.R_OK)


def start_of(pid: int) -> float | None:
    """When a process started; 0 if the system does not tell, and None if it is not running."""
    import psutil

    try:
        if not _are_listed():
            os.kill(pid, 0)
            return 0.0
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time()
    except (psutil.AccessDenied, PermissionError):
        return 0.0
    except (psutil.NoSuchProcess, ProcessLookupError, ValueError, OverflowError):
        return None


def end_descendants(pid: int, *, force: bool) -> None:
    """Terminate, or with `force` kill, all that a process has started."""
    import psutil

    with contextlib.suppress(psutil.NoSuchProcess):  # It exited just now.
        for each in psutil.Process(pid).children(recursive=True) if _are_listed() else ():
            with contextlib.suppress(psutil.NoSuchProcess):
                (each.kill if force else each.terminate)()

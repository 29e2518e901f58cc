"""The process behind the Play button. It streams a run's newest policy as that policy acts."""

import contextlib
import functools
import os
import shutil
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paceline.base.errors import PacelineError

if TYPE_CHECKING:
    from paceline.base.processes.parent_watcher import ParentWatcher

MAX_ERROR_BYTES = 4000
# This leaves Play a tenth of a core that training also wants. At 19, it takes minutes to start.
_NICENESS = 10
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LP_NUM_THREADS")


def play(connection: Any, watcher: "ParentWatcher", run: Path, folder: Path) -> None:
    """Stream into `folder` until told to stop, then delete it. The only message is an error."""
    delete_folder = functools.partial(shutil.rmtree, folder, ignore_errors=True)
    watcher.call_before_kill(delete_folder)
    try:
        _yield_to_training()
        watcher.interrupt_on_stop()  # The exception closes the environment on its way out.
        # NumPy reads the thread limits when it is imported, so this import has to come last.
        from paceline.viewer.policy_player import play_policy

        play_policy(run, folder)
    except KeyboardInterrupt:
        return
    except Exception as error:
        message = str(error) if isinstance(error, PacelineError) else traceback.format_exc()
        connection.send_bytes(message.encode(errors="backslashreplace")[-MAX_ERROR_BYTES:])
        sys.exit(1)
    finally:
        delete_folder()


def _yield_to_training() -> None:
    """Use one compute thread, at a low priority."""
    for name in _THREAD_LIMITS:
        os.environ[name] = "1"
    if sys.platform == "win32":
        import psutil

        psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
    else:
        os.nice(_NICENESS)
        # With autogroups, Linux divides the CPU among sessions first, and we have our own session.
        with contextlib.suppress(OSError):  # This system has no autogroups.
            Path("/proc/self/autogroup").write_text(str(_NICENESS))

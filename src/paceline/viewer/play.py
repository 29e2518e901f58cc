"""`python -m paceline.viewer.play RUN FOLDER`: stream a run's newest policy as it acts."""

import contextlib
import os
import shutil
import signal
import sys
import threading
import time
import traceback
from pathlib import Path

_GRACE_S = 2.0
_NICE = 10  # A tenth of a core that training wants too. At 19 it would take minutes to start.


def main(run: Path, folder: Path) -> int:
    _give_way()
    threading.Thread(target=_end_with_the_viewer, args=(folder,), daemon=True).start()
    # Loaded late: by now the priority is low, and the compute threads are limited.
    from paceline.base.errors import PacelineError
    from paceline.viewer.performance import perform

    try:
        perform(run, folder)
    except Exception as error:
        # The viewer shows what follows the last zero.
        message = str(error) if isinstance(error, PacelineError) else traceback.format_exc()
        print(f"\0{message}", file=sys.stderr, flush=True)
    except KeyboardInterrupt:
        return 0
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    return 1


def _give_way() -> None:
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LP_NUM_THREADS"):
        os.environ[name] = "1"
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    if sys.platform == "win32":
        import psutil

        psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
    else:
        os.nice(_NICE)
        # Linux may share the cores out by session first, and this process has its own.
        with contextlib.suppress(OSError):  # It does not, here.
            Path("/proc/self/autogroup").write_text(str(_NICE))


def _end_with_the_viewer(folder: Path) -> None:
    os.read(0, 1)
    signal.raise_signal(signal.SIGINT)  # So that the environment is closed, if it can be.
    time.sleep(_GRACE_S)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))

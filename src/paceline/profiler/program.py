"""Profile a whole program, from before its first line to its exit."""

import ctypes
import json
import os
import shlex
import sys
import threading
import time
from pathlib import Path
from time import perf_counter

from paceline.base.errors import StorageError
from paceline.base.text import printable
from paceline.profiler import exits, job
from paceline.profiler.parts import ORDERS, Orders
from paceline.profiler.switching import insist_on_the_gil
from paceline.timing.processes import end_descendants
from paceline.timing.table import account_table

_LEADER = "PACELINE_PROFILE_LEADER"
_GRACE_S = 5.0


def begin(parts: str, modules_before: set[str]) -> None:
    if os.environ.get(_LEADER) in ("next", str(os.getpid())):  # The latter after an exec.
        os.environ[_LEADER] = str(os.getpid())
        leader = _Program(Path(parts))
        leader.start()
        exits.at_any_exit(leader.report)
    else:
        job.follow(Path(parts))
    _unshadow(set(sys.modules) - modules_before)


def _unshadow(imported: set[str]) -> None:
    """Forget what we imported, if the program has a module of that name, such as `random.py`."""
    script = sys.argv[0] if sys.argv and not sys.argv[0].startswith("-") else "./module"
    home = Path(script).parent
    tops = {name.partition(".")[0] for name in imported} - {"paceline"}
    own = {
        top
        for top in tops
        if (home / f"{top}.py").exists() or (home / top / "__init__.py").exists()
    }
    for name in imported:
        if name.partition(".")[0] in own:
            del sys.modules[name]


class _Program(job.Leader):
    def __init__(self, parts: Path) -> None:
        self._orders = Orders(*json.loads((parts / ORDERS).read_text()))
        command = [printable(each) for each in self._orders.command]
        super().__init__(parts, parts.with_name("profile.json"), command)
        self._stepping_since: float | None = None
        self._is_reported = False
        self._error_output = os.dup(2)  # The program may close or redirect its own.
        self._failure: StorageError | None = None

    def _on_turn(self) -> None:
        super()._on_turn()
        if self._orders.seconds is None:
            return
        if self._stepping_since is None and self.parts.stepping.exists():
            self._stepping_since = perf_counter()
        if self._stepping_since and perf_counter() - self._stepping_since >= self._orders.seconds:
            self._stop_the_program()

    def finish(self) -> None:
        try:
            super().finish()
        except StorageError as error:
            self._failure = error

    def _stop_the_program(self) -> None:
        """As by `sys.exit()`, so that it cleans up. If it takes too long, it is cut short."""
        insist_on_the_gil()  # The program runs on meanwhile, and must not starve us.
        self.finish()
        main = ctypes.c_ulong(threading.main_thread().ident or 0)
        if not self._is_reported:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(main, ctypes.py_object(SystemExit))
        time.sleep(_GRACE_S)
        self.report()
        end_descendants(os.getpid(), force=True)
        os._exit(0)

    def report(self) -> None:
        """To standard error, so that the program's output stays as it is."""
        self.finish()
        with self._lock:
            if self._is_reported:
                return
            self._is_reported = True
            place = shlex.quote(printable(self._orders.shown_path))
            end = self._failure or f"Saved in {place}. See it again with: paceline report {place}"
            for stream in (sys.stdout, sys.stderr):
                _flush(stream)
            with open(self._error_output, "w", errors="backslashreplace", closefd=False) as output:
                output.write(f"\n{account_table(self.account)}\n\n{end}\n")


def _flush(stream: object) -> None:
    try:
        stream.flush()  # type: ignore[attr-defined]
    except (AttributeError, OSError, ValueError):
        return  # It is gone or closed. If that matters, Python says so as it exits.

"""Profile a whole program, from before its first line until its exit."""

import ctypes
import json
import os
import shlex
import sys
import threading
import time
from pathlib import Path
from time import perf_counter

from paceline.base.display import print_or_drop
from paceline.base.errors import StorageError
from paceline.base.processes.table import end_descendants
from paceline.base.text import printable
from paceline.profiler.jobs import exits
from paceline.profiler.jobs.members import JobLeader, join_as_child
from paceline.profiler.jobs.parts import LAUNCH_OPTIONS_FILE, LaunchOptions
from paceline.profiler.monitoring import gil
from paceline.timing.display.table import account_table

_LEADER_VARIABLE = "PACELINE_PROFILE_LEADER"
"""`launch` sets this to "next". The first process to see that replaces it with its own id."""
_CLEAN_UP_S = 5.0


def start_profiling(parts_path: str, modules_before: set[str]) -> None:
    """Lead or join the job. `modules_before` are those that were loaded before the profiler."""
    own_pid = str(os.getpid())
    if os.environ.get(_LEADER_VARIABLE) in ("next", own_pid):  # An exec keeps the leader's id.
        os.environ[_LEADER_VARIABLE] = own_pid
        leader = _ProgramLeader(Path(parts_path))
        leader.start()
        exits.set_exit_handler(leader.report)
        exits.watch_exit_codes()
    else:
        join_as_child(Path(parts_path))
    _forget_clashing_modules(set(sys.modules) - modules_before)


def _forget_clashing_modules(imported: set[str]) -> None:
    """Keep the profiler's imports from hiding the program's own modules, such as a `random.py`."""
    has_script = bool(sys.argv) and not sys.argv[0].startswith("-")
    folder = Path(sys.argv[0]).parent if has_script else Path()
    top_level_names = {name.partition(".")[0] for name in imported} - {"paceline"}
    clashing = {
        name
        for name in top_level_names
        if (folder / f"{name}.py").exists() or (folder / name / "__init__.py").exists()
    }
    for name in imported:
        if name.partition(".")[0] in clashing:
            del sys.modules[name]


class _ProgramLeader(JobLeader):
    """The leader of `paceline profile`. It also obeys `--seconds`, and prints the report."""

    def __init__(self, parts_path: Path) -> None:
        self._options = LaunchOptions(*json.loads((parts_path / LAUNCH_OPTIONS_FILE).read_text()))
        command = [printable(word) for word in self._options.command]
        super().__init__(parts_path, parts_path.with_name("profile.json"), command)
        self._stepping_since: float | None = None
        self._is_reported = False
        self._stderr_descriptor = os.dup(2)  # The program may close or redirect its own.
        self._storage_error: StorageError | None = None

    def _on_poll(self) -> None:
        super()._on_poll()
        if self._options.seconds is None:
            return
        if self._stepping_since is None and self.parts.has_any_process_stepped():
            self._stepping_since = perf_counter()
        if self._stepping_since and perf_counter() - self._stepping_since >= self._options.seconds:
            self._stop_the_program()

    def finish(self) -> None:
        try:
            super().finish()
            self._claim.require_in_place()
        except StorageError as error:  # The report is still printed, and ends with this error.
            self._storage_error = error

    def _stop_the_program(self) -> None:
        """Raise `SystemExit` in the main thread, and end the job if its clean-up takes too long."""
        gil.force_shortest_interval()  # The program runs on meanwhile, and must not starve us.
        self.finish()
        main_thread_id = ctypes.c_ulong(threading.main_thread().ident or 0)
        if not self._is_reported:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(main_thread_id, ctypes.py_object(SystemExit))
        time.sleep(_CLEAN_UP_S)
        self.report()
        end_descendants(os.getpid(), force=True)
        os._exit(0)

    def report(self) -> None:
        """Finish, and print the account once, to standard error so as not to change the output."""
        self.finish()
        with self._lock:
            if self._is_reported:
                return
            self._is_reported = True
            path = shlex.quote(printable(self._options.shown_path))
            saved = f"Saved in {path}. See it again with: paceline report {path}"
            last_line = self._storage_error or saved
            _flush(sys.stdout)
            _flush(sys.stderr)
            descriptor = self._stderr_descriptor
            parts = [*self._status_lines(), account_table(self.account), str(last_line)]
            with open(descriptor, "w", errors="backslashreplace", closefd=False) as stderr:
                print_or_drop("\n" + "\n\n".join(parts), stderr)

    def _status_lines(self) -> list[str]:
        status = None if self._heartbeat is None else self._heartbeat.final_status
        return [] if status is None else status.lines()


def _flush(stream: object) -> None:
    try:
        stream.flush()  # type: ignore[attr-defined]
    except (AttributeError, OSError, ValueError):
        return  # The stream is gone or closed. If that matters, Python says so as it exits.

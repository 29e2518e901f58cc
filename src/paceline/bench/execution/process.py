"""Run one job in a process of its own, on this machine or on a Ray node."""

import contextlib
import faulthandler
import os
import pickle
import signal
import sys
import time
import traceback
import warnings
from pathlib import Path
from typing import Any, Literal, NamedTuple

from paceline.algorithms.table import agent_type
from paceline.base.display import print_or_drop
from paceline.base.errors import PacelineError
from paceline.base.files import reporting_write_errors
from paceline.base.paths import locale_safe
from paceline.base.processes.child import Child, GoneError
from paceline.base.processes.parent_watcher import ParentWatcher
from paceline.bench.planning.job import Job
from paceline.collection.workers.registry import unpack_registrations
from paceline.runs.locks import BusyError, FolderLostError
from paceline.runs.status import cause_of
from paceline.settings.references import label
from paceline.training.output.loggers import LoggerOptions

_LOG_FILE = "log.txt"
_SAVE_TIMEOUT_S = 15.0
"""How long a job that is told to stop may take to save its checkpoint."""
_MAX_WARNINGS = 20
_HAS_SIGTERM = sys.platform != "win32"
"""On Windows, `terminate` kills a process at once, so a job is asked to stop through a pipe."""


class Submission(NamedTuple):
    """A job, with all else that another process needs to run it."""

    job: Job
    suite_name: str
    loggers: LoggerOptions
    registrations: dict[str, bytes]
    """The Gymnasium registrations of the process that runs the suite."""


class Outcome(NamedTuple):
    """How a job ended.

    `busy` means that another process is already running it, and `lost` that its folder was deleted
    or moved while it ran.
    """

    state: Literal["finished", "stopped", "failed", "busy", "lost"]
    cause: str | None = None


class JobProcess:
    """A `JobHandle` for a child process, which sends its warnings and at last its outcome."""

    def __init__(self, submission: Submission, folder: Path) -> None:
        # A job that is stopped through the pipe must save itself within its grace period.
        options: dict[str, Any] = {} if _HAS_SIGTERM else {"grace_s": _SAVE_TIMEOUT_S}
        self._child = Child(_child_main, submission, folder, _HAS_SIGTERM, **options)
        self._outcome: Outcome | None = None
        self.warnings: list[str] = []
        self.is_closed = False

    def poll(self) -> Outcome | None:
        try:
            while data := self._child.receive():
                message = pickle.loads(data)
                if isinstance(message, Outcome):
                    self._outcome = message
                else:
                    self.warnings.append(message)
        except GoneError as error:
            if self._outcome is None:
                self._outcome = Outcome("failed", f"Its process {error}.")
        return self._outcome

    def stop(self) -> None:
        if _HAS_SIGTERM:
            self._child.terminate()
        else:
            self._child.ask_to_stop()

    def close(self) -> None:
        self.is_closed = True
        self._child.close_pipe()
        self._child.end(time.monotonic() + _SAVE_TIMEOUT_S)


def _child_main(
    connection: Any, watcher: ParentWatcher, submission: Submission, folder: Path, has_sigterm: bool
) -> None:
    # A `Child` ignores SIGINT, but a run should save itself and stop when it gets that signal.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sent_warnings: set[str] = set()

    def send(message: Outcome | str) -> None:
        with contextlib.suppress(OSError):  # The suite's process has stopped listening.
            connection.send_bytes(pickle.dumps(message))

    def log_and_send_warning(message: Warning | str, category: type, *_: Any, **__: Any) -> None:
        print_or_drop(f"Warning: {message}", sys.stderr)
        text = cause_of(PacelineError(message))
        is_new = text not in sent_warnings
        if category is UserWarning and is_new and len(sent_warnings) < _MAX_WARNINGS:
            sent_warnings.add(text)
            send(text)

    warnings.showwarning = log_and_send_warning
    if not has_sigterm:
        watcher.interrupt_on_stop()
    with watcher.killed_at_once_on_stop() if has_sigterm else contextlib.nullcontext():
        outcome = _train(submission, folder)
    send(outcome)


def _train(submission: Submission, folder: Path) -> Outcome:
    """Train the job's agent, from its checkpoint if it has one. An error becomes the outcome."""
    job = submission.job
    try:
        _redirect_output(folder / _LOG_FILE)
        unpack_registrations(submission.registrations)
        name = "-".join(filter(None, (label(job.env), job.variant, f"seed{job.seed}")))
        os.environ["WANDB_NAME"] = locale_safe(name)
        os.environ["WANDB_RUN_GROUP"] = locale_safe(submission.suite_name)
        agent_class = agent_type(job.schema.algorithm)
        with agent_class(job.env, recipe=job.recipe, **job.arguments) as agent:
            agent.learn(job.steps, out=folder, resume=True, **submission.loggers._asdict())
    except BusyError as error:
        return Outcome("busy" if error.folder == folder else "failed", str(error))
    except FolderLostError as error:
        return Outcome("lost", str(error))
    except KeyboardInterrupt:
        return Outcome("stopped")
    except PacelineError as error:
        print_or_drop(f"Error: {error}", sys.stderr)
        return Outcome("failed", cause_of(error))
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        return Outcome("failed", f"{cause_of(error)} (The traceback is in its {_LOG_FILE}.)")
    return Outcome("finished")


def _redirect_output(log_file: Path) -> None:
    """Append all output of this process to a file, so that none disturbs the suite's display.

    The file descriptors are replaced, which also catches what a simulator's native code prints.
    """
    with reporting_write_errors(log_file):
        log_file.parent.mkdir(parents=True, exist_ok=True)
        with log_file.open("ab") as log, Path(os.devnull).open("rb") as no_input:
            os.dup2(no_input.fileno(), 0)
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    faulthandler.enable()

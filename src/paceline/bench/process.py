"""One run of a suite in a process of its own, on this machine or on a Ray node."""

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
from typing import Any, NamedTuple

from paceline.base.errors import PacelineError
from paceline.base.files import writing
from paceline.bench.job import Job
from paceline.ppo.agent import PPO
from paceline.ppo.mirrors import Mirrors
from paceline.ppo.workers.child import Child, GoneError
from paceline.ppo.workers.lifeline import Lifeline
from paceline.ppo.workers.registry import unpack_registrations
from paceline.runs.locks import BusyError
from paceline.runs.status import cause_of
from paceline.settings.references import label

LOG = "log.txt"
SAVE_S = 15.0
"""How long a run that is told to stop may take to save itself."""
_MAX_WARNINGS = 20


class Order(NamedTuple):
    job: Job
    suite: str
    mirrors: Mirrors
    registrations: dict[str, bytes]


class Outcome(NamedTuple):
    state: str
    """`finished`, `stopped`, `failed`, or `busy` if another process has the run."""
    cause: str | None = None


class JobProcess:
    def __init__(self, order: Order, folder: Path) -> None:
        self._child = Child(_train, order, folder)
        self._outcome: Outcome | None = None
        self.news: list[str] = []

    def poll(self) -> Outcome | None:
        """How it went, once it is over."""
        try:
            while data := self._child.receive():
                if isinstance(message := pickle.loads(data), Outcome):
                    self._outcome = message
                else:
                    self.news.append(message)
        except GoneError as error:
            self._outcome = self._outcome or Outcome("failed", f"Its process {error}.")
        return self._outcome

    def stop(self) -> None:
        self._child.terminate()

    def close(self) -> None:
        self._child.ask_to_close()
        self._child.end(time.monotonic() + SAVE_S)


def _train(connection: Any, lifeline: Any, order: Order, folder: Path) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    heard: set[str] = set()

    def tell(message: Outcome | str) -> None:
        with contextlib.suppress(OSError):  # The suite's process has stopped listening.
            connection.send_bytes(pickle.dumps(message))

    def show(message: Warning | str, category: type, *_: Any, **__: Any) -> None:
        print(f"Warning: {message}", file=sys.stderr)
        text = cause_of(PacelineError(message))
        if category is UserWarning and len(heard) < _MAX_WARNINGS and text not in heard:
            heard.add(text)
            tell(text)

    warnings.showwarning = show
    with Lifeline(lifeline).guarding():
        outcome = _attempt(order, folder)
    tell(outcome)


def _attempt(order: Order, folder: Path) -> Outcome:
    job = order.job
    try:
        _print_into(folder / LOG)
        unpack_registrations(order.registrations)
        name = "-".join(filter(None, (label(job.env), job.variant, f"seed{job.seed}")))
        os.environ.update(WANDB_NAME=name, WANDB_RUN_GROUP=order.suite)
        with PPO(job.env, recipe=job.recipe, **job.arguments) as agent:
            agent.learn(job.steps, out=folder, resume=True, **order.mirrors._asdict())
    except BusyError as error:
        return Outcome("busy" if error.folder == folder else "failed", str(error))
    except KeyboardInterrupt:
        return Outcome("stopped")
    except PacelineError as error:
        print(f"Error: {error}", file=sys.stderr)
        return Outcome("failed", cause_of(error))
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        return Outcome("failed", f"{cause_of(error)} (The traceback is in its {LOG}.)")
    return Outcome("finished")


def _print_into(path: Path) -> None:
    """Also what a simulator's own code prints, so that the suite has one display."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as log, Path(os.devnull).open("rb") as nothing:
            for source, target in ((nothing, 0), (log, 1), (log, 2)):
                os.dup2(source.fileno(), target)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    faulthandler.enable()

"""A suite's runs as Ray tasks. A task trains in a temporary folder, and sends its files back."""

import contextlib
import math
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from paceline.base.errors import PacelineError
from paceline.bench import transfer
from paceline.bench.job import Job
from paceline.bench.places import Running, needs_of, no_node_for
from paceline.bench.process import JobProcess, Order, Outcome
from paceline.ppo.ray.cluster import Needs, room_for
from paceline.ppo.ray.shipment import Shipment
from paceline.runs.folder import RunFolder
from paceline.runs.status import Presence, cause_of

_SEND_EVERY_S, _NO_NODE_S, _CANCEL_S, _ATTEMPTS = 2.0, 20.0, 5.0, 3


class OnRay:
    has_a_queue = True

    def __init__(self, ray: Any) -> None:
        self._ray, self._shipment = ray, ray.put(Shipment.pack())
        self._has_gpus = bool(room_for(ray, Needs(1, 1)))

    def room_for(self, job: Job) -> int:
        return room_for(self._ray, needs_of(job, self._has_gpus))

    def start(self, order: Order, folder: Path) -> Running:
        needs = needs_of(order.job, self._has_gpus)
        # Ray shows a task only its own GPU, which is then number 0.
        settings = order.job.settings | ({"device": "cuda"} if needs.gpus else {})
        order = order._replace(job=order.job._replace(settings=settings))
        return _Task(self._ray, self._shipment, order, needs, folder)


class _Task:
    """The driver's end, and so the writer of the run's real folder."""

    def __init__(self, ray: Any, shipment: Any, order: Order, needs: Needs, folder: Path) -> None:
        self._ray, self._shipment, self._order, self._needs = ray, shipment, order, needs
        self._folder, self._presence, self._losses = folder, Presence(folder), 0
        self.news: list[str] = []
        self._has_begun = False
        with contextlib.ExitStack() as held:
            held.enter_context(RunFolder(folder).locked())
            self._submit()
            self._held = held.pop_all()

    def _submit(self) -> None:
        options = {"num_cpus": self._needs.cpus, "num_gpus": self._needs.gpus, "max_retries": 0}
        task = self._ray.remote(scheduling_strategy="SPREAD", **options)(_run_on_a_node)
        files = transfer.Sender(self._folder).changes()
        self._stream = task.remote(self._shipment, self._order, files)
        self._queued_at = self._fitted_at = time.monotonic()

    def poll(self) -> Outcome | None:
        outcome, now = self._receive(), time.monotonic()
        if self._has_begun:
            self._presence.beat()
        if outcome is None and now - self._fitted_at > _SEND_EVERY_S:
            if room_for(self._ray, self._needs):
                self._fitted_at = now
            elif now - self._fitted_at > _NO_NODE_S:
                return Outcome("failed", no_node_for(self._order.job))
        if now - self._queued_at > _NO_NODE_S:
            self._queued_at = math.inf
            self.news.append("Runs are waiting in Ray's queue: other work holds what they need.")
        if outcome is not None and outcome.state == "finished":
            self._presence.end()
            self._stream = None
        return outcome

    def _receive(self) -> Outcome | None:
        errors = self._ray.exceptions
        try:
            while self._ray.wait([self._stream], timeout=0)[0]:
                report: _Report = self._ray.get(next(self._stream))
                if not self._has_begun:
                    self._presence.begin()
                self._has_begun, self._queued_at = True, math.inf
                transfer.receive(self._folder, report.pieces)
                self.news += report.news
                if report.outcome is not None:
                    return report.outcome
        except errors.RayTaskError as error:
            return Outcome("failed", f"Its node cannot run it: {cause_of(error.cause)}")
        except PacelineError as error:
            return Outcome("failed", cause_of(error))
        except (errors.RayError, StopIteration) as error:
            self._losses += 1
            if self._losses == _ATTEMPTS:
                return Outcome("failed", f"Ray lost it {_ATTEMPTS} times: {cause_of(error)}")
            self.news.append(f"Ray lost {self._order.job} with its node, so it is run again.")
            self._submit()  # It goes on from the last checkpoint that came back.
        return None

    def stop(self) -> None:
        """The task cleans up. What came back last is what is kept."""
        self._ray.cancel(self._stream)

    def close(self) -> None:
        with self._held:
            if self._stream is not None:
                self.stop()
                if not self._ray.wait([self._stream.completed()], timeout=_CANCEL_S)[0]:
                    self._ray.cancel(self._stream, force=True)
                if self._has_begun:
                    self._presence.end(KeyboardInterrupt())


class _Report(NamedTuple):
    pieces: list[transfer.Piece]
    news: list[str]
    outcome: Outcome | None = None


def _run_on_a_node(
    shipment: Shipment, order: Order, files: list[transfer.Piece]
) -> Iterator[_Report]:
    with tempfile.TemporaryDirectory(prefix="paceline-") as scratch:
        folder = Path(scratch, "run")
        transfer.receive(folder, files)
        sender = transfer.Sender(folder)
        sender.changes()
        with shipment.unpacked(Path(scratch, "code")):
            process = JobProcess(order, folder)
        with contextlib.closing(process):
            sent_at, outcome = -math.inf, None
            try:
                while (outcome := process.poll()) is None:
                    if time.monotonic() - sent_at > _SEND_EVERY_S:
                        news, process.news = process.news, []
                        yield _Report(sender.changes(), news)
                        sent_at = time.monotonic()
                    time.sleep(0.1)
            finally:
                if outcome is None:
                    process.stop()
        last = _Report(sender.changes(), process.news, outcome)
    yield last

"""One call of `learn`: the run folder, interrupts, callbacks and display around the loop."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from paceline.base.errors import InputError, NodeLostError, StorageError
from paceline.envs.adapters import atari
from paceline.ppo.interrupts import Interrupts
from paceline.ppo.journal import Journal
from paceline.ppo.milestones import Milestones
from paceline.ppo.mirrors import Mirror, Mirrors
from paceline.ppo.progress import Progress
from paceline.ppo.session import Session, stored_name
from paceline.ppo.state import Ended, TrainingState
from paceline.ppo.storage import read_saved
from paceline.runs.folder import RunFolder
from paceline.runs.metrics import read_rows
from paceline.runs.status import Presence, Watch
from paceline.settings.request import DEFAULT_STEPS
from paceline.settings.schedules import Rates, schedule_of
from paceline.timing.account import Account, mark_timeline

if TYPE_CHECKING:
    from paceline.ppo.loop import Iteration

OnIteration = Callable[[dict[str, Any]], bool]
"""May add to the metrics, and returns False to stop."""


def learn(
    session: Session,
    steps: int | None,
    on_iteration: OnIteration,
    progress: Progress,
    folder: RunFolder | None,
    resume: bool,
    mirrors: Mirrors,
) -> None:
    with contextlib.ExitStack() as stack:
        stack.enter_context(session.recorder.running())
        stack.enter_context(session.closing_on_error())
        session.collector()
        if folder is not None:
            stack.enter_context(folder.locked())
            if session.journal is None or not session.journal.is_latest_writer_of(folder):
                _claim(session, folder, resume)
            elif resume:
                steps = steps or session.total
        steps = steps or session.request.steps or DEFAULT_STEPS
        total = steps if resume else session.state.steps + steps
        if session.state.steps >= total:
            progress.say(f"The run already has {session.state.steps:,} steps: nothing to do.")
            if folder is not None and Watch(folder.home).status().state != "finished":
                Presence(folder.home).end()  # It was cut off after its last checkpoint.
            return
        session.total = total
        stack.callback(progress.end)
        _Run(session, on_iteration, progress).train(total, folder, mirrors)


def require_nothing_to_lose(folder: RunFolder) -> None:
    """A new run may replace one that failed or was stopped before it had learned anything."""
    is_false_start = (
        folder.checkpoint.is_file()
        and Watch(folder.home).status().state in ("failed", "stopped")
        and not read_saved(folder.checkpoint).state.steps
    )
    if not is_false_start:
        folder.require_unused()


def _claim(session: Session, folder: RunFolder, resume: bool) -> None:
    """Check that the session may write to `folder`, and take over its run if asked to."""
    if not resume:
        require_nothing_to_lose(folder)
        return
    config = folder.saved_config()
    if config is None:
        return
    request = session.request.resuming(config, stored_name(session.request))
    if folder.checkpoint.exists():
        saved = read_saved(folder.checkpoint)
        request.resuming(saved.config, stored_name(request))  # config.yaml may have been edited.
        session.resume(request, saved)
    elif any(read_rows(folder.metrics)) or (
        folder.policy.exists() and read_saved(folder.policy).state.steps
    ):
        raise InputError(
            f"Cannot resume the run: {folder.checkpoint} is missing. To train its policy further, "
            "use PPO.load(path, env=...) and a new folder."
        )


def _times(account: Account) -> dict[str, Any]:
    return {"wall_s": account.wall_s, "steps_per_s": account.steps_per_s}


class _Run:
    def __init__(self, session: Session, on_iteration: OnIteration, progress: Progress) -> None:
        self._session, self._on_iteration, self._progress = session, on_iteration, progress
        self._journal: Journal | None = None
        self._presence: Presence | None = None
        self._mirrors: list[Mirror] = []
        self._unheard = session.setup.settings.log_info
        self._interrupts = Interrupts()

    def train(self, total: int, folder: RunFolder | None, mirrors: Mirrors) -> None:
        session, progress = self._session, self._progress
        schedule = schedule_of(session.setup.settings)
        for note in session.request.notes:
            progress.say(note)
        self._milestones = Milestones(session, folder, total)
        trainer = session.trainer(progress.say)
        progress.say(self._introduction())
        if session.setup.source.is_atari:
            progress.say(atari.describe(session.setup.settings))
        trainer.prepare(session.state)
        with contextlib.ExitStack() as stack:
            if folder is not None:
                stack.enter_context(self._interrupts)
                after_the_status = stack.enter_context(contextlib.ExitStack())
                self._presence = stack.enter_context(Presence(folder.home))
                self._journal = session.journal = Journal(folder, session.saved(checkpoint=True))
                self._mirrors = mirrors.open(folder, session.state.steps, after_the_status)
            stack.push(self._finish)
            assert session.setup.compute is not None
            session.recorder.meter.torch_threads = session.setup.compute.threads
            stack.enter_context(session.recorder.metering())
            session.recorder.charge("setup")
            progress.begin(session.state.steps, total, session.state.episodes.mean_return)
            for iteration in self._iterations(total, schedule):
                if not self._record(*iteration):
                    break
        for key in self._unheard:
            warnings.warn(f"log_info names {key!r}, which no step's info has held.", stacklevel=5)

    def _iterations(self, total: int, schedule: Callable[[float], Rates]) -> Iterator["Iteration"]:
        """If Ray loses a node, the workers start again on those that are left."""
        session, say, lost_at = self._session, self._progress.say, -1
        while True:
            try:
                yield from session.trainer(say).iterate(session.state, total, schedule, self._pulse)
            except NodeLostError as error:
                if session.state.steps == lost_at:
                    raise
                lost_at = session.state.steps
                say(f"{error} Making the environments again, to go on from step {lost_at:,}.")
                session.close()
            else:
                return

    def _pulse(self, in_flight: int) -> float:
        due = self._progress.pulse(in_flight)
        return due if self._presence is None else min(due, self._presence.beat())

    def _record(self, state: TrainingState, metrics: dict[str, Any], ended: Ended) -> bool:
        """Keep an iteration's state, with its row of metrics whatever the callbacks do."""
        session, journal = self._session, self._journal
        self._interrupts.hold()
        session.recorder.add_steps(state.steps - session.state.steps)
        session.state, account = state, session.recorder.account
        mark_timeline(account)
        session.recorder.measure()
        metrics |= _times(account)
        self._unheard = [key for key in self._unheard if metrics[f"info/{key}"] is None]
        own = dict(metrics)
        try:
            self._interrupts.release()
            own |= self._milestones.reach(self._pulse) | _times(account)
            metrics |= own
            goes_on = self._on_iteration(metrics)
        finally:
            self._interrupts.hold()
            if journal is not None:
                journal.log(own, {key: metrics[key] for key in metrics if key not in own}, ended)
        for mirror in self._mirrors:
            mirror.log(metrics | own)
        self._interrupts.release()
        if journal is not None and (journal.is_due or self._milestones.has_written):
            journal.save(session.saved(checkpoint=True))
        self._progress.advance(state.steps, state.episodes.mean_return)
        return goes_on

    def _finish(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        """Save the last whole iteration, unless the disk is what failed."""
        self._interrupts.hold()
        self._session.recorder.charge("other")
        if self._journal is not None and not isinstance(error, StorageError):
            self._journal.save(self._session.saved(checkpoint=True))
        if error is None:
            self._interrupts.release()

    def _introduction(self) -> str:
        setup, steps = self._session.setup, self._session.state.steps
        n_envs, workers = setup.settings.n_envs, setup.settings.workers
        envs = f"{n_envs} environment{'s' * (n_envs > 1)}"
        envs += f" in {workers} worker{'s' * (workers > 1)}" if workers else ""
        start = f" from step {steps:,}" if steps else ""
        choices = f"recipe {setup.recipe}, seed {setup.seed}, {envs}, {setup.compute}"
        return f"Training {setup.source.label}{start}: {choices}."

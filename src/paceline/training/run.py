"""One call of `learn`: the run folder, signals, callbacks and progress around a trainer's loop."""

import contextlib
from collections.abc import Iterator

from paceline.base.errors import EnvStoppedError, NodeLostError, StorageError
from paceline.base.warnings import warn
from paceline.envs.adapters import atari
from paceline.runs.folder import RunFolder
from paceline.runs.locks import FolderClaim
from paceline.runs.metrics import LOADED_STEPS
from paceline.runs.setting_up import setting_up
from paceline.runs.status import Heartbeat
from paceline.settings.common import AUTO
from paceline.settings.env_arguments import env_arguments
from paceline.settings.off_policy import OffPolicySettings
from paceline.timing.account import Account, mark_timeline
from paceline.timing.data.evidence import Training
from paceline.training.algorithm import Iteration, Metrics
from paceline.training.callbacks import OnIteration
from paceline.training.curriculum import Curriculum
from paceline.training.evaluation.periodic import PeriodicTasks, row_that_lacks_its_evaluation
from paceline.training.interrupts import Interrupts
from paceline.training.output.loggers import Logger, LoggerOptions
from paceline.training.output.progress import Progress
from paceline.training.output.run_writer import RunWriter
from paceline.training.replay.files import ReplayFiles
from paceline.training.resuming import require_nothing_to_lose, resume_from, unfinished_budget
from paceline.training.session import Session
from paceline.training.state import FinishedEpisodes
from paceline.training.team_state import TeamState
from paceline.training.teams.forming import describe_groups


def learn(
    session: Session,
    steps: int | None,
    on_iteration: OnIteration,
    progress: Progress,
    folder: RunFolder | None,
    resume: bool,
    logger_options: LoggerOptions,
) -> None:
    """Train for `steps` more steps, or with `resume` until the run in `folder` has that many."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(session.recorder.running())
        stack.enter_context(session.closing_on_error())
        session.collector()
        claim = None
        if folder is not None:
            claim = stack.enter_context(folder.locked())
            writer = session.run_writer
            if writer is not None and writer.is_latest_writer_of(folder):
                if resume:
                    steps = steps or session.total_steps
            elif resume:
                resume_from(folder, session)
            else:
                require_nothing_to_lose(folder, session.algorithm)
        steps = steps or session.default_steps()
        total_steps = steps if resume else session.state.steps + steps
        budget = None if folder is None else unfinished_budget(folder, session)
        unevaluated_row = None
        if folder is not None and budget is not None:
            unevaluated_row = row_that_lacks_its_evaluation(session, folder, budget)
        if session.state.steps >= total_steps:
            has_reached_budget = budget is not None and session.state.steps >= budget
            if unevaluated_row is None or not has_reached_budget:
                progress.say(f"The run already has {session.state.steps:,} steps: nothing to do.")
                if folder is not None and has_reached_budget:
                    Heartbeat(folder.home).end()  # The run was killed after its last checkpoint.
                return
            total_steps = budget or total_steps
        session.total_steps = total_steps
        stack.callback(progress.end)
        run = _Run(session, total_steps, folder, claim, on_iteration, progress)
        try:
            run.train(logger_options, unevaluated_row)
        except EnvStoppedError as stop:  # The run has been saved, as it is after any error.
            session.close()
            progress.say(f"{stop} Training ends at step {session.state.steps:,}.")


def _timing_metrics(account: Account) -> Metrics:
    return {"wall_s": account.wall_s, "steps_per_s": account.steps_per_s}


class _Run:
    def __init__(
        self,
        session: Session,
        total_steps: int,
        folder: RunFolder | None,
        claim: FolderClaim | None,
        on_iteration: OnIteration,
        progress: Progress,
    ) -> None:
        self._session = session
        self._total_steps = total_steps
        self._folder = folder
        self._claim = claim
        self._on_iteration = on_iteration
        self._progress = progress
        self._interrupts = Interrupts()
        self._periodic: PeriodicTasks
        self._writer: RunWriter | None = None
        self._replay_files: ReplayFiles | None = None
        self._heartbeat: Heartbeat | None = None
        self._loggers: list[Logger] = []
        self._missing_info_keys = session.settings.log_info
        self._curriculum = Curriculum(session.settings)
        self._lessons_in_play = session.lessons
        """The lessons of the rollout under way. With overlap, they may be behind the session's."""
        self._must_reset = False
        """Whether a new lesson requires that all episodes begin again."""

    def train(self, logger_options: LoggerOptions, unevaluated_row: Metrics | None) -> None:
        session = self._session
        if self._folder is None or self._claim is None:
            self._prepare()
        else:
            with setting_up(self._folder, self._claim):
                self._prepare()
        with contextlib.ExitStack() as stack:
            if self._folder is not None:
                self._open_outputs(self._folder, logger_options, stack)
            stack.push(self._finish)
            assert session.resolved.compute is not None
            session.recorder.meter.torch_threads = session.resolved.compute.threads
            stack.enter_context(session.recorder.metering())
            session.recorder.charge("setup")
            state = session.state
            self._progress.begin(state.steps, self._total_steps, state.episodes.mean_return)
            if unevaluated_row is not None:
                self._repeat_evaluation(unevaluated_row)
            for iteration in self._iterations():
                should_continue = self._record(iteration)
                if not should_continue:
                    break
        for key in self._missing_info_keys:
            warn(f"log_info names {key!r}, which no step's info has held.")

    def _prepare(self) -> None:
        """Do all that may fail on bad input, before the run's own files are written."""
        session = self._session
        say = self._progress.say
        session.settings.check()
        for note in session.request.notes:
            say(note)
        self._periodic = PeriodicTasks(session, self._folder, self._total_steps)
        if self._folder is not None:
            self._replay_files = session.replay_files(self._folder)
        if self._replay_files is not None:
            self._replay_files.require_room(self._total_steps)
        trainer = session.trainer(say)
        _note_training(session)
        say(_introduction(session))
        if isinstance(session.state, TeamState):
            for line in describe_groups(session.state):
                say(line)
        for line in self._curriculum.describe(session.lessons):
            say(line)
        self._curriculum.warn_of_unknown_policies(session.state)
        if session.has_lost_its_replay_buffer():
            say("The replay buffer starts empty: the earlier steps' transitions were not kept.")
        if session.source.is_atari:
            say(atari.describe(session.settings))
        trainer.prepare(session.state)

    def _open_outputs(
        self, folder: RunFolder, logger_options: LoggerOptions, stack: contextlib.ExitStack
    ) -> None:
        assert self._claim is not None
        stack.enter_context(self._interrupts)
        # The loggers close after the run's status is final, since an upload can take a while.
        loggers_stack = stack.enter_context(contextlib.ExitStack())
        self._heartbeat = stack.enter_context(Heartbeat(folder.home, self._claim))
        start = self._session.saved(checkpoint=True)
        self._writer = RunWriter(folder, self._claim, start, self._replay_files)
        self._session.run_writer = self._writer
        self._loggers = logger_options.open(folder, start.config, start.state.steps, loggers_stack)

    def _repeat_evaluation(self, row: Metrics) -> None:
        assert self._writer is not None
        self._progress.say(f"Repeating the evaluation at step {row['steps']:,}, which was cut off.")
        row = row | self._periodic.evaluate(self._writer, self._on_progress)
        self._interrupts.hold()
        self._writer.replace_last_row(row)
        for logger in self._loggers:
            logger.log(row)
        self._interrupts.release()

    def _iterations(self) -> Iterator[Iteration]:
        """The trainer starts again if a lesson requires a reset, or if Ray loses a node."""
        session = self._session
        steps_at_last_loss = None
        while session.state.steps < self._total_steps:
            try:
                trainer = session.trainer(self._progress.say)
                for iteration in trainer.train(session.state, self._total_steps, self._on_progress):
                    yield iteration
                    if self._must_reset:
                        break
            except NodeLostError as error:
                steps = session.state.steps
                if steps == steps_at_last_loss:
                    raise
                steps_at_last_loss = steps
                self._progress.say(
                    f"{error} Making the environments again, to go on from step {steps:,}."
                )
                session.close()

    def _on_progress(self, steps_in_iteration: int) -> float:
        due = self._progress.on_progress(steps_in_iteration)
        return due if self._heartbeat is None else min(due, self._heartbeat.beat())

    def _record(self, iteration: Iteration) -> bool:
        """Keep an iteration's state and log its metrics, whatever the callbacks or a signal do.

        Returns False if a callback asks to stop.
        """
        session = self._session
        state, metrics, finished = iteration
        self._interrupts.hold()
        steps_before = session.state.steps
        session.recorder.add_steps(state.steps - steps_before)
        session.state = state
        metrics |= self._curriculum.metrics(self._lessons_in_play)
        has_new_lesson = self._advance_lessons(finished)
        account = session.recorder.account
        mark_timeline(account)
        session.recorder.measure()
        metrics |= _timing_metrics(account)
        if state.steps > account.steps:
            metrics[LOADED_STEPS] = state.steps - account.steps
        self._missing_info_keys = [
            key for key in self._missing_info_keys if metrics.get(f"info/{key}") is None
        ]
        own_metrics = dict(metrics)  # Callbacks may add keys to `metrics`, but not change these.
        try:
            self._periodic.save_if_due(steps_before, self._writer)
            self._interrupts.release()
            if has_new_lesson:
                session.send_parameters()
            own_metrics |= self._periodic.evaluate_if_due(
                steps_before, self._writer, self._on_progress
            )
            own_metrics |= _timing_metrics(account)
            metrics |= own_metrics
            should_continue = self._on_iteration(metrics)
        finally:
            self._interrupts.hold()
            if self._writer is not None:
                added = {key: value for key, value in metrics.items() if key not in own_metrics}
                self._writer.log(own_metrics, added, finished)
        for logger in self._loggers:
            logger.log(metrics | own_metrics)
        self._interrupts.release()
        if self._writer is not None and self._writer.is_due:
            self._writer.save(session.saved(checkpoint=True))
        self._progress.advance(state.steps, state.episodes.mean_return)
        return should_continue

    def _advance_lessons(self, finished: FinishedEpisodes) -> bool:
        """Return whether any parameter has reached a new lesson."""
        session = self._session
        if self._lessons_in_play != session.lessons:  # These episodes are an earlier lesson's.
            self._lessons_in_play = session.lessons
            return False
        progress = session.state.steps / self._total_steps
        reached, self._must_reset = self._curriculum.advance(session.lessons, finished, progress)
        session.lessons = {**session.lessons, **reached}
        for line in self._curriculum.describe(session.lessons, reached):
            self._progress.say(f"Step {session.state.steps:,}. {line}")
        if self._must_reset:
            session.restart_episodes()
        # With overlap, PPO's next rollout is already under way.
        is_ahead = session.settings.overlap and not isinstance(session.settings, OffPolicySettings)
        if self._must_reset or not is_ahead:
            self._lessons_in_play = session.lessons
        return bool(reached)

    def _finish(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        """Save the last whole iteration, unless the disk is what failed."""
        self._interrupts.hold()
        self._session.state = self._session.state.downloaded()
        self._session.recorder.charge("other")
        if self._writer is not None and not isinstance(error, StorageError):
            self._writer.save(self._session.saved(checkpoint=True))
        if error is None:
            self._interrupts.release()


def _note_training(session: Session) -> None:
    """Put in the time account what the findings need to know of the algorithm and its settings."""
    settings = session.settings
    rate = settings.updates_per_step if isinstance(settings, OffPolicySettings) else None
    algorithm = session.algorithm.schema.algorithm
    arguments = env_arguments(session.source.stored_name, settings)
    training = Training(
        algorithm, session.resolved.recipe, rate, arguments, session.source.is_unity
    )
    session.recorder.note_training(training)


def _introduction(session: Session) -> str:
    resolved = session.resolved
    n_envs, workers = session.settings.n_envs, session.collector().info.n_workers
    envs = "1 environment" if n_envs == 1 else f"{n_envs} environments"
    if workers:
        envs += " in 1 worker" if workers == 1 else f" in {workers} workers"
    elif session.settings.workers == AUTO:
        envs += " in this process" + (" (workers need n_envs of 2 or more)" if n_envs == 1 else "")
    start = f" from step {session.state.steps:,}" if session.state.steps else ""
    choices = f"recipe {resolved.recipe}, seed {resolved.seed}, {envs}, {resolved.compute}"
    return f"Training {session.source.label}{start}: {choices}."

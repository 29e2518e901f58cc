"""`paceline train`"""

import contextlib
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from paceline.algorithms.table import ALGORITHMS, agent_type, schema_of
from paceline.base.errors import InputError, NonFiniteError, PacelineError
from paceline.base.text import printable
from paceline.cli.flags import AlgoText, PathText, TensorBoard, WandbProject, option
from paceline.cli.output import show_json, show_summary, stdout_kept_clean
from paceline.settings.values import count, optional, parse

if TYPE_CHECKING:
    from paceline.runs.folder import RunFolder
    from paceline.settings.config import Config
    from paceline.settings.request import Request


def train(
    env: Annotated[
        PathText | None,
        option(
            "The environment: a Gymnasium id, module:id or file.py:function. Atari and DeepMind "
            "Control ids look like ALE/Pong-v5 and dm_control/cheetah-run, and a PettingZoo "
            "environment like mpe2.simple_spread_v4:parallel_env. A Unity ML-Agents game is "
            "unity:BUILD or unity:editor."
        ),
    ] = None,
    /,
    *,
    algo: Annotated[
        AlgoText | None,
        option(
            f"The algorithm: {', '.join(ALGORITHMS)}. Default: that of the config file or of the "
            "resumed run, or else ppo."
        ),
    ] = None,
    steps: Annotated[
        str | None,
        option("Total steps, such as 500k or 2e6. Each agent's decision is one. Default: 200k."),
    ] = None,
    out: Annotated[
        PathText | None, option("The run folder. Default: a new one under runs/.")
    ] = None,
    resume: Annotated[
        bool, option("Continue the run in --out, or start it if there is none.")
    ] = False,
    recipe: Annotated[str | None, option("A preset of settings, from the list at the end.")] = None,
    config: Annotated[
        PathText | None,
        option(
            "A YAML file of settings, a run's config.yaml, a file of RL Zoo's such as ppo.yml, "
            "or an ML-Agents trainer config."
        ),
    ] = None,
    behavior: Annotated[
        str | None, option("Use only this behavior's section of an ML-Agents trainer config.")
    ] = None,
    ray: Annotated[
        str | None,
        option("Run the workers on the Ray cluster at this address. Give local to start one here."),
    ] = None,
    tensorboard: TensorBoard = False,
    wandb_project: WandbProject = None,
    json: Annotated[bool, option("Print the final report as one JSON object.")] = False,
    **settings: Any,
) -> None:
    """Train an agent on an environment, and show where the time went.

    Flags override the config file, which overrides the recipe. Settings have SB3's names.

    Example: paceline train CartPole-v1 --steps 200k --out runs/cartpole
    """
    from paceline.base.paths import as_path
    from paceline.runs.folder import RunFolder
    from paceline.runs.locks import FolderLostError
    from paceline.settings.request import Request
    from paceline.training.agent import agent_with_session, algorithm_of
    from paceline.training.output.loggers import LoggerOptions
    from paceline.training.resuming import require_nothing_to_lose
    from paceline.training.session import Session, stored_name

    total = parse("steps", optional(count()), steps)
    folder = None if out is None else RunFolder(as_path(out, "out"))
    saved = folder.saved_config(schema_of) if folder is not None and resume else None
    path = None if config is None else as_path(config, "config")
    file = _read_config(path, behavior, algo, env, saved)
    request = Request.with_config(file, env, recipe, settings, ray)
    agent_class = agent_type(file.schema.algorithm)
    algorithm = algorithm_of(agent_class)
    loggers = LoggerOptions.of(tensorboard, wandb_project)
    if folder is None:
        if resume:
            raise InputError("--resume needs --out, as in: paceline train --out RUN --resume")
    elif not resume:
        require_nothing_to_lose(folder, algorithm)
    elif saved is not None:
        # The saved settings are read first, so that the environments are made only once.
        request = request.resuming(saved, stored_name(request))
    elif request.env is None:
        raise InputError(
            f"There is no run in {folder.path} to resume. Name an environment to start one."
        )

    here = Path.cwd()  # Making the environment may change the working directory.
    with stdout_kept_clean(json), contextlib.ExitStack() as stack:
        with _recording_a_failure(folder, request, here):
            session = stack.enter_context(contextlib.closing(Session(algorithm, request)))
        agent = agent_with_session(agent_class, session)
        if folder is None:
            with contextlib.chdir(here):
                folder = RunFolder.create_under(Path("runs"), session.source.label)
        try:
            with _exit_as_error():
                agent.learn(total, out=folder.home, resume=resume, **loggers._asdict())
        except FolderLostError:  # There is no folder to resume from, or to remove.
            raise
        except BaseException as error:
            saved_steps = 0 if session.run_writer is None else session.run_writer.saved_steps
            if saved_steps:
                arguments = _arguments_to_repeat(env, tensorboard, ray, wandb_project)
                error.add_note(_how_to_resume(arguments, folder.path, saved_steps, error))
            elif out is None:
                folder.remove_if_unused()
            raise
    from paceline.report import report  # It is imported last, so that training starts sooner.
    from paceline.report.timing_report import Report, without_findings

    result = report(folder.home)
    if json:
        show_json({"out": str(folder.path), **result.to_dict()})
    else:
        if os.environ.get("PACELINE_PROFILE"):  # The profiler will give fuller findings.
            assert isinstance(result, Report)
            result = without_findings(result)
        show_summary(f"\n{result}\n\nSaved in {printable(str(folder.path))}")


def _read_config(
    path: Path | None,
    behavior: str | None,
    algo: str | None,
    env: PathText | None,
    saved: "Config | None",
) -> "Config":
    """Read `--config` for the algorithm to train: the flag's, the file's, or the resumed run's."""
    from paceline.settings.config import read_optional_config

    flagged = None if algo is None else schema_of(algo).algorithm
    resumed = None if saved is None else saved.schema.algorithm
    if env is None and saved is not None:
        env = saved.env
    file = read_optional_config(
        path, lambda named: schema_of(flagged or named or resumed), behavior, env
    )
    if resumed not in (None, file.schema.algorithm):
        raise InputError(
            f"Cannot resume the run: algo was {resumed} and is now {file.schema.algorithm}. "
            f"Leave {'--algo' if flagged else '--config'} out, or choose another folder."
        )
    return file


@contextlib.contextmanager
def _recording_a_failure(
    folder: "RunFolder | None", request: "Request", here: Path
) -> Iterator[None]:
    """If the environment cannot be made, leave a status that says why, for `paceline watch`."""
    from paceline.envs.make import EnvSource
    from paceline.runs.folder import RunFolder
    from paceline.runs.setting_up import is_failure, record_early_end

    try:
        yield
    except Exception as error:
        if is_failure(error):
            # If the folder cannot be written either, the first error is the one to show.
            with contextlib.suppress(PacelineError), contextlib.chdir(here):
                folder = folder or RunFolder.create_under(
                    Path("runs"), EnvSource(request.env).label
                )
                with folder.locked():
                    record_early_end(folder, error)
        raise


@contextlib.contextmanager
def _exit_as_error() -> Iterator[None]:
    try:
        yield
    except SystemExit as exit_:
        raise PacelineError(
            f"Training stopped: the environment called sys.exit({exit_.code!r})."
        ) from None


def _arguments_to_repeat(
    env: PathText | None, tensorboard: bool, ray: str | None, wandb_project: str | None
) -> list[str]:
    """The arguments that resuming needs again, because the run's config may not hold them."""
    arguments = [str(env)] if env else []
    if tensorboard:
        arguments.append("--tensorboard")
    if ray:
        arguments.append(f"--ray={ray}")
    if wandb_project:
        arguments.append(f"--wandb-project={wandb_project}")
    return arguments


def _how_to_resume(arguments: list[str], out: Path, steps: int, error: BaseException) -> str:
    place = f"./{out}" if str(out).startswith("-") else str(out)
    command = shlex.join(["paceline", "train", *arguments, "--out", place, "--resume"])
    when = "Once the cause is mended, resume" if isinstance(error, NonFiniteError) else "Resume"
    return f"The checkpoint holds {steps:,} steps. {when} with:\n  {command}"

"""`paceline train`"""

import contextlib
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from paceline.base.errors import InputError, NonFiniteError, PacelineError
from paceline.base.text import printable
from paceline.cli.flags import PathText, RecipeText, TensorBoard, WandbProject, option
from paceline.cli.output import show, show_json, stdout_kept_clean
from paceline.settings.recipes import RECIPES
from paceline.settings.values import count, optional, parse


def train(
    env: Annotated[
        PathText | None,
        option("An id, module:id, file.py:function, ALE/Pong-v5 or dm_control/cheetah-run."),
    ] = None,
    /,
    *,
    steps: Annotated[str | None, option("The total, such as 500k or 2e6. Default: 200k.")] = None,
    out: Annotated[
        PathText | None, option("The run folder. Default: a new one under runs/.")
    ] = None,
    resume: Annotated[bool, option("Go on with the run in --out, or start it.")] = False,
    recipe: Annotated[RecipeText | None, option(f"One of {', '.join(RECIPES)}.")] = None,
    config: Annotated[
        PathText | None,
        option("A YAML file of settings, a run's config.yaml, or an ML-Agents file."),
    ] = None,
    behavior: Annotated[str | None, option("Which behaviour of an ML-Agents file.")] = None,
    ray: Annotated[str | None, option("Place the workers on this Ray cluster, or local.")] = None,
    tensorboard: TensorBoard = False,
    wandb_project: WandbProject = None,
    json: Annotated[bool, option("Print the final report as one JSON object.")] = False,
    **settings: Any,
) -> None:
    """Train PPO on an environment, and show where the time went.

    Flags override the config file, which overrides the recipe. The defaults shown are SB3's.

    Example: paceline train CartPole-v1 --steps 200k --out runs/cartpole
    """
    from paceline.base.paths import as_path
    from paceline.ppo.agent import PPO
    from paceline.ppo.learning import require_nothing_to_lose
    from paceline.ppo.mirrors import Mirrors
    from paceline.ppo.session import Session, stored_name
    from paceline.report import report
    from paceline.runs.folder import RunFolder
    from paceline.settings.request import Request

    total = parse("steps", optional(count()), steps)
    file = None if config is None else as_path(config, "config")
    request = Request.of(env, recipe, file, settings, behavior, ray)
    mirrors = Mirrors.of(tensorboard, wandb_project)
    folder = None if out is None else RunFolder(as_path(out, "out"))
    if folder is None:
        if resume:
            raise InputError("--resume needs --out, as in: paceline train --out RUN --resume")
    elif not resume:
        require_nothing_to_lose(folder)
    elif saved := folder.saved_config():  # Known now, its settings open the environments only once.
        request = request.resuming(saved, stored_name(request))
    elif request.env is None:
        raise InputError(
            f"There is no run in {folder.path} to resume. Name an environment to start one."
        )

    here = Path.cwd()  # Making the environment may change it.
    with stdout_kept_clean(json), PPO._over(session := Session(request)) as agent:
        with contextlib.chdir(here):
            folder = folder or RunFolder.create_under(Path("runs"), session.setup.source.label)
        try:
            with _exit_as_error():
                agent.learn(total, out=folder.home, resume=resume, **mirrors._asdict())
        except BaseException as error:
            if session.journal is not None and session.journal.saved_steps:
                again = [*([str(env)] if env else []), *["--tensorboard"] * tensorboard]
                given = {"--ray": ray, "--wandb-project": wandb_project}
                again += [f"{flag}={value}" for flag, value in given.items() if value]
                steps_kept = session.journal.saved_steps
                error.add_note(_how_to_resume(again, folder.path, steps_kept, error))
            elif out is None:
                folder.remove_if_unused()
            raise
    result = report(folder.home)
    if json:
        show_json({"out": str(folder.path), **result.to_dict()})
    else:
        show(f"\n{result}\n\nSaved in {printable(str(folder.path))}")


@contextlib.contextmanager
def _exit_as_error() -> Iterator[None]:
    try:
        yield
    except SystemExit as exit_:
        raise PacelineError(
            f"Training stopped: the environment called sys.exit({exit_.code!r})."
        ) from None


def _how_to_resume(arguments: list[str], out: Path, steps: int, error: BaseException) -> str:
    place = f"./{out}" if str(out).startswith("-") else str(out)
    command = shlex.join(["paceline", "train", *arguments, "--out", place, "--resume"])
    when = "Once the cause is mended, resume" if isinstance(error, NonFiniteError) else "Resume"
    return f"The checkpoint holds {steps:,} steps. {when} with:\n  {command}"

"""`paceline train`"""

import contextlib
import inspect
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from paceline.base.errors import InputError, NonFiniteError, PacelineError
from paceline.base.text import printable
from paceline.cli.output import show, show_json, stdout_kept_clean
from paceline.settings.recipes import RECIPES
from paceline.settings.schema import FALSE_FRIENDS, FIELDS, default_text
from paceline.settings.values import BOOLEANS, count, optional, parse

_RUN = Group("Run", sort_key=0)
_SWITCHES = [name for name, field in FIELDS.items() if field.type is bool]


def _option(description: str) -> Parameter:
    return Parameter(help=description, group=_RUN)


def train(
    env: Annotated[
        str | None,
        _option("An id, module:id, file.py:function, ALE/Pong-v5 or dm_control/cheetah-run."),
    ] = None,
    /,
    *,
    steps: Annotated[str | None, _option("The total, such as 500k or 2e6. Default: 200k.")] = None,
    out: Annotated[str | None, _option("The run folder. Default: a new one under runs/.")] = None,
    resume: Annotated[bool, _option("Go on with the run in --out, or start it.")] = False,
    recipe: Annotated[str | None, _option(f"One of {', '.join(RECIPES)}.")] = None,
    config: Annotated[
        str | None, _option("A YAML file of settings, a run's config.yaml, or an ML-Agents file.")
    ] = None,
    behavior: Annotated[str | None, _option("Which behaviour of an ML-Agents file.")] = None,
    tensorboard: Annotated[bool, _option("Also write TensorBoard's event files.")] = False,
    json: Annotated[bool, _option("Print the final report as one JSON object.")] = False,
    **settings: Any,
) -> None:
    """Train PPO on an environment, and show where the time went.

    Flags override the config file, which overrides the recipe. The defaults shown are SB3's.

    Example: paceline train CartPole-v1 --steps 200k --out runs/cartpole
    """
    from paceline.ppo.agent import PPO
    from paceline.ppo.session import Session, stored_name
    from paceline.report import report
    from paceline.runs.folder import RunFolder, as_path
    from paceline.settings.request import Request

    total = parse("steps", optional(count()), steps)
    request = Request.of(
        env, recipe, None if config is None else as_path(config, "config"), settings, behavior
    )
    folder = None if out is None else RunFolder(as_path(out, "out"))
    if folder is None:
        if resume:
            raise InputError("--resume needs --out, the run folder to go on with.")
    elif not resume:
        folder.require_unused()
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
                agent.learn(total, out=folder.home, resume=resume, tensorboard=tensorboard)
        except BaseException as error:
            if session.journal is not None:
                again = [*([env] if env else []), *["--tensorboard"] * tensorboard]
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


def better_flag(unknown: str) -> str | None:
    """The flag that was meant, where the nearest spelling would mislead."""
    meant = FALSE_FRIENDS.get(unknown.partition("=")[0].lstrip("-").replace("-", "_"))
    return meant and f"--{meant.replace('_', '-')}"


def join_booleans(tokens: Sequence[str]) -> list[str]:
    """Let `--normalize-obs false` mean `--normalize-obs=false`, as with every other setting."""
    flags = {f"--{name.replace('_', '-')}" for name in _SWITCHES}
    joined: list[str] = []
    for token in tokens:
        if joined and joined[-1].replace("_", "-") in flags and token.lower() in BOOLEANS:
            joined[-1] += f"={BOOLEANS[token.lower()]}"
        else:
            joined.append(token)
    return joined


def _signature_with_settings() -> inspect.Signature:
    """Replace `**settings` by a flag for each. Values stay text, for the settings' own parsers."""
    *parameters, _ = inspect.signature(train).parameters.values()
    groups: dict[str, Group] = {}
    for name, field in FIELDS.items():
        title = field.metadata["group"]
        flag = Parameter(
            help=f"{field.metadata['description']} Default: {default_text(name)}.",
            group=groups.setdefault(title, Group(title, sort_key=len(groups) + 1)),
            negative=f"--no-{name.replace('_', '-')}" if name in _SWITCHES else (),
        )
        kind: Any = bool if name in _SWITCHES else str
        annotation: Any = Annotated[kind | None, flag]
        parameters.append(
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
            )
        )
    return inspect.Signature(parameters)


train.__signature__ = _signature_with_settings()  # type: ignore[attr-defined]
train.__annotations__ = {
    name: each.annotation for name, each in inspect.signature(train).parameters.items()
}

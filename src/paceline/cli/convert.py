"""`paceline convert`"""

from paceline.base.errors import require_extra
from paceline.cli.flags import PathText
from paceline.cli.output import print_to_stderr


def convert(
    source: PathText,
    target: PathText,
    /,
    *,
    vecnormalize: PathText | None = None,
    env: PathText | None = None,
    env_kwargs: str | None = None,
    wrappers: str | None = None,
) -> None:
    """Convert a Stable-Baselines3 model to a paceline policy, or the other way round.

    It takes PPO, MaskablePPO, SAC, TD3 and DQN with MLPs. Reading SB3's files unpickles them, which
    can run any code, so convert only those that you trust.

    Example: paceline convert model.zip policy.safetensors --env CartPole-v1

    Args:
        source: SB3's zip, or a policy file or a run folder.
        target: For a zip, a .safetensors file, or a run folder to watch or resume. For a policy, a
            .zip file.
        vecnormalize: The file of SB3's VecNormalize, to read or to write. A policy that normalises
            writes it beside the zip by default.
        env: The environment, which a zip does not name. Without it, give it to eval.
        env_kwargs: With --env, keyword arguments for making it.
        wrappers: With --env, the wrappers that the model was trained with, as for train.
    """
    require_extra("Converting", "sb3", "stable_baselines3")
    from paceline.base.paths import as_path
    from paceline.sb3.conversion.command import convert as convert_files

    given = {"env_kwargs": env_kwargs, "wrappers": wrappers}
    lines = convert_files(
        as_path(source, "source"),
        as_path(target, "target"),
        None if vecnormalize is None else as_path(vecnormalize, "vecnormalize"),
        env,
        {name: value for name, value in given.items() if value is not None},
    )
    print_to_stderr(*lines)

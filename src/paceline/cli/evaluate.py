"""`paceline eval`"""

import dataclasses
from typing import Any

from paceline.cli.flags import PathText
from paceline.cli.output import complain, show, show_json, stdout_kept_clean


def evaluate(
    run: PathText,
    /,
    *,
    episodes: str | None = None,
    env: PathText | None = None,
    env_kwargs: str | None = None,
    max_episode_steps: str | None = None,
    stochastic: bool = False,
    seed: str = "0",
    video: PathText | None = None,
    json: bool = False,
) -> None:
    """Play whole episodes with a trained policy.

    Without --env, this imports and runs the environment that the run names.

    Example: paceline eval runs/cartpole --episodes 100

    Args:
        run: A run folder, or a policy file.
        episodes: How many to play. Default: 10, or 1 with --video.
        env: Another environment with the same spaces.
        env_kwargs: Arguments for making the environment, in place of the run's.
        max_episode_steps: A time limit, in place of the run's.
        stochastic: Sample actions instead of taking the likeliest.
        seed: Seeds the environment, and the sampling. Default: 0.
        video: Film the episodes into this .mp4 or .gif file.
        json: Print one JSON object.
    """
    from paceline.ppo.agent import PPO

    given = {"env_kwargs": env_kwargs, "max_episode_steps": max_episode_steps}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    options |= {"env": env, "stochastic": stochastic, "seed": seed, "video": video}
    options["episodes"] = (10 if video is None else 1) if episodes is None else episodes
    with stdout_kept_clean(json):
        result = PPO.load(run).evaluate(**options)
    if video is not None:
        complain(f"Wrote {video}")
    if json:
        show_json(dataclasses.asdict(result))
    else:
        show(str(result))

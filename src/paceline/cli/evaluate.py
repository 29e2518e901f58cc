"""`paceline eval`"""

import dataclasses
from typing import Any

from paceline.cli.flags import PathText
from paceline.cli.output import print_to_stderr, show, show_json, stdout_kept_clean


def evaluate(
    run: PathText,
    /,
    *,
    episodes: str | None = None,
    env: PathText | None = None,
    env_kwargs: str | None = None,
    max_episode_steps: str | None = None,
    wrappers: str | None = None,
    fixed: str | None = None,
    env_parameters: str | None = None,
    stochastic: bool = False,
    seed: str = "0",
    video: PathText | None = None,
    json: bool = False,
) -> None:
    """Evaluate a trained policy: play whole episodes and print the mean return.

    Without --env, this imports and runs the environment that the policy was trained on.

    Example: paceline eval runs/cartpole --episodes 100

    Args:
        run: A run folder, or a policy file.
        episodes: How many episodes to play. Default: 10, or 1 with --video.
        env: Evaluate on this environment. It must have the same observation and action spaces.
        env_kwargs: Keyword arguments for making the environment. Default: those of the run.
        max_episode_steps: Truncate each episode after this many steps. Default: the run's limit.
        wrappers: The wrappers to apply, as for train, or none. Default: those of the run.
        fixed: With many agents, let some play at random or with another saved policy, such as
            player_2=random or adversary=runs/old.
        env_parameters: Parameters for the environment, such as mass=2, or none. Default: those of
            the lessons that the run had reached.
        stochastic: Sample the actions instead of taking the most likely one. TD3's and DQN's
            policies are deterministic, so it changes nothing for them.
        seed: The seed for the environment and for sampling actions. Default: 0.
        video: Record the episodes in this .mp4 or .gif file.
        json: Print the result as one JSON object.
    """
    from paceline.algorithms.table import load

    given = {"env_kwargs": env_kwargs, "max_episode_steps": max_episode_steps, "wrappers": wrappers}
    given |= {"fixed": fixed, "env_parameters": env_parameters}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    options |= {"env": env, "stochastic": stochastic, "seed": seed, "video": video}
    options["episodes"] = (10 if video is None else 1) if episodes is None else episodes
    with stdout_kept_clean(json):
        result = load(run).evaluate(**options)
    if video is not None:
        print_to_stderr(f"Wrote {video}")
    if json:
        show_json(dataclasses.asdict(result))
    else:
        show(str(result))

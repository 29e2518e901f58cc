"""`paceline bench`"""

from typing import Annotated, Any

from paceline.base.errors import PacelineError
from paceline.cli.flags import PathText, RecipeText, TensorBoard, WandbProject, option
from paceline.cli.output import show_result, stdout_kept_clean

_SUITES = "classic, mujoco, dmc, atari, atari5, atari-rllib, or your own YAML file."


def bench(
    suite: Annotated[PathText, option(_SUITES)],
    /,
    *,
    env: Annotated[str | None, option("Only these environments, such as Pong,Qbert.")] = None,
    seeds: Annotated[str | None, option("Run seeds 1 to this. Default: the suite's.")] = None,
    steps: Annotated[str | None, option("A budget for each run, in place of the suite's.")] = None,
    recipe: Annotated[RecipeText | None, option("A recipe in place of the suite's.")] = None,
    jobs: Annotated[str | None, option("Runs at once. Default: as many as fit.")] = None,
    ray: Annotated[str | None, option("Run on the Ray cluster at this address, or local.")] = None,
    shard: Annotated[str | None, option("I/N: do only the Ith of N shares of the runs.")] = None,
    out: Annotated[PathText | None, option("The suite's folder. Default: runs/SUITE.")] = None,
    dry_run: Annotated[bool, option("Only list the runs, with their budgets.")] = False,
    tensorboard: TensorBoard = False,
    wandb_project: WandbProject = None,
    json: Annotated[bool, option("Print the scores as one JSON object.")] = False,
    **settings: Any,
) -> None:
    """Train on a suite of environments with several seeds, and score it.

    The same command again skips what is finished, and resumes the rest.

    Any setting that `paceline train --help` lists overrides the suite's.

    Example: paceline bench classic --env CartPole --seeds 2 --steps 50k
    """
    from paceline.bench import bench as run_suite

    options: dict[str, Any] = {"env": env, "seeds": seeds, "steps": steps, "recipe": recipe}
    options |= {"jobs": jobs, "ray": ray, "shard": shard, "out": out, "dry_run": dry_run}
    options |= {"tensorboard": tensorboard, "wandb_project": wandb_project}
    with stdout_kept_clean(json):
        result = run_suite(suite, **options, **settings)
    show_result(result, json)
    if count := len(result.failed):
        raise PacelineError(f"{count} run{'s' * (count > 1)} failed. The same command tries again.")

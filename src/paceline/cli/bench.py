"""`paceline bench`"""

from typing import Annotated, Any

from paceline.algorithms.table import ALGORITHMS
from paceline.base.errors import PacelineError
from paceline.cli.flags import AlgoText, PathText, TensorBoard, WandbProject, option
from paceline.cli.output import show_result, show_summary, stdout_kept_clean

_SUITES = "The suite: classic, mujoco, dmc, mpe, atari, atari5, atari-rllib, or a YAML file."


def bench(
    suite: Annotated[PathText, option(_SUITES)],
    /,
    *,
    algo: Annotated[
        AlgoText | None,
        option(f"The algorithm: {', '.join(ALGORITHMS)}. Default: set by the suite, or else ppo."),
    ] = None,
    env: Annotated[str | None, option("Run only these environments, such as Pong,Qbert.")] = None,
    seeds: Annotated[
        str | None, option("How many seeds to run, from seed 1 on. Default: set by the suite.")
    ] = None,
    steps: Annotated[
        str | None, option("Environment steps for each run. Default: set by the suite.")
    ] = None,
    recipe: Annotated[
        str | None,
        option("The preset of settings to train with. Default: set by the suite."),
    ] = None,
    score: Annotated[
        str | None,
        option(
            "Score each run by its last training episodes or, with --eval-every, by its last "
            "evaluation: training or evaluation. Default: set by the suite, or else training."
        ),
    ] = None,
    jobs: Annotated[
        str | None,
        option("How many runs train at once. Default: as many as the cores allow."),
    ] = None,
    ray: Annotated[
        str | None, option("Run on the Ray cluster at this address. Give local to start one here.")
    ] = None,
    shard: Annotated[
        str | None, option("Split the runs into N parts and do only part I. Write it as I/N.")
    ] = None,
    out: Annotated[
        PathText | None,
        option("The suite's folder. Default: runs/SUITE, or with --algo sac runs/SUITE-sac."),
    ] = None,
    dry_run: Annotated[bool, option("List the runs and their steps, without training.")] = False,
    tensorboard: TensorBoard = False,
    wandb_project: WandbProject = None,
    json: Annotated[bool, option("Print the scores as one JSON object.")] = False,
    **settings: Any,
) -> None:
    """Train on a suite of environments with several seeds, and score it.

    If you run the same command again, it skips the finished runs and resumes the others.

    You can add any setting that `paceline train --algo ALGO --help` lists, to override the suite.

    Example: paceline bench classic --env CartPole --seeds 2 --steps 50k
    """
    from paceline.bench import bench as run_suite

    options: dict[str, Any] = {"env": env, "seeds": seeds, "steps": steps, "recipe": recipe}
    options |= {"jobs": jobs, "ray": ray, "shard": shard, "out": out, "dry_run": dry_run}
    options |= {"algo": algo, "score": score}
    options |= {"tensorboard": tensorboard, "wandb_project": wandb_project}
    with stdout_kept_clean(json):
        result = run_suite(suite, **options, **settings)
    if json or dry_run:
        show_result(result, json)
    else:
        show_summary(str(result))
    if result.failed:
        runs = "1 run" if len(result.failed) == 1 else f"{len(result.failed)} runs"
        raise PacelineError(f"{runs} failed. The same command tries again.")

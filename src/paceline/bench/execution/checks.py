"""Check a plan before any run starts, so that one mistake does not fail many runs in turn."""

import itertools
import sys

from paceline.base.errors import InputError, require_extra
from paceline.bench.planning.job import Job
from paceline.bench.planning.plan import Plan
from paceline.collection.opening import check_workers
from paceline.envs.make import EnvSource
from paceline.runs.provenance import source_digest
from paceline.settings import references
from paceline.settings.structures import is_custom


def representative_jobs(jobs: list[Job]) -> list[Job]:
    """Return one job for each environment and variant. The others differ only in their seeds."""
    return list({(job.env, job.variant): job for job in jobs}.values())


def check_plan(plan: Plan, check_envs: bool, check_device: bool) -> None:
    """Raise `InputError` if a job of the plan could not start.

    Args:
        check_envs: Also import each environment, to see that it exists.
        check_device: Also see that this machine has the device that the settings name.
    """
    _require_distinct_variants(plan)
    for job in representative_jobs(plan.jobs()):
        settings = job.request().settings()
        source = EnvSource.of(job.env, settings)
        settings.check()
        check_workers(settings)
        if plan.suite.score == "evaluation" and not settings.eval_every:
            raise InputError(
                f"The suite scores by evaluation, but {job} has no eval_every. Set it, such as to "
                f"the budget: --eval-every {job.steps}."
            )
        encoder = getattr(settings, "encoder", None)  # Not every algorithm has this setting.
        if is_custom(encoder):
            references.find(str(encoder))
        if check_envs:
            source.check()
            EnvSource(settings.eval_env).check()
        if check_device and settings.device not in ("auto", "cpu"):
            require_extra(f"device={settings.device}", "torch", "torch")
            from paceline.networks.torch.runtime import choose_device

            choose_device(settings, has_images=False)


def _require_distinct_variants(plan: Plan) -> None:
    """Refuse overrides that remove the only difference between two variants."""
    in_file = plan.suite.variants
    overridden = plan.variants
    for first, second in itertools.combinations(overridden, 2):
        if overridden[first] == overridden[second] and in_file[first] != in_file[second]:
            raise InputError(f"With these overrides, the variants {first} and {second} are alike.")


def source_digests(jobs: list[Job]) -> dict[str, list[str]]:
    """Hash the Python file that defines each environment, in the form of `Plan.sources`."""
    digests = {}
    for env in {job.env for job in jobs}:
        factory = EnvSource(env).check()
        module = sys.modules.get(getattr(factory, "__module__", ""))
        digest = source_digest(getattr(module, "__file__", None))
        if digest is not None:
            digests[env] = [digest]
    return digests

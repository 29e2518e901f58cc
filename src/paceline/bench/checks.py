"""Refuse, before any run starts, what would make every run of a kind fail."""

import hashlib
import sys
from pathlib import Path

from paceline.base.errors import InputError, require_extra
from paceline.bench.job import Job
from paceline.bench.plan import Plan
from paceline.envs.make import EnvSource
from paceline.ppo.setup import check_workers
from paceline.settings import references
from paceline.settings.schedules import schedule_of
from paceline.settings.structures import is_custom


def kinds_of(jobs: list[Job]) -> list[Job]:
    """One for each environment and variant."""
    return list({(job.env, job.variant): job for job in jobs}.values())


def check(plan: Plan, with_envs: bool, is_local: bool) -> None:
    stated, variants = plan.suite.variants, plan.variants
    for name, variant in variants.items():
        for other in variants:
            if variants[other] == variant and stated[other] != stated[name]:
                raise InputError(
                    f"With these overrides, the variants {name} and {other} are alike."
                )
    for job in kinds_of(plan.jobs()):
        settings = job.request().settings()
        source = EnvSource.of(job.env, settings)
        schedule_of(settings)
        check_workers(settings)
        if is_custom(settings.encoder):
            references.find(str(settings.encoder))
        if with_envs:
            source.check()
            EnvSource(settings.eval_env).check()
        if is_local and settings.device not in ("auto", "cpu"):
            require_extra(f"device={settings.device}", "torch", "torch")
            from paceline.ppo.torch.runtime import choose_device

            choose_device(settings, has_images=False)


def source_digests(jobs: list[Job]) -> dict[str, list[str]]:
    """Of the file that defines each environment, where there is one."""
    digests = {}
    for env in {job.env for job in jobs}:
        maker = EnvSource(env).check()
        name = getattr(sys.modules.get(getattr(maker, "__module__", "")), "__file__", None)
        if name and Path(name).is_file():
            digests[env] = [hashlib.sha256(Path(name).read_bytes()).hexdigest()[:12]]
    return digests

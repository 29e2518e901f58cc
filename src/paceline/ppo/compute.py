"""Choose the learner, its device and its threads."""

from typing import NamedTuple

from paceline.base.errors import InputError, require_extra
from paceline.envs.transitions import Plan
from paceline.ppo.network import Architecture
from paceline.settings.schema import Settings
from paceline.timing.system import usable_cores

# Parameters times samples in a minibatch. Below this, handing work to a second thread costs about
# as much as it saves.
_WORTH_THREADS = 8_000_000


class Compute(NamedTuple):
    learner: str
    device: str
    threads: int
    reason: str | None = None
    """What needs the torch learner."""

    def __str__(self) -> str:
        why = f" (for {self.reason})" if self.reason else ""
        threads = f"{self.threads} thread{'s' * (self.threads > 1)}"
        return f"{self.learner} learner{why}, {threads if self.device == 'cpu' else self.device}"


IN_A_WORKER = Compute("torch", "cpu", 1)
"""Where a worker runs a network that the fused actor cannot."""


def choose_compute(plan: Plan, architecture: Architecture, settings: Settings) -> Compute:
    """Raises for a choice that cannot work here. PyTorch is loaded only if it is to be used."""
    body, has_images = architecture.body, bool(plan.observations.images)
    reason = None if body is None else body.feature(plan.observations)
    if not reason and settings.dtype != "float32":
        reason = f"dtype={settings.dtype}"
    if not reason and settings.device not in ("auto", "cpu"):
        reason = f"device={settings.device}"
    if settings.learner == "fused" and reason:
        raise InputError(
            f"learner=fused trains two separate MLPs in float32 on the CPU, but this run has "
            f"{reason}. Use learner=auto or torch."
        )
    is_large = has_images or architecture.n_parameters * settings.batch_size >= _WORTH_THREADS
    threads = settings.threads or (_idle_cores(settings) if is_large else 1)
    if settings.learner != "torch" and not reason:
        return Compute("fused", "cpu", min(2, threads))
    require_extra(f"Training with {reason}" if reason else "learner=torch", "torch", "torch")
    from paceline.ppo.torch.runtime import choose_device

    return Compute("torch", choose_device(settings, has_images), threads, reason)


def _idle_cores(settings: Settings) -> int:
    return max(1, usable_cores() - settings.n_workers * settings.overlap)

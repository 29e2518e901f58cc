"""Choose the back end that trains a network, its device and its number of threads."""

from typing import NamedTuple

from paceline.base.errors import InputError, require_extra
from paceline.networks import backends
from paceline.networks.spec import NetworkSpec
from paceline.settings.common import Settings
from paceline.timing.system import usable_cores

# The work of a minibatch, as parameters times samples, from which more threads are used. Below it,
# handing work to a second thread costs about as much as it saves.
_MIN_WORK_FOR_THREADS = 8_000_000


class Compute(NamedTuple):
    learner: str
    """`fused` or `torch`."""
    device: str
    threads: int
    torch_reason: str | None = None
    """The part of the run that needs the torch learner, if any does."""
    n_learners: int = 1

    def __str__(self) -> str:
        if self.n_learners > 1:
            return f"{self.n_learners} {self.learner} learners"
        reason = f" (for {self.torch_reason})" if self.torch_reason else ""
        if self.device != "cpu":
            hardware = self.device
        elif self.threads == 1:
            hardware = "1 thread"
        else:
            hardware = f"{self.threads} threads"
        return f"{self.learner} learner{reason}, {hardware}"


IN_A_WORKER = Compute("torch", "cpu", 1)
"""How a worker runs a network that the fused actor cannot."""


def choose_compute(
    spec: NetworkSpec,
    settings: Settings,
    batch_size: int,
    min_work_for_threads: int = _MIN_WORK_FOR_THREADS,
) -> Compute:
    """Raises for a choice that cannot work here. PyTorch is imported only if it is to be used."""
    reason = _torch_reason(spec, settings)
    if settings.learner == "fused" and reason:
        raise InputError(
            f"learner=fused trains two separate MLPs in float32 on the CPU, but this run has "
            f"{reason}. Use learner=auto or torch."
        )
    is_large = spec.has_images or spec.n_parameters * batch_size >= min_work_for_threads
    threads = settings.threads or (_idle_cores(settings) if is_large else 1)
    if settings.learner != "torch" and not reason:
        return Compute("fused", "cpu", min(2, threads))
    backends.TORCH.require(spec)
    require_extra(f"Training with {reason}" if reason else "learner=torch", "torch", "torch")
    from paceline.networks.torch.runtime import choose_device

    device = choose_device(settings, spec.has_images)
    return Compute("torch", device, threads, reason, settings.learner_count)


def _torch_reason(spec: NetworkSpec, settings: Settings) -> str | None:
    part = backends.FUSED.unsupported_part(spec)
    if part is not None:
        return part
    if settings.learner_count > 1:
        return f"n_learners={settings.learner_count}"
    if settings.dtype != "float32":
        return f"dtype={settings.dtype}"
    if settings.device not in ("auto", "cpu"):
        return f"device={settings.device}"
    return None


def _idle_cores(settings: Settings) -> int:
    """The cores that are free during an update. Workers use theirs then only with `overlap`."""
    busy = settings.n_workers if settings.overlap else 0
    return max(1, usable_cores() - busy)

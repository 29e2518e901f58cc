"""Build PPO's learner on the chosen back end. This imports Numba, and PyTorch only if needed."""

from collections.abc import Callable

from paceline.algorithms.ppo.fused.learner import FUSED_KERNELS, FusedLearner
from paceline.algorithms.ppo.learner import Learner
from paceline.algorithms.ppo.settings import PPOSettings
from paceline.collection.actors import acting_kernels
from paceline.kernels.jit import load_kernels
from paceline.kernels.scan import scan
from paceline.networks.adam import AdamState
from paceline.networks.compute import Compute
from paceline.networks.policy import Policy


def make_learner(
    policy: Policy,
    adam: AdamState | None,
    settings: PPOSettings,
    compute: Compute,
    notify: Callable[[str], None],
    ray: str | None = None,
) -> Learner:
    """Return the learner, with every kernel of the run loaded, so that any wait is told once."""
    kernels = [*acting_kernels(policy), scan]
    if compute.learner == "fused":
        load_kernels([*FUSED_KERNELS, *kernels], notify)
        return FusedLearner(policy.spec, policy.weights, adam, settings, compute.threads)
    from paceline.algorithms.ppo.torch.learner import TorchLearner
    from paceline.networks.torch import direct

    if policy.spec.has_images and compute.device == "cpu" and direct.is_faster():
        kernels += direct.KERNELS
    load_kernels(kernels, notify)
    if settings.n_learners > 1:
        from paceline.algorithms.ppo.torch.spread import SpreadLearner

        return SpreadLearner(policy, adam, settings, compute, ray)
    return TorchLearner(policy, adam, settings, compute)

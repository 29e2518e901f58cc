"""Build the learner and the actor. Importing this module loads Numba, but not PyTorch."""

from collections.abc import Callable

from paceline.ppo import returns
from paceline.ppo.compute import Compute
from paceline.ppo.fused import actor, update
from paceline.ppo.fused.learner import FusedLearner
from paceline.ppo.jit import load_kernels
from paceline.ppo.policy import Policy
from paceline.ppo.protocols import Actor, Learner
from paceline.ppo.state import TrainingState
from paceline.settings.schema import Settings


def make_learner(
    state: TrainingState, settings: Settings, compute: Compute, say: Callable[[str], None]
) -> Learner:
    """Return the learner, with every kernel of a run loaded."""
    architecture = state.policy.architecture
    kernels = [actor.act if architecture.body is None else actor.sample, returns.scan]
    if compute.learner == "fused":
        load_kernels([update.train_minibatch, update.predict_values, *kernels], say)
        return FusedLearner(
            architecture, state.policy.weights, state.adam, settings, compute.threads
        )
    from paceline.ppo.torch import direct
    from paceline.ppo.torch.learner import TorchLearner

    if state.policy.plan.observations.images and compute.device == "cpu" and direct.is_faster():
        kernels += direct.KERNELS
    load_kernels(kernels, say)
    return TorchLearner(state, settings, compute)


def make_actor(policy: Policy, compute: Compute) -> Actor:
    """An MLP acts fused, whichever learner trains it."""
    if policy.architecture.body is None:
        return actor.FusedActor()
    from paceline.ppo.torch.actor import TorchActor

    return TorchActor(policy, compute)

"""Choose the actor for a policy. Importing this module imports Numba, but not PyTorch."""

from paceline.collection.fused_actor import FusedActor
from paceline.collection.protocols import Actor
from paceline.kernels import acting
from paceline.kernels.jit import Kernel
from paceline.kernels.random import fill_action_noise
from paceline.networks import backends
from paceline.networks.compute import Compute
from paceline.networks.policy import Policy


def make_actor(policy: Policy, compute: Compute, envs: range) -> Actor:
    """An MLP acts on the fused kernels, whichever learner trains it."""
    if isinstance(policy.spec.actor.heads[0], backends.OFF_POLICY_HEADS):
        from paceline.collection.exploring_actor import ExploringActor

        return ExploringActor(policy, envs)
    fill_action_noise.load()
    if backends.FUSED.supports(policy.spec):
        return FusedActor()
    from paceline.collection.torch_actor import TorchActor

    return TorchActor(policy, compute)


def acting_kernels(policy: Policy) -> list[Kernel]:
    """The kernels that on-policy acting calls, so that a trainer can load them with its own."""
    is_mlp = backends.FUSED.supports(policy.spec)
    return [acting.act if is_mlp else acting.sample, fill_action_noise]

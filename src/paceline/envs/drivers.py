"""Turn each kind of policy that `rollout` takes into one function."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from paceline.base.errors import InputError, brief
from paceline.envs.actions import ActionPlan
from paceline.envs.layout import Group, Node
from paceline.envs.writers import Shape

Driver = Callable[[Any, list[Any] | None, Any], Any]
"""`drive(observation, masks, episode_start)`. `masks` has a mask or None for each environment."""


def is_plain_function(policy: Any) -> bool:
    return callable(policy) and not hasattr(policy, "predict")


def driver_for(
    policy: Any, node: Node, batch: Shape, seed: int | None, deterministic: bool
) -> Driver:
    if is_plain_function(policy):
        return lambda observation, _masks, _start: policy(observation)
    plan = ActionPlan(node)
    if policy is None:
        return _random_driver(plan, batch, seed)
    if not hasattr(policy, "predict"):
        raise InputError(
            f"policy={brief(policy)} must be a function from an observation to an action, "
            "an agent, or None for random actions."
        )
    takes_masks = "action_masks" in inspect.signature(policy.predict).parameters
    state = None

    def drive(observation: Any, masks: list[Any] | None, episode_start: Any) -> Any:
        nonlocal state
        flat = _flat_masks(plan, masks) if takes_masks else None
        if flat is not None and isinstance(node, Group):
            flat = list(map(plan.nested_mask, flat))
        extra = {} if flat is None else {"action_masks": flat if batch else flat[0]}
        action, state = policy.predict(
            observation,
            state=state,
            episode_start=np.atleast_1d(episode_start),
            deterministic=deterministic,
            **extra,
        )
        return action

    return drive


def _flat_masks(plan: ActionPlan, masks: list[Any] | None) -> Any:
    if masks is None or not plan.heads:
        return None
    legal = np.ones(plan.n_logits, bool)
    return np.array([legal if mask is None else plan.flat_mask(mask) for mask in masks])


def _random_driver(plan: ActionPlan, batch: Shape, seed: int | None) -> Driver:
    """Uniform among the legal options and within finite bounds; elsewhere normal, then clipped."""
    # A stream of its own: the environment's comes from the bare seed.
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0,)))
    n_envs = batch[0] if batch else 1
    bounded = np.isfinite(plan.bounds).all(axis=0)
    low, high = np.where(bounded, plan.bounds, 0)
    controls = np.zeros((*batch, plan.size))
    read = plan.reader(controls)

    def drive(_observation: Any, masks: list[Any] | None, _start: Any) -> Any:
        draws = rng.random((n_envs, plan.n_logits + plan.n_gaussian))
        scores, shares = draws[:, : plan.n_logits], draws[:, plan.n_logits :]
        values = low * (1 - shares) + high * shares
        if not bounded.all():
            values = np.where(bounded, values, rng.standard_normal(values.shape))
        controls[...] = plan.choose(scores, _flat_masks(plan, masks), values).reshape(
            controls.shape
        )
        return read()

    return drive

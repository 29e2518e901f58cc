"""Give one interface to the policies that `rollout` takes: a function, an agent, or None."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from paceline.base.errors import InputError, short_repr
from paceline.envs.spaces.actions import ActionPlan
from paceline.envs.spaces.layout import Group, Node, Spaces
from paceline.envs.spaces.plan import plan_for_new_policy
from paceline.envs.spaces.writers import Shape

ActFunction = Callable[[Any, list[Any] | None, Any], Any]
"""A function `act(observation, masks, episode_start)` that returns an action.

`masks` has a mask or None for each environment, or is None if none of them has a mask.
"""


def is_plain_function(policy: Any) -> bool:
    """Return whether `policy` is a function from an observation to an action, and no agent."""
    return callable(policy) and not hasattr(policy, "predict")


def as_act_function(
    policy: Any, action_space: Node, batch_shape: Shape, seed: int | None, deterministic: bool
) -> ActFunction:
    """Wrap `policy`. `batch_shape` is (n_envs,) for a vector environment, and otherwise ()."""
    if is_plain_function(policy):
        return lambda observation, _masks, _episode_start: policy(observation)
    plan = ActionPlan(action_space)
    if policy is None:
        return _act_at_random(plan, batch_shape, seed)
    if not hasattr(policy, "predict"):
        raise InputError(
            f"policy={short_repr(policy)} must be a function from an observation to an action, "
            "an agent, or None for random actions."
        )
    return _act_with_agent(policy, plan, batch_shape, deterministic)


def with_observed_masks(act: ActFunction, spaces: Spaces, batch_shape: Shape) -> ActFunction:
    """Give `act` the masks inside the observations, where the environment gives no other."""
    if not isinstance(spaces.observation, Group):
        return act
    plan = plan_for_new_policy(spaces, critic_keys=(), frame_stack=1)
    if not plan.spaces.has_mask:
        return act

    def act_legally(observation: Any, masks: list[Any] | None, episode_start: Any) -> Any:
        if masks is None:
            flat: Any = plan.masks_in(plan.observations.flatten(observation, batch_shape).vectors)
            masks = list(np.atleast_2d(flat))
        return act(observation, masks, episode_start)

    return act_legally


def _act_with_agent(
    agent: Any, plan: ActionPlan, batch_shape: Shape, deterministic: bool
) -> ActFunction:
    """Act with an agent's `predict`, and carry its hidden state from one step to the next."""
    takes_masks = "action_masks" in inspect.signature(agent.predict).parameters
    state = None

    def act(observation: Any, masks: list[Any] | None, episode_start: Any) -> Any:
        nonlocal state
        mask_argument = {}
        action_masks = _flat_masks(plan, masks) if takes_masks else None
        if action_masks is not None:
            if isinstance(plan.node, Group):  # The agent's keys may be in another order.
                action_masks = [plan.nested_mask(mask) for mask in action_masks]
            mask_argument["action_masks"] = action_masks if batch_shape else action_masks[0]
        action, state = agent.predict(
            observation,
            state=state,
            episode_start=np.atleast_1d(episode_start),
            deterministic=deterministic,
            **mask_argument,
        )
        return action

    return act


def _act_at_random(plan: ActionPlan, batch_shape: Shape, seed: int | None) -> ActFunction:
    """Act at random: uniformly among the legal options, and uniformly between finite bounds.

    A dimension with an infinite bound is drawn from a standard normal, and then clipped.
    """
    # The environment gets the same seed, so the spawn key makes these numbers independent of its.
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0,)))
    n_envs = batch_shape[0] if batch_shape else 1
    is_bounded = np.isfinite(plan.bounds).all(axis=0)
    low, high = np.where(is_bounded, plan.bounds, 0)
    env_actions = np.zeros((*batch_shape, plan.size))
    read_action = plan.reader(env_actions)

    def act(_observation: Any, masks: list[Any] | None, _episode_start: Any) -> Any:
        uniform = rng.random((n_envs, plan.n_logits + plan.n_gaussian))
        scores = uniform[:, : plan.n_logits]  # The legal option with the highest score is taken.
        fractions = uniform[:, plan.n_logits :]
        values = low * (1 - fractions) + high * fractions
        if not is_bounded.all():
            values = np.where(is_bounded, values, rng.standard_normal(values.shape))
        chosen = plan.choose(scores, _flat_masks(plan, masks), values)
        env_actions[...] = chosen.reshape(env_actions.shape)
        return read_action()

    return act


def _flat_masks(plan: ActionPlan, masks: list[Any] | None) -> Any:
    """Stack the masks as [n_envs, n_logits], or return None if there is nothing to mask."""
    if masks is None or not plan.heads:
        return None
    all_legal = np.ones(plan.n_logits, bool)
    return np.array([all_legal if mask is None else plan.flat_mask(mask) for mask in masks])

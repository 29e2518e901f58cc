"""Act for the waiting agents of one group. Importing this module imports Numba, but not PyTorch."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from paceline.collection.fused_actor import bind_mlp
from paceline.collection.teams.random_play import as_uniform, random_actions
from paceline.collection.teams.table import Act, LiveAgent, Table
from paceline.kernels import acting
from paceline.networks.policy import Policy, squashed_samples
from paceline.networks.spec import Floats

if TYPE_CHECKING:
    from paceline.networks.torch.inference import Inference

Noise = Sequence[Iterator[Floats]]
"""For each environment of the batch, the noise of the group's decisions there, in order."""


def act_with_mlp(table: Table, policy: Policy, noise: Noise) -> Act:
    """One compiled call makes one decision, so no agent's result depends on another's."""
    actions = table.actions
    arrays = (table.observed.vectors, table.masks, actions, table.log_probs)
    # The kernel takes each slot for a step of one environment.
    columns = [array.reshape(len(array), 1, *array.shape[1:]) for array in arrays]
    decide = bind_mlp(policy, *columns, table.env_action)
    read_action = table.read_action

    def act() -> LiveAgent | None:
        for agent in table.waiting:
            actions[agent.slot] = next(noise[agent.env])
            if decide(agent.slot):
                return agent
            agent.action = read_action()
        return None

    return act


def act_with_torch(table: Table, policy: Policy, noise: Noise, inference: "Inference") -> Act:
    """All the waiting agents go through the network at once, which also gives their values."""
    plan = policy.plan.actions
    sample = acting.sample.unchecked()
    heads = np.array(plan.heads, np.int64)
    work = np.empty(plan.n_logits, np.float32)

    def act() -> LiveAgent | None:
        slots = table.waiting_slots()
        observed = table.observed.at(slots)
        if agent := table.first_non_finite(observed.vectors):
            return agent
        outputs, table.values[slots], states = inference.run(observed, table.hidden_states[slots])
        actions = _next_noise(table, noise)[None]
        log_probs = np.zeros((1, len(slots)), np.float32)
        env_actions = np.zeros((len(slots), plan.size))
        arrays = (table.masks[slots][None], actions, log_probs, env_actions)
        failed = int(sample(heads, policy.log_std, plan.bounds, *arrays, work, outputs, 0))
        if failed:
            return table.waiting[failed - 1]
        table.actions[slots] = actions[0]
        table.log_probs[slots] = log_probs[0]
        table.hand_out(env_actions, states)
        return None

    return act


def act_with_sac(table: Table, policy: Policy, noise: Noise, is_uniform: bool) -> Act:
    """The table keeps the actions scaled to the range -1 to 1, as a replay buffer holds them."""
    plan = policy.plan.actions

    def act() -> LiveAgent | None:
        slots = table.waiting_slots()
        vectors = table.observed.vectors[slots]
        if agent := table.first_non_finite(vectors):
            return agent
        normal = _next_noise(table, noise)
        if is_uniform:
            scaled = as_uniform(normal)
        else:
            outputs = policy.forward("actor", policy.inputs(vectors))
            if agent := table.first_non_finite(outputs):
                return agent
            scaled = squashed_samples(outputs, normal)
        table.actions[slots] = scaled
        table.hand_out(plan.unscale(scaled))
        return None

    return act


def act_at_random(table: Table, noise: Noise) -> Act:
    def act() -> None:
        masks = table.masks[table.waiting_slots()]
        table.hand_out(random_actions(table.plan.actions, masks, _next_noise(table, noise)))

    return act


def _next_noise(table: Table, noise: Noise) -> Floats:
    return np.array([next(noise[agent.env]) for agent in table.waiting])

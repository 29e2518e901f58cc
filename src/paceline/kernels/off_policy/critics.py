"""The passes of a critic Q(s, a), whose inputs are an observation and then an action."""

from typing import Any

from paceline.kernels.jit import helper
from paceline.kernels.off_policy import network as net
from paceline.kernels.off_policy import replay as batch
from paceline.kernels.off_policy.network import Network
from paceline.kernels.off_policy.replay import Replay
from paceline.kernels.random import fill_normal
from paceline.kernels.simd import PANEL, Pointer, Row, Rows, at, non_literal, rows_at, total, where

Work = Any
"""Float32 [slots, panels, D, PANEL]. A slot holds a Row for each of the action's D dimensions."""

NEXT_VALUES, SECOND_NEXT_VALUES, NEXT_PENALTIES, NEXT_ACTIONS, N_SHARED_SLOTS = range(5)
"""The slots that hold the parts of the critics' target. An algorithm's own come after."""


@helper
def slot_pointer(work: Work, slot: int, panel: int) -> Pointer:
    return at(work, (slot * work.shape[1] + panel) * work.shape[2] * PANEL)


@helper
def slot_rows(work: Work, slot: int, panel: int) -> Rows:
    return rows_at(slot_pointer(work, slot, panel), 0)


@helper
def draw_noise(work: Work, slot: int, panel: int, key: int) -> Rows:
    """Fill a slot with standard normal numbers, and return it."""
    for dimension in range(work.shape[2]):
        row = at(slot_pointer(work, slot, panel), dimension * PANEL)
        fill_normal(row, key, (dimension << 40) + panel * PANEL)
    return slot_rows(work, slot, panel)


@helper
def minimum(a: Row, b: Row) -> Row:
    return where(b < a, b, a)


@helper
def _values(
    critic: Network, panel: int, replay: Replay, states: Rows, actions: Rows, uses_target: bool
) -> Row:
    n_inputs = batch.observation_size(replay)
    net.set_inputs(critic, panel, non_literal(0), states, n_inputs)
    net.set_inputs(critic, panel, n_inputs, actions, replay.action_size)
    return net.forward(critic, panel, uses_target)[0]


@helper
def value_next_actions(critic: Network, index: int, replay: Replay, work: Work) -> None:
    """Run the target of critic `index` on the next states and the slot `NEXT_ACTIONS`."""
    for panel in range(len(replay.minibatch)):
        states = batch.next_observations_in(replay, panel)
        actions = slot_rows(work, NEXT_ACTIONS, panel)
        values = _values(critic, non_literal(0), replay, states, actions, True)
        slot_rows(work, NEXT_VALUES + index, panel)[0] = values


@helper
def add_critic_gradient(critic: Network, replay: Replay, work: Work, factor: float) -> float:
    """Add the gradient of one critic's loss to its store, and return the loss:

        y = rewards + discount (min(Q₁'(s', a'), Q₂'(s', a')) - penalty)
        loss = factor mean((Q(s, a) - y)²)

    Taking the smaller target is clipped double Q-learning, from Fujimoto et al. (2018),
    "Addressing function approximation error in actor-critic methods".
    """
    loss = 0.0
    n_panels = len(replay.minibatch)
    for panel in range(n_panels):
        first = slot_rows(work, NEXT_VALUES, panel)[0]
        second = slot_rows(work, SECOND_NEXT_VALUES, panel)[0]
        penalties = slot_rows(work, NEXT_PENALTIES, panel)[0]
        targets = batch.td_targets(replay, panel, minimum(first, second) - penalties)
        states, actions = batch.observations_in(replay, panel), batch.actions_in(replay, panel)
        own_panel = panel % len(critic.panels)
        errors = _values(critic, own_panel, replay, states, actions, False) - targets
        weighted = errors * batch.sample_weights(replay, panel) * factor
        loss += total(weighted * errors)
        net.output_deltas(critic, own_panel)[0] = 2.0 * weighted
        net.backward(critic, own_panel)
        if own_panel == len(critic.panels) - 1 or panel == n_panels - 1:
            net.add_gradients(critic, range(own_panel + 1), False)
    return loss


@helper
def value_and_slopes(
    critic: Network, replay: Replay, panel: int, actions: Rows, slopes: Pointer
) -> Row:
    """Return Q(s, a) for one panel's states and these actions, and write ∂Q/∂a to `slopes`."""
    own_panel = non_literal(0)
    states = batch.observations_in(replay, panel)
    values = _values(critic, own_panel, replay, states, actions, False)
    net.output_deltas(critic, own_panel)[0] = 1.0
    net.backward_to_inputs(critic, own_panel, batch.observation_size(replay), slopes)
    return values

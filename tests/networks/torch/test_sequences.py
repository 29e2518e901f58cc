"""Cutting a rollout into the sequences that an LSTM learns from."""

from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from paceline.networks.torch import sequences
from paceline.networks.torch.sequences import lay_out, shuffle_sequences, unroll


@pytest.mark.parametrize("as_on_mps", [False, True])
@given(st.lists(st.integers(0, 5), min_size=1, max_size=60), st.integers(1, 9), st.integers(1, 30))
def test_minibatches_of_sequences_equal_a_plain_loop_and_keep_episodes_apart(
    as_on_mps, labels, length, size
):
    torch.manual_seed(0)
    episodes = np.array(labels)
    lstm = torch.nn.LSTM(2, 3).double()
    inputs = torch.randn(len(labels), 2, dtype=torch.float64, requires_grad=True)
    latest_states = {}
    states_before = []
    expected = []
    for label, x in zip(labels, inputs.detach(), strict=True):
        state = latest_states.get(label) or tuple(torch.randn(2, 1, 3, dtype=torch.float64))
        output, latest_states[label] = lstm(x[None], state)
        states_before.append(torch.cat(state, 1)[0].detach())
        expected.append(output[0].detach())

    order, begins = shuffle_sequences(episodes, length, np.random.default_rng(0))
    assert sorted(order) == list(range(len(labels)))
    with mock.patch.object(sequences, "compiles_each_shape", return_value=as_on_mps):
        grids = lay_out(
            order, begins, list(map(len, torch.tensor(order).split(size))), torch.device("cpu")
        )
    if as_on_mps:
        sides = [side for grid in grids for side in (grid.length, len(grid.first_samples))]
        assert all(side.bit_count() == 1 for side in sides)
    for indices, grid in zip(torch.tensor(order).split(size), grids, strict=True):
        outputs = unroll(
            lstm, inputs[indices], torch.stack(states_before)[grid.first_samples], grid
        )
        torch.testing.assert_close(outputs, torch.stack(expected)[indices])
        # The gradient of the last output reaches back only within its own sequence.
        (gradient,) = torch.autograd.grad(outputs[-1].sum(), inputs)
        (reached,) = gradient.any(1).numpy().nonzero()
        assert set(episodes[reached]) == {labels[indices[-1]]}
        assert max(reached) == indices[-1]
        assert len(reached) <= length

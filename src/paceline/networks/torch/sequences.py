"""Minibatches for a network with an LSTM. They hold sequences: consecutive steps of one episode."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from paceline.networks.torch.runtime import compiles_each_shape
from paceline.networks.torch.transfer import upload

Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]


class Sequences(NamedTuple):
    """Where a minibatch's n samples lie in the LSTM's padded input, a [length, count] grid."""

    positions: Tensor
    """[n]: each sample's index in the flattened grid."""
    first_samples: Tensor
    """[count]: the index of each sequence's first sample in the whole batch."""
    length: int
    """At least the length of the longest sequence."""


def shuffle_sequences(
    episodes: Indices, max_length: int, rng: np.random.Generator
) -> tuple[Indices, Flags]:
    """Cut each episode into sequences of at most `max_length` steps, and shuffle the sequences.

    `episodes` gives each sample's episode, and an episode's samples are in order of time. Return
    the samples' indices in their new order, and for each of those whether it starts a sequence.
    """
    by_episode = np.argsort(episodes, kind="stable")
    starts_episode = np.diff(episodes[by_episode], prepend=-1) != 0
    starts_sequence = _steps_since_start(starts_episode) % max_length == 0
    sequence_of = np.cumsum(starts_sequence) - 1
    new_ranks = rng.permutation(sequence_of[-1] + 1)
    shuffled = np.argsort(new_ranks[sequence_of], kind="stable")
    return by_episode[shuffled], starts_sequence[shuffled]


def _steps_since_start(is_start: Flags) -> Indices:
    """For each element, the distance back to the latest one that is flagged."""
    indices = np.arange(len(is_start))
    return indices - np.maximum.accumulate(np.where(is_start, indices, 0))


def lay_out(
    order: Indices, starts_sequence: Flags, sizes: Sequence[int], device: torch.device
) -> list[Sequences]:
    """Split the result of `shuffle_sequences` into minibatches of `sizes`, and return their grids.

    Where a minibatch ends inside a sequence, the rest becomes a sequence of the next minibatch.
    """
    minibatch_starts = np.cumsum(sizes) - sizes
    starts_sequence = starts_sequence.copy()
    starts_sequence[minibatch_starts] = True
    minibatch_of = np.repeat(np.arange(len(sizes)), sizes)
    sequence_of = np.cumsum(starts_sequence) - 1
    # In its minibatch's grid, a sample's row is its step, and its column is its sequence.
    rows = _steps_since_start(starts_sequence)
    columns = sequence_of - sequence_of[minibatch_starts][minibatch_of]
    counts = np.add.reduceat(starts_sequence.astype(np.int64), minibatch_starts)
    lengths = np.maximum.reduceat(rows, minibatch_starts) + 1
    first_indices = order[starts_sequence]
    if compiles_each_shape(device):
        groups = np.split(first_indices, np.cumsum(counts)[:-1])
        counts, lengths = _next_power_of_two(counts), _next_power_of_two(lengths)
        # The added columns repeat other columns' first states. None of their outputs is used.
        first_indices = np.concatenate(list(map(np.resize, groups, counts)))
    positions = upload(rows * counts[minibatch_of] + columns, device)
    first_samples = upload(first_indices, device)
    fields = positions.split(list(sizes)), first_samples.split(counts.tolist()), lengths.tolist()
    return [Sequences(*values) for values in zip(*fields, strict=True)]


def _next_power_of_two(sizes: Indices) -> Indices:
    return np.array([1 << (size - 1).bit_length() for size in sizes.tolist()], np.int64)


def unroll(lstm: nn.LSTM, inputs: Tensor, states: Tensor, sequences: Sequences) -> Tensor:
    """Run the LSTM over sequences, from `inputs` [n, features] to outputs [n, hidden].

    `states` [count, 2 * hidden] holds the hidden and cell state with which each sequence began when
    it was collected. Padding follows a sequence's end, so it affects no output and no gradient.
    """
    count = len(states)
    grid = inputs.new_zeros(sequences.length * count, inputs.shape[1])
    # On zeros this is `index_copy`, which MPS lacks before PyTorch 2.8.
    grid = grid.index_add(0, sequences.positions, inputs).unflatten(0, (sequences.length, count))
    hidden, cell = (half[None].contiguous() for half in states.chunk(2, 1))
    outputs: Tensor = lstm(grid, (hidden, cell))[0]
    return outputs.flatten(0, 1).index_select(0, sequences.positions)


def step_lstm(lstm: nn.LSTM, inputs: Tensor, states: Tensor) -> Tensor:
    """Take one step, and return the next states [n, 2 * hidden]. Their first half is the output."""
    weights: list[Tensor] = lstm.all_weights[0]  # type: ignore[assignment]
    return torch.cat(torch.lstm_cell(inputs, states.chunk(2, 1), *weights), 1)

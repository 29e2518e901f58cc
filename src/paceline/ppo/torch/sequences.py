"""Minibatches for a network with memory: runs of consecutive steps from one episode."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

Indices = NDArray[np.int64]


class Sequences(NamedTuple):
    """How a minibatch's n samples lie in a padded [length, count] grid."""

    places: Tensor  # [n], into the flattened grid
    firsts: Tensor  # [count], each sequence's first sample within the whole batch
    length: int


def shuffle_sequences(
    episodes: Indices, max_length: int, rng: np.random.Generator
) -> tuple[Indices, NDArray[np.bool_]]:
    """Cut each episode into sequences, and return the samples in a random order of sequences.

    `episodes` labels the samples, which are in order of time. The flags mark each first sample.
    """
    timeline = np.argsort(episodes, kind="stable")
    begins = np.diff(episodes[timeline], prepend=-1) != 0
    begins = _steps_since(begins) % max_length == 0
    sequence = np.cumsum(begins) - 1
    shuffled = np.argsort(rng.permutation(sequence[-1] + 1)[sequence], kind="stable")
    return timeline[shuffled], begins[shuffled]


def _steps_since(begins: NDArray[np.bool_]) -> Indices:
    positions = np.arange(len(begins))
    return positions - np.maximum.accumulate(np.where(begins, positions, 0))


def lay_out(
    order: Indices, begins: NDArray[np.bool_], batch_size: int, device: torch.device
) -> list[Sequences]:
    """Each minibatch's grid. Where a minibatch cuts a sequence, the rest is one of its own."""
    starts = np.arange(0, len(order), batch_size)
    begins = begins.copy()
    begins[starts] = True
    steps, sequence = _steps_since(begins), np.cumsum(begins) - 1
    minibatch = np.arange(len(order)) // batch_size
    counts = np.add.reduceat(begins.astype(np.int64), starts)
    places = steps * counts[minibatch] + sequence - sequence[starts][minibatch]
    return list(
        map(
            Sequences,
            torch.from_numpy(places).to(device).split(batch_size),
            torch.from_numpy(order[begins]).to(device).split(counts.tolist()),
            (np.maximum.reduceat(steps, starts) + 1).tolist(),
        )
    )


def unroll(lstm: nn.LSTM, inputs: Tensor, states: Tensor, sequences: Sequences) -> Tensor:
    """[n, features] to [n, hidden], from the [count, 2 * hidden] states that acting had.

    Padding follows each sequence's end, so it reaches neither an output nor a gradient.
    """
    count = len(states)
    grid = inputs.new_zeros(sequences.length * count, inputs.shape[1])
    grid = grid.index_copy(0, sequences.places, inputs).unflatten(0, (sequences.length, count))
    hidden, cell = (each[None].contiguous() for each in states.chunk(2, 1))
    outputs: Tensor = lstm(grid, (hidden, cell))[0]
    return outputs.flatten(0, 1).index_select(0, sequences.places)


def advance(lstm: nn.LSTM, inputs: Tensor, states: Tensor) -> Tensor:
    """One step: the [n, 2 * hidden] states that follow. Their first half is the output."""
    weights: list[Tensor] = lstm.all_weights[0]  # type: ignore[assignment]
    return torch.cat(torch.lstm_cell(inputs, states.chunk(2, 1), *weights), 1)

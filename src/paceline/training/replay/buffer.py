"""The replay buffer: a ring of the latest transitions of all environments, in order of time.

A transition's number is the run's step count before it was taken. The buffer holds the numbers from
`first` up to `end`, and number n lies in row `n % capacity` of `records`. A record is float32:

    observation        raw, as the environment gave it
    next observation   after a time limit, the episode's final one. After a termination, zeros.
    action             the option's index, or each dimension scaled to the range -1 to 1
    reward             raw
    bootstraps         0 if the episode terminated, and otherwise 1
    previous           how many transitions earlier the episode's previous step lies, or 0 if none
    next mask          a byte for each option of a discrete action, padded to whole floats

A record never changes once it is written, so files need only ever be added. N-step returns need the
links in the other direction, which `successors` holds and `link` derives from the records.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from paceline.base.errors import InputError
from paceline.envs.ram import require_memory
from paceline.envs.spaces.plan import SpacePlan

_BYTES_PER_FLOAT = 4
_CHUNK_ROWS = 2**15
"""A pass over the buffer takes this many rows at a time, so that it needs little memory."""


class RecordLayout(NamedTuple):
    """The column at which each part of a record begins. The observation begins at 0."""

    next_observation: int
    action: int
    reward: int
    bootstraps: int
    previous: int
    next_mask: int
    width: int

    @classmethod
    def of(cls, plan: SpacePlan) -> "RecordLayout":
        n_inputs = plan.observations.size
        reward = 2 * n_inputs + plan.actions.size
        next_mask = reward + 3
        mask_floats = -(-plan.actions.n_logits // _BYTES_PER_FLOAT)
        width = next_mask + mask_floats
        return cls(n_inputs, 2 * n_inputs, reward, reward + 1, reward + 2, next_mask, width)


class ReplayBuffer:
    """It starts empty, at the run's step count `steps`. It takes memory only as it fills."""

    def __init__(self, plan: SpacePlan, capacity: int, steps: int) -> None:
        self.layout = RecordLayout.of(plan)
        self.capacity = capacity
        self.bytes_per_record = self.layout.width * _BYTES_PER_FLOAT
        self.successors: NDArray[np.int32]
        """For each row, how many transitions later its episode's next step lies, or 0 if none."""
        row_bytes = self.bytes_per_record + np.int32().itemsize
        subject = f"A replay buffer of {capacity:,} transitions, at {row_bytes:,} bytes each,"
        advice = "Lower buffer_size."
        require_memory(capacity * row_bytes, subject, advice)
        try:
            self.records = np.zeros((capacity, self.layout.width), np.float32)
            self.successors = np.zeros(capacity, np.int32)
        except MemoryError:
            raise InputError(
                f"{subject} would need {capacity * row_bytes / 1e9:,.1f} GB of memory, which is "
                f"more than the system grants this process. {advice}"
            ) from None
        self.span = np.array([steps, steps], np.int64)
        """`first` and `end`, in an array so that the kernel that adds transitions can move them."""

    @property
    def first(self) -> int:
        return int(self.span[0])

    @property
    def end(self) -> int:
        return int(self.span[1])

    @property
    def size(self) -> int:
        return self.end - self.first

    def rewind(self, steps: int) -> None:
        """Drop the transitions from number `steps` on, which an unfinished interval added."""
        if self.end != steps:
            self.span[:] = min(self.first, steps), steps
            self.link()

    def link(self) -> None:
        """Derive `successors` from the records that the buffer holds."""
        for number, rows in self.chunks(self.first, self.end, _CHUNK_ROWS):
            self.successors[rows] = 0
            distances = self.records[rows, self.layout.previous].astype(np.int32)
            previous = np.arange(number, number + len(distances)) - distances
            has_previous = (distances > 0) & (previous >= self.first)
            self.successors[previous[has_previous] % self.capacity] = distances[has_previous]

    def join(self, earlier: int, later: int) -> None:
        """Make one transition the step before another, which has just been added."""
        if earlier >= self.first:
            self.records[later % self.capacity, self.layout.previous] = later - earlier
            self.successors[earlier % self.capacity] = later - earlier

    def prepend(self, records: NDArray[np.float32]) -> None:
        """Put records before the oldest. They must fit, and `link` must be called afterwards."""
        first = self.first - len(records)
        for number, rows in self.chunks(first, self.first, len(records)):
            self.records[rows] = records[number - first :][: rows.stop - rows.start]
        self.span[0] = first

    def cut_links_to_older(self) -> None:
        """Clear each `previous` that reaches before `first`, where unrelated records will go."""
        for number, rows in self.chunks(self.first, self.end, _CHUNK_ROWS):
            distances = self.records[rows, self.layout.previous]
            distances[np.arange(len(distances)) + (number - self.first) < distances] = 0

    def chunks(self, first: int, end: int, max_rows: int) -> Iterator[tuple[int, slice]]:
        """Split a range of numbers into runs of adjacent rows. Yield each one's number and rows."""
        while first < end:
            row = first % self.capacity
            n_rows = min(end - first, self.capacity - row, max_rows)
            yield first, slice(row, row + n_rows)
            first += n_rows

"""The files of a replay buffer, on made-up transitions whose right order and links are known."""

import os
import shutil
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import quick, state_of

from paceline.runs.folder import RunFolder
from paceline.runs.tensors import write_tensors
from paceline.training.replay import buffer as buffer_module
from paceline.training.replay import files as files_module
from paceline.training.replay.buffer import ReplayBuffer
from paceline.training.replay.files import ReplayFiles
from paceline.training.replay.segments import Segment, StoredReplay

N_ENVS = 3
ROWS = 10
"""The transitions in a whole segment."""
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def plan():
    with quick() as agent:
        return state_of(agent).policy.plan


@pytest.fixture
def small_pieces(monkeypatch, plan):
    monkeypatch.setattr(
        files_module, "SEGMENT_BYTES", ROWS * ReplayBuffer(plan, 1, 0).bytes_per_record
    )
    monkeypatch.setattr(buffer_module, "_CHUNK_ROWS", 2)


class Run:
    """Each transition's first value is its number, and its episode goes on until a resume."""

    def __init__(self, plan, capacity, steps=0, stored=None, folder="run"):
        self.plan = plan
        self.start = steps
        self.buffer = ReplayBuffer(plan, capacity, steps)
        self.files = ReplayFiles(RunFolder(Path(folder)), self.buffer, is_saving=True)
        if stored is not None:
            self.files.load(stored)

    def add(self, count):
        buffer = self.buffer
        for number in range(buffer.end, buffer.end + count):
            record = buffer.records[number % buffer.capacity]
            record[0] = number
            record[buffer.layout.previous] = N_ENVS if number - N_ENVS >= self.start else 0
            buffer.span[:] = max(buffer.first, number + 1 - buffer.capacity), number + 1
        buffer.link()
        return self

    def save(self, steps=None):
        self.steps = self.buffer.end if steps is None else steps
        self.stored = self.files.write_new(self.steps)
        self.stored.check(self.steps)
        self.files.delete_unlisted()
        return self

    def resumed(self, capacity=None):
        return Run(self.plan, capacity or self.buffer.capacity, self.steps, self.stored)

    def rows(self):
        return np.arange(self.buffer.first, self.buffer.end) % self.buffer.capacity

    def numbers(self):
        return self.buffer.records[self.rows(), 0].astype(int).tolist()

    def links(self):
        """The pairs of transitions that an n-step return would join."""
        numbers = self.numbers()
        distances = enumerate(self.buffer.successors[self.rows()])
        return [(numbers[index], numbers[index + ahead]) for index, ahead in distances if ahead]


def segments(folder="run"):
    return sorted(Path(folder, "replay").iterdir())


def links_within(*ranges):
    return [(each, each + N_ENVS) for numbers in ranges for each in numbers[:-N_ENVS]]


@settings(max_examples=25)
@given(
    capacity=st.integers(1, 60),
    new_capacity=st.integers(1, 90),
    additions=st.lists(st.integers(0, 45), min_size=1, max_size=5),
)
def test_a_resumed_buffer_is_the_same_whenever_it_was_saved(
    plan, capacity, new_capacity, additions
):
    shutil.rmtree("run", ignore_errors=True)
    run = Run(plan, capacity)
    for count in additions:
        run.add(count).save()
    steps = sum(additions)
    expected = range(steps)[-min(capacity, new_capacity) :]
    resumed = run.resumed(new_capacity)
    assert resumed.numbers() == list(expected)
    assert resumed.links() == links_within(expected)
    assert resumed.buffer.end == steps


@pytest.mark.usefixtures("small_pieces")
class TestSmallSegments:
    def test_only_what_is_new_is_written_and_only_what_has_left_is_deleted(self, plan):
        run = Run(plan, 30).add(25).save()
        inodes = {path: path.stat().st_ino for path in segments()}
        run.add(20).save().save()
        ranges = [[int(bound) for bound in path.stem.split("-")] for path in segments()]
        assert ranges == [[10, 20], [20, 25], [25, 30], [30, 40], [40, 45]]
        assert all(path.stat().st_ino == inodes[path] for path in segments()[:2])

    def test_the_last_checkpoint_is_whole_until_the_next_is_written(self, plan):
        run = Run(plan, 30).add(30).save()
        run.add(100).files.write_new(130)
        resumed = run.resumed()
        assert resumed.numbers() == list(range(30))
        resumed.save()
        assert len(segments()) == 3

    @pytest.mark.parametrize(
        ("saved", "steps", "ahead", "expected"),
        [
            (10, 20, 5, range(20)),
            (40, 50, 8, range(20, 50)),  # The files have what the interval overwrote.
            (40, 40, 99, range(10, 40)),
            (10, 50, 8, range(28, 50)),  # Nothing has it.
            (10, 50, 99, range(0)),
        ],
    )
    def test_an_unfinished_interval_is_not_saved(self, plan, saved, steps, ahead, expected):
        run = Run(plan, 30).add(saved).save().add(steps - saved + ahead).save(steps)
        assert run.resumed().numbers() == list(expected)
        run.buffer.rewind(steps)
        run.start = steps
        run.add(7).save()
        assert run.resumed().numbers() == run.numbers()
        assert run.resumed().links() == run.links()

    @pytest.mark.parametrize("lost", [[0], [2], [4], [1, 2], [1, 3], [0, 1, 2, 3, 4]])
    def test_no_link_crosses_a_hole_even_after_another_resume(self, plan, lost):
        run = Run(plan, 50).add(50).save()
        for path in [segments()[index] for index in lost]:
            path.unlink()
        with pytest.warns(UserWarning, match=f"lost {ROWS * len(lost)} of its 50 transitions"):
            run = run.resumed()
        kept = [number for number in range(50) if number // ROWS not in lost]
        links = [pair for pair in links_within(range(50)) if set(pair) <= set(kept)]
        assert (run.numbers(), run.links()) == (kept, links)
        for count in (0, 4, 17, 17, 17):
            run.add(count).save()
            again = run.resumed()
            assert (again.numbers(), again.links()) == (run.numbers(), run.links())
            assert all(later - earlier == N_ENVS for earlier, later in again.links())
            run = again

    def test_a_packed_buffer_can_be_saved_in_another_folder(self, plan):
        run = Run(plan, 50).add(50).save()
        segments()[2].unlink()
        with pytest.warns(UserWarning, match="is missing"):
            run = run.resumed()
        stored = ReplayFiles(RunFolder(Path("other")), run.buffer, is_saving=True).write_new(50)
        other = Run(plan, 50, 50, stored, "other")
        assert other.links() == links_within(range(20), range(30, 50))

    @pytest.mark.parametrize(
        ("damage", "cause"),
        [
            (lambda path: os.truncate(path, 0), "cut off"),
            (lambda path: os.truncate(path, path.stat().st_size - 1), "cut off"),
            (lambda path: path.write_bytes(path.read_bytes()[:-1] + b"\x01"), "checksum"),
            (lambda path: path.write_bytes(b"PK\x03\x04"), "zip"),
            (lambda path: shutil.copy(segments()[0], path), "checksum"),
            (lambda path: write_tensors(path, {"records": np.zeros(3)}, {}), "other arrays"),
            (lambda path: write_tensors(path, {"x": np.zeros(3)}, {}), "other arrays"),
            (lambda path: os.truncate(path, 2**33), "too large"),
            (lambda path: (path.unlink(), path.mkdir()), "missing"),
        ],
    )
    def test_a_damaged_file_loses_its_own_data_only(self, plan, damage, cause):
        run = Run(plan, 30).add(30).save()
        path = segments()[1]
        damage(path)
        with pytest.warns(UserWarning, match=f"lost 10 of its 30 .* with 20.*{path.name}.*{cause}"):
            resumed = run.resumed()
        assert resumed.numbers() == [*range(10), *range(20, 30)]
        resumed.save()
        assert not path.is_file()

    def test_no_changed_byte_gives_wrong_transitions(self, plan, recwarn):
        run = Run(plan, 2).add(2).save()
        [path] = segments()
        data = path.read_bytes()
        warnings.simplefilter("always")
        for index in range(len(data)):
            path.write_bytes(data[:index] + bytes([data[index] ^ 2]) + data[index + 1 :])
            recwarn.clear()
            buffer = run.resumed().buffer
            if recwarn.list:
                assert buffer.size == 0
            else:
                assert buffer.records.tobytes() == run.buffer.records.tobytes()

    def test_the_users_own_files_stay(self, plan):
        Path("run/replay").mkdir(parents=True)
        own = [Path("run/replay", name) for name in ("1-2.safetensors", "notes.txt")]
        for path in own:
            path.touch()
        Run(plan, 5).add(5).save().add(20).save()
        assert all(path.exists() for path in own)


@pytest.mark.parametrize(
    "stored",
    [
        StoredReplay(-1),
        StoredReplay(11, (Segment(0, 10, 0),)),
        StoredReplay(5, (Segment(-5, 10, 0),)),
        StoredReplay(5, (Segment(0, 21, 0),)),
        StoredReplay(5, (Segment(0, 10, 0), Segment(9, 20, 0))),
        StoredReplay(5, (Segment(0, 10, 0), Segment(10, 10, 0))),
    ],
)
def test_an_impossible_list_of_segments_is_refused(stored):
    with pytest.raises(ValueError, match="does not fit"):
        stored.check(20)


def test_saving_loading_and_rewinding_take_a_few_megabytes_beyond_the_arrays(plan):
    count = 500_000
    first, second = Run(plan, count), Run(plan, count, steps=count)
    first.buffer.records[:, first.buffer.layout.previous] = 1
    first.buffer.span[1] = count
    tracemalloc.start()
    try:
        second.files.load(first.save().stored)
        second.buffer.rewind(count - 1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert second.buffer.successors.sum() - second.buffer.successors[-1] == count - 2
    assert peak < 8e6 < first.buffer.records.nbytes / 3

"""`Stream`, and reading its recordings."""

import copy
import dataclasses
import itertools
import math
import resource
import shutil
import threading
import time
from collections import OrderedDict, deque
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from toys import wait_until

from paceline import Stream
from paceline.runs.frames import encoding, stream, writer
from paceline.runs.frames.layout import read_info
from paceline.runs.frames.reader import Recording
from paceline.runs.status import StatusReader

FRAMES = Path("sim/frames")


def frames(folder=FRAMES):
    recording = Recording(folder)
    return [recording.frame(number) for number in recording.refresh()]


def states():
    return [frame.state.load() for frame in frames()]


def bytes_on_disk():
    return sum(path.stat().st_size for path in FRAMES.glob("*.bin"))


_LEAVES = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text()
_ARRAYS = hnp.arrays(
    hnp.boolean_dtypes() | hnp.integer_dtypes() | hnp.floating_dtypes(), hnp.array_shapes()
)
_VALUES = st.recursive(
    _LEAVES | _ARRAYS | _ARRAYS.map(np.transpose) | _ARRAYS.map(lambda array: array.flat[0]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=10,
)


@pytest.mark.slow
@given(st.dictionaries(st.text(), _VALUES, max_size=4))
def test_a_state_comes_back_as_it_was_sent(state):
    np.testing.assert_equal(encoding.decode(encoding.Encoder().encode(state, "state")), state)


@given(st.binary(max_size=40), st.integers(0, 60))
def test_damaged_bytes_raise_only_value_errors(noise, offset):
    data = encoding.Encoder().encode({"a": np.eye(2), "b": [1.5, "text"]}, "state")
    try:
        state = encoding.decode(data[:offset] + noise + data[offset + len(noise) :])
    except ValueError:
        return
    assert isinstance(state, dict)


def test_types_are_kept_apart_and_familiar_containers_are_taken():
    @dataclasses.dataclass
    class Car:
        x: object

    with Stream("sim") as sim:
        sim.send({"x": np.float64(1.5)})
        sim.send({"id": np.int64(2**62 + 1), "on": np.True_, "label": np.str_("12")})
        sim.send(OrderedDict(cars=deque([Car(np.float32(2))]), names=np.array(["a"]), n=range(2)))
        sim.send({"cars": np.array([(1, 2)], [("x", "f4"), ("y", "i2")]), np.int32(7): np.array(3)})
    first, second, third, fourth = states()
    assert repr((first, second)) == repr(({"x": 1.5}, {"id": 2**62 + 1, "on": True, "label": "12"}))
    assert third == {"cars": [{"x": 2}], "names": ["a"], "n": [0, 1]}
    assert fourth == {"cars": {"x": [1], "y": [2]}, 7: 3}


def test_send_starts_no_thread_and_later_changes_do_not_reach_the_frame():
    state, before = {"cars": [{"x": 1.0}], "grid": np.zeros(3)}, threading.enumerate()
    with Stream("sim") as sim:
        sim.send(state)
        state["cars"][0]["x"], state["grid"][:] = 2.0, 7
        assert threading.enumerate() == before
        np.testing.assert_equal(states(), [{"cars": [{"x": 1.0}], "grid": np.zeros(3)}])


def self_containing_state():
    state = {"next": None}
    state["next"] = state
    return state


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"cars": [{"x": 1}, {"x": object()}]}, r"state\['cars'\]\[1\]\['x'\] is <object"),
        ({"big": 2**70}, r"state\['big'\] is 1180"),
        ({"z": np.ones(2, complex)}, r"state\['z'\] .* its type is complex128"),
        ({"text": "\ud800"}, r"state\['text'\]"),
        ({len: 1}, "state's key is <built-in"),
        (self_containing_state(), "contains itself"),
        ([1, 2], "state must be a dict"),
        ({"image": np.zeros(5000, np.uint8)}, "state takes 5,0.. bytes. The limit is 2,491"),
    ],
)
def test_what_cannot_be_sent_is_named_at_once_and_the_stream_goes_on(state, message):
    with Stream("sim", max_bytes=10_000) as sim:
        with pytest.raises(ValueError, match=message):
            sim.send(state)
        sim.send({"n": math.inf})
    assert states() == [{"n": math.inf}]


def test_past_the_cap_the_oldest_frames_go_and_the_map_stays():
    with Stream("sim", max_bytes=20_000) as sim:
        sim.send_static({"map": "m" * 1500})
        for number in range(2000):
            sim.send({"n": number, "padding": "p" * (number % 100)})
            assert bytes_on_disk() <= 20_000
    kept = frames()
    assert [frame.state.load()["n"] for frame in kept] == [*range(kept[0].number, 2000)]
    assert len(kept) > 100
    assert all(frame.static.load() == {"map": "m" * 1500} for frame in kept)


def test_each_frame_has_its_episode_and_its_map_and_an_unchanged_map_is_stored_once():
    with Stream("sim") as sim:
        sim.send({})
        for name in "aab":
            sim.mark_episode()
            sim.mark_episode()
            sim.send_static({"map": name * 1000})
            sim.send({})
            sim.send({})
    seen = [(each.episode, each.static and each.static.load()["map"][0]) for each in frames()]
    assert seen == [(1, None), (2, "a"), (2, "a"), (3, "a"), (3, "a"), (4, "b"), (4, "b")]
    assert bytes_on_disk() < 2200


def test_a_frame_or_an_episode_is_found_in_any_segment(monkeypatch):
    segment_frames = 64
    episode_frames = 16
    monkeypatch.setattr(writer, "MAX_SEGMENT_FRAMES", segment_frames)
    count = 2 * segment_frames + 5
    with Stream("sim") as sim:
        for number in range(count):
            if number % episode_frames == 0:
                sim.mark_episode()
            sim.send({"n": number})
    assert len(list(FRAMES.glob("*.bin"))) == 3
    recording = Recording(FRAMES)
    assert recording.refresh() == range(count)
    for number in (0, segment_frames - 1, segment_frames, count - 1):
        assert recording.frame(number).state.load() == {"n": number}
    starts = [recording.start_time_of(episode) for episode in range(1, 11)]
    assert starts == [*range(0, count, episode_frames), count]


def test_a_recording_cut_off_anywhere_has_its_whole_frames_and_can_be_continued():
    with Stream("sim") as sim:
        sim.send_static({"map": 1})
        ends = []
        for number in range(3):
            sim.send({"n": number})
            ends.append(bytes_on_disk())
    (segment,) = FRAMES.glob("*.bin")
    data = segment.read_bytes()
    for length in range(len(data), -1, -1):
        for path in FRAMES.glob("*.bin"):
            path.unlink()
        segment.write_bytes(data[:length])
        whole = [{"n": number} for number, end in enumerate(ends) if end <= length]
        assert states() == whole
        with Stream("sim") as sim:
            sim.send({"n": "again"})
        assert states() == [*whole, {"n": "again"}]
        assert frames()[-1].episode == (2 if whole else 1)


def test_after_sigkill_the_recording_is_dead_and_plays_to_its_last_whole_frame(spawn):
    script = "import paceline, itertools; s = paceline.Stream('sim', max_bytes=10**7)\n"
    process = spawn("-c", script + "for n in itertools.count(): s.send({'n': n, 'p': [n] * 999})")
    wait_until(lambda: len(list(FRAMES.glob("*.bin"))) > 1)
    assert StatusReader(FRAMES).status().state == "running"
    process.kill()
    wait_until(lambda: StatusReader(FRAMES).status().state == "dead", 10)
    assert all(frame.state.load()["n"] == frame.number for frame in frames())


@pytest.mark.parametrize("room", [0, 1000])
def test_a_full_disk_warns_once_and_frames_are_written_again_when_there_is_room(monkeypatch, room):
    monkeypatch.setattr(stream, "_RETRY_S", 0.001)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def simulate():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            sim = Stream("sim")
            sim.send_static({"map": 1})
            for number in range(5):
                sim.send({"n": number, "padding": "p" * 400 * number})
                time.sleep(0.002)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        with sim:
            sim.send({"n": "later"})

    with pytest.warns(UserWarning, match="Cannot write frames to sim: .* goes on") as caught:
        simulate()
    assert len(caught) == 1
    assert [each["n"] for each in states()] == ([0, 1] if room else []) + ["later"]
    assert frames()[-1].static.load() == {"map": 1}


def test_threads_may_share_a_stream():
    with Stream("sim", max_bytes=10**6) as sim:

        def send(name):
            for number in range(2000):
                sim.send({"by": (name, number)})

        threads = [threading.Thread(target=send, args=(name,)) for name in "ab"]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    sent = sorted(tuple(each["by"]) for each in states())
    assert sent == list(itertools.product("ab", range(2000)))


def test_misuse_is_explained():
    Path("file").touch()
    with pytest.raises(ValueError, match="a file is in the way"):
        Stream("file/sim")
    with pytest.raises(ValueError, match="fps=0 is not valid"):
        Stream("sim", fps=0)
    with Stream("sim") as sim:
        with pytest.raises(ValueError, match=r"Another Stream is writing to sim\..*env_index"):
            Stream("sim")
        with pytest.raises(TypeError, match="cannot be copied"):
            copy.deepcopy(sim)
    with pytest.raises(ValueError, match="closed"):
        sim.send({})


def test_a_forked_child_neither_writes_nor_ends_the_recording(spawn):
    script = """
import os, paceline
sim = paceline.Stream("sim")
if not os.fork():
    sim.send({})
os.wait()
print(open("sim/frames/status.json").read())
"""
    output, errors = spawn("-c", script).communicate(timeout=60)
    assert "Open one in each process" in errors
    assert '"running"' in output
    assert StatusReader(FRAMES).status().state == "finished"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "state"), [("1 / 0", "failed"), ("raise KeyboardInterrupt", "stopped")]
)
def test_a_stream_that_is_left_open_ends_as_its_program_does(spawn, ending, state):
    script = f"""
import multiprocessing, paceline
def child():
    global kept
    kept = paceline.Stream("child")
(process := multiprocessing.get_context("fork").Process(target=child)).start()
process.join()
sim = paceline.Stream("sim")
{ending}
"""
    spawn("-c", script).communicate(timeout=60)
    assert StatusReader(FRAMES).status().state == state
    assert StatusReader(Path("child/frames")).status().state == "finished"


def test_a_deleted_folder_is_made_again_and_a_reader_starts_afresh():
    reader = Recording(FRAMES)
    with Stream("sim", max_bytes=10_000) as sim:
        sim.send_static({"map": 1})
        sim.send({"n": "first"})
        assert reader.refresh() == range(1)
        shutil.rmtree("sim")
        for number in range(100):
            sim.send({"n": number})
    assert reader.frame(reader.refresh()[-1]).state.load() == {"n": 99}
    assert reader.frame(0).state.load() == states()[0] != {"n": "first"}
    assert reader.frame(0).static.load() == {"map": 1}


def test_version_1_recording():
    folder = Path(__file__).parents[2] / "samples/v1/recording/frames"
    kept = frames(folder)
    assert [(each.episode, each.state.load()["n"]) for each in kept] == [(1, 0), (1, 1), (2, 2)]
    np.testing.assert_equal(kept[2].state.load()["cars"], {"x": [2, 3], "y": [0.5, 1.5]})
    assert kept[2].static.load() == {"lines": [[[0, 0], [9, 0]]]}
    assert (read_info(folder).fps, StatusReader(folder).status().state) == (10, "finished")


def test_a_newer_recording_is_left_alone():
    FRAMES.mkdir(parents=True)
    (FRAMES / "recording.json").write_text('{"format_version": 2}')
    with pytest.raises(ValueError, match="from a newer paceline"):
        Stream("sim")

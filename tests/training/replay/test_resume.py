"""An off-policy run goes on with its replay buffer, however it was stopped."""

import errno
import re
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import toys
from toys import Counter, bits, quick, train

from paceline import DQN, SAC, TD3
from paceline.bench.planning.job import MAY_DIFFER
from paceline.runs.tensors import read_tensors, write_tensors
from paceline.training.output import run_writer
from paceline.training.replay import files
from paceline.training.replay.files import ReplayFiles

SMALL = {
    "recipe": "sb3",
    "net_arch": [4],
    "batch_size": 8,
    "train_freq": 50,
    "n_steps": 3,
    "buffer_size": 5000,
    "seed": 1,
}
pytestmark = pytest.mark.filterwarnings("error:The replay buffer")


def small(env="CartPole-v1", agent_type=DQN, **settings):
    return agent_type(env, **SMALL | settings)


def held(agent):
    """The buffer's records and links, from the oldest on."""
    buffer = agent._session._replay
    rows = np.arange(buffer.first, buffer.end) % buffer.capacity
    return np.column_stack([buffer.records[rows], buffer.successors[rows]])


def loaded(folder="run", env="CartPole-v1", agent_type=DQN, **settings):
    """An agent that has resumed the run, and has taken no further step."""
    agent = agent_type(env, **settings)
    assert train(agent, 1, out=folder, resume=True) == []
    return agent


def segments(folder="run"):
    return sorted(Path(folder).glob("replay/*"))


def contents(folder="run"):
    return {path: path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}


def set_free_bytes(monkeypatch, free):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent_type", "env"), [(DQN, "CartPole-v1"), (SAC, "Pendulum-v1"), (TD3, "Pendulum-v1")]
)
def test_a_resumed_run_does_not_depend_on_when_it_was_saved(monkeypatch, agent_type, env):
    results = []
    for folder, interval_s in (("seldom", 1e9), ("often", 0)):
        monkeypatch.setattr(run_writer, "CHECKPOINT_EVERY_S", interval_s)
        first = small(env, agent_type, n_envs=2)
        train(first, 7000, out=folder)
        assert np.array_equal(held(loaded(folder, env, agent_type)), held(first))
        resumed = agent_type(env, buffer_size=9000)
        train(resumed, 8000, out=folder, resume=True)
        results.append((bits(resumed), held(resumed).tobytes()))
    assert len(segments("often")) > len(segments("seldom"))
    assert results[0] == results[1]


KILLED = """
import os, signal, sys
from pathlib import Path
from paceline import DQN
from paceline.training.output import run_writer
from paceline.training.replay import files

run_writer.CHECKPOINT_EVERY_S = 0
files.SEGMENT_BYTES = 30_000
method, pattern, count = sys.argv[1], sys.argv[2], int(sys.argv[3])
original = getattr(Path, method)

def kill_first(path, *arguments, **options):
    global count
    count -= path.match(pattern) and agent.steps > 7000
    if not count:
        os.kill(os.getpid(), signal.SIGKILL)
    return original(path, *arguments, **options)

agent = DQN("CartPole-v1", **{settings})
setattr(Path, method, kill_first)
agent.learn(20_000, out="run", progress=False)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "moment",
    [("replace", "replay/*", 2), ("replace", ".checkpoint.*", 1), ("unlink", "replay/0*", 2)],
    ids=["between segments", "before the checkpoint", "between deletions"],
)
def test_a_killed_run_goes_on_as_one_that_was_stopped_at_its_checkpoint(spawn, moment):
    process = spawn("-c", KILLED.format(settings=SMALL), *moment)
    assert process.wait() == -signal.SIGKILL, process.stderr.read()
    steps = DQN.load("run", env="CartPole-v1").steps
    assert steps > SMALL["buffer_size"]
    small().learn(20_000, out="stopped", progress=False, callback=lambda a, _: a.steps < steps)
    killed, stopped = DQN("CartPole-v1"), DQN("CartPole-v1")
    train(killed, steps + 1000, out="run", resume=True)
    train(stopped, steps + 1000, out="stopped", resume=True)
    assert bits(killed) == bits(stopped)
    assert np.array_equal(held(killed), held(stopped))
    assert len(held(killed)) == SMALL["buffer_size"]
    assert all(re.fullmatch(r"\d+-\d+\.safetensors", path.name) for path in segments())
    assert int(segments()[0].stem.split("-")[1]) > killed.steps - SMALL["buffer_size"]


class Breaking(Counter):
    breaks_at = None

    def step(self, action):
        if self.total_steps == self.breaks_at:
            raise RuntimeError("broken")
        return super().step(action)


def test_an_error_saves_the_transitions_of_the_last_whole_state(monkeypatch):
    monkeypatch.setattr(Breaking, "breaks_at", 3000)
    broken = small(Breaking)
    with pytest.raises(RuntimeError, match="broken"):
        train(broken, 5000, out="run")
    assert 0 < broken.steps < broken._session._replay.end
    stopped = small(Breaking)
    stopped.learn(5000, progress=False, callback=lambda a, _: a.steps < broken.steps)
    assert np.array_equal(held(loaded(env=Breaking)), held(stopped))


def test_a_new_run_replaces_a_false_start_and_its_stray_segments(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="broken"):  # noqa: PT012
        patch.setattr(Breaking, "breaks_at", 500)
        train(small(Breaking), 5000, out="run")
    assert segments() == []
    write_tensors(Path(f"run/replay/{0:012}-{400:012}.safetensors"), {}, {})
    train(small(Breaking), 200, out="run")
    assert [path.stem for path in segments()] == [f"{0:012}-{200:012}"]


def test_a_damaged_segment_is_reported_once_and_the_run_goes_on(monkeypatch):
    monkeypatch.setattr(files, "SEGMENT_BYTES", 100 * 52)
    train(small(), 500, out="run")
    segments()[2].write_bytes(b"damaged")
    resumed = DQN("CartPole-v1")
    with pytest.warns(UserWarning, match="lost 100 of its 500 transitions") as caught:
        train(resumed, 700, out="run", resume=True)
    assert [each.filename for each in caught] == [toys.__file__]
    assert len(held(resumed)) == 600
    assert np.array_equal(held(loaded()), held(resumed))


def test_a_checkpoint_with_an_impossible_list_of_segments_is_damaged():
    train(small(), 200, out="run")
    path = Path("run/checkpoint.safetensors")
    tensors, texts = read_tensors(path)
    state = texts["state"].replace('"size":200', '"size":900')
    write_tensors(path, tensors, texts | {"state": state})
    with pytest.raises(ValueError, match=r"checkpoint\.safetensors is .*damaged"):
        loaded()


def test_the_size_and_the_number_of_environments_may_change():
    first = small()
    train(first, 600, out="run")
    resumed = DQN("CartPole-v1", buffer_size=500, n_envs=4)
    train(resumed, 800, out="run", resume=True)
    assert np.array_equal(held(resumed)[:300], held(first)[300:])
    assert np.array_equal(held(loaded()), held(resumed))


def test_saving_can_be_switched_on_and_off(capfd):
    train(small(save_replay_buffer=False), 300, out="run")
    assert not Path("run/replay").exists()
    DQN("CartPole-v1", save_replay_buffer=True).learn(500, out="run", resume=True)
    assert "The replay buffer starts empty" in capfd.readouterr().err
    assert len(held(loaded())) == 200
    last = DQN("CartPole-v1", save_replay_buffer=False)
    last.learn(600, out="run", resume=True)
    assert "starts empty" not in capfd.readouterr().err
    assert len(held(last)) == 300
    assert segments() == []
    assert "save_replay_buffer" in MAY_DIFFER


def test_later_calls_write_what_their_folder_lacks():
    agent = small()
    train(agent, 200, out="run")
    [first] = segments()
    inode = first.stat().st_ino
    train(agent, 100)
    train(agent, 100, out="run")
    assert (len(segments()), first.stat().st_ino) == (3, inode)
    shutil.rmtree("run/replay")
    train(agent, 100, out="run")
    assert np.array_equal(held(loaded()), held(agent))
    before = contents()
    train(agent, 100, out="other")
    assert np.array_equal(held(loaded("other")), held(agent))
    assert contents() == before


def test_a_loaded_agent_starts_with_an_empty_buffer():
    train(small(), 300, out="run")
    agent = DQN.load("run", env="CartPole-v1")
    train(agent, 200, out="other")
    assert len(held(agent)) == len(held(loaded("other"))) == 200


@pytest.mark.parametrize(("save_s", "interval_s"), [(0.1, 10), (0.3, 20), (30, 60)])
def test_a_slow_save_delays_the_next_checkpoint(monkeypatch, save_s, interval_s):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(run_writer, "time", clock)
    write_new = ReplayFiles.write_new

    def write_slowly(*arguments):
        clock.now += save_s
        return write_new(*arguments)

    monkeypatch.setattr(ReplayFiles, "write_new", write_slowly)
    agent = small()
    train(agent, 100, out="run")
    clock.now += interval_s - 0.1
    assert not agent._session.run_writer.is_due
    clock.now += 0.2
    assert agent._session.run_writer.is_due


def test_a_run_of_ppo_has_no_buffer():
    train(quick(), 32, out="run")
    assert not Path("run/replay").exists()
    assert "replay" not in read_tensors(Path("run/checkpoint.safetensors"))[1]["state"]


def test_a_buffer_that_cannot_fit_in_memory_is_refused(monkeypatch):
    monkeypatch.setattr("paceline.timing.system.installed_bytes", lambda: 8e9)
    with pytest.raises(ValueError, match=r"56 bytes each.* 56 GB .* 8\.0 GB\. Lower buffer_size"):
        train(small(buffer_size="1e9"), 100, out="run")
    assert contents() == {}


def test_the_disk_must_have_room_for_what_the_run_will_really_write(monkeypatch):
    set_free_bytes(monkeypatch, 300 * 52)
    with pytest.raises(ValueError, match=r"52\.0 MB more .* buffer_size .* save_replay_buffer"):
        train(small(buffer_size="1M"), "1M", out="run")
    assert contents() == {}
    train(small(), 400)
    train(small(save_replay_buffer=False), 400, out="unsaved")
    train(small(buffer_size=100), 400, out="short")
    train(small(buffer_size="1M"), 300, out="run")
    train(DQN("CartPole-v1"), 600, out="run", resume=True)
    before = contents()
    with pytest.raises(ValueError, match="Saving the replay buffer would take"):
        train(DQN("CartPole-v1"), 1000, out="run", resume=True)
    assert contents() == before


def test_a_file_in_the_way_of_the_buffer_is_refused():
    Path("run").mkdir()
    Path("run/replay").write_text("mine")
    with pytest.raises(ValueError, match="replay is in the way"):
        train(small(), 100, out="run")
    train(small(save_replay_buffer=False), 100, out="run")
    assert Path("run/replay").read_text() == "mine"


def test_a_disk_that_fills_up_leaves_the_last_checkpoint_whole(monkeypatch):
    monkeypatch.setattr(files, "SEGMENT_BYTES", 100 * 52)
    agent = small()
    train(agent, 200, out="run")
    before = segments()
    touch = Path.touch

    def touch_unless_full(path, **options):
        if len(segments()) > 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        touch(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "touch", touch_unless_full)
        with pytest.raises(OSError, match=r"No space left .* save_replay_buffer=False"):
            train(agent, 500, out="run")
    assert segments() == before
    assert len(held(loaded())) == 200
    train(agent, 100, out="run")
    assert np.array_equal(held(loaded()), held(agent))


def test_a_resume_that_is_interrupted_while_loading_changes_nothing(monkeypatch):
    first = small()
    train(first, 300, out="run")
    agent = DQN("CartPole-v1")

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(ReplayFiles, "load", interrupt)
        with pytest.raises(KeyboardInterrupt):
            train(agent, 400, out="run", resume=True)
    train(agent, 400, out="run", resume=True)
    assert np.array_equal(held(agent)[:300], held(first))

"""Find a build, start it and talk to it through a real socket."""

import contextlib
import subprocess
from pathlib import Path

import psutil
import pytest
from toys import is_running
from unity_player import build, command, free_port, logged

from paceline.base.errors import InputError, PlayerError
from paceline.envs.make import EnvSource
from paceline.envs.stepping.transitions import RUNNING, TERMINATED, TRUNCATED
from paceline.envs.unity.builds import find_executable

pytestmark = pytest.mark.slow
LOGGED = {"env_args": ["-logFile", "log"]}


def game(*arguments, index=0, env_parameters=None, **options):
    name = f"unity:{build('.', *arguments)}"
    source = EnvSource(name, LOGGED | options, env_parameters=env_parameters or {}, seed=40)
    return contextlib.closing(source.open_any(index))


def play(env, steps, action):
    entries = env.reset(None)
    seen = list(entries)
    for _ in range(steps):
        entries = env.step({each[0]: action(each) for each in entries if each[3] == RUNNING})
        assert entries[-1][3] == RUNNING
        seen += entries
    return seen


def executable(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).touch(0o755)
    return Path(path)


@pytest.mark.parametrize(
    ("file", "names"),
    [
        ("out/My Game.x86_64", ["out/My Game", "out/My Game.x86_64", "out"]),
        ("out/Game.v2.exe", ["out/Game.v2", "out"]),
        ("out/Game.app/Contents/MacOS/Other", ["out/Game", "out/Game.app", "out"]),
    ],
)
def test_a_build_is_found_as_each_system_lays_it_out(file, names):
    executable("out/UnityCrashHandler64.exe")
    expected = executable(file)
    assert [find_executable(name) for name in names] == [expected] * len(names)


def test_a_build_that_cannot_run_says_why():
    executable("out/A.x86_64").chmod(0o644)
    with pytest.raises(InputError, match=r"chmod \+x"):
        find_executable("out/A")
    with pytest.raises(InputError, match=r"no Unity build at out/a\.x86\. Did you mean 'A.x86_64'"):
        find_executable("out/a.x86")
    executable("out/B.x86_64")
    with pytest.raises(InputError, match=r"2 programs, such as A\.x86_64, B\.x86_64"):
        find_executable("out")
    env = EnvSource("unity:out/B").open_any(0)
    with contextlib.closing(env), pytest.raises(PlayerError, match=r"started \(Exec format error"):
        env.reset(None)


def test_a_player_is_told_its_settings_before_its_first_reset():
    ranges = {"intervals": [[1.0, 2.0], [4.0, 8.0]], "seed": 5}
    parameters = {"mass": 2.5, "scale": {"sampler_type": "multirangeuniform"}}
    parameters["scale"]["sampler_parameters"] = ranges
    port = free_port()
    options = {"time_scale": 3, "width": 640, "num_areas": 2, "base_port": port - 2}
    with game("balance", index=2, env_parameters=parameters, **options) as env:
        assert len(env.reset(None)) == 24
        listening = [each.laddr for each in psutil.Process().net_connections() if not each.raddr]
        assert [address.ip[-9:] for address in listening if address.port == port] == ["127.0.0.1"]
    (start,) = logged("log", "pid")
    assert start["arguments"][2:6] == ["--mlagents-port", str(port), "-nographics", "-batchmode"]
    assert logged("log", "seed") == [{"seed": 42, "areas": 2, "protocol": "1.5.0"}]
    assert {each["engine"]: each["value"] for each in logged("log", "engine")} == {
        "resolution": [640, 84],
        "quality_level": [5],
        "time_scale": [3],
        "target_frame_rate": [-1],
        "capture_frame_rate": [60],
    }
    assert [list(each.values()) for each in logged("log", "parameter")] == [
        ["mass", "constant", [2.5], None],
        ["scale", "ranges", [1, 2, 4, 8], 5],
    ]
    assert '"reset"' in Path("log").read_text().splitlines()[-2]
    assert logged("log", "closed")
    assert not is_running(start["pid"])


@pytest.mark.parametrize("protocol", ["1.5.0", "1.0.0"])
def test_a_fall_terminates_and_the_same_agent_begins_again(protocol):
    with game("balance", "--protocol", protocol) as env:
        entries = play(env, 30, lambda _: [1, -1])
    own = [entry for entry in entries if entry[0] == "3DBall?id=3"]
    ends = [index for index, entry in enumerate(own) if entry[3] == TERMINATED]
    assert len(own) == 31 + len(ends) > 31
    assert own[ends[0]][2] == pytest.approx(-0.9)
    assert own[ends[0] + 1][2:4] == (0, RUNNING)
    assert own[1][1][:2] - own[0][1][:2] == pytest.approx([0.175, -0.175], abs=1e-5)


def test_agents_that_come_and_go_each_get_their_own_action_and_their_groups_reward():
    def best(entry):
        if entry[0].startswith("Scout"):
            return {"continuous": entry[1], "discrete": 0}
        door = entry[1][0].argmax()
        assert entry[4]["action_mask"][door]
        return [door, 1]

    with game("couriers", "--scouts-from", 20) as env:
        entries = play(env, 100, best)
    rewards = {}
    for agent, _, reward, _, _ in entries:
        rewards.setdefault(agent, []).append(reward)
    assert len(rewards) > 30
    for agent, (first, *rest) in rewards.items():
        assert first == 0
        assert set(rest) <= {1.25 if agent.startswith("Courier?") else 1}
    assert any(agent.startswith("Scout 2?") for agent in rewards)
    assert {entry[3] for entry in entries} == {RUNNING, TERMINATED, TRUNCATED}


@pytest.mark.parametrize(
    ("flags", "options", "headless"),
    [
        ([], {}, [True, False]),
        (["--crash-without-graphics"], {}, [True, False]),
        ([], {"no_graphics": True}, [True]),
        ([], {"no_graphics": False}, [False]),
        ([], {"no_graphics_monitor": True}, [False]),
    ],
)
def test_a_build_with_cameras_is_started_again_with_graphics(flags, options, headless):
    with game("cameras", *flags, env_parameters={"mass": 1.0}, **options) as env:
        colour, grey, stacked, _ = env.reset(None)[0][1]
    assert ["-nographics" in each["arguments"] for each in logged("log", "pid")] == headless
    assert len(logged("log", "parameter")) == len(headless)
    assert (colour.shape, grey.shape, stacked.shape) == ((3, 20, 24), (1, 20, 24), (4, 20, 24))
    assert colour[:, 3, 0].tolist() == [255, 254, 0]


def test_behaviours_come_in_the_order_of_their_names():
    for _ in range(6):  # The stand-in's own order changes from process to process.
        with game("couriers", "--scouts-from", 0) as env:
            names = [entry[0].partition("?")[0] for entry in env.reset(None)]
        assert names == [*["Courier"] * (len(names) - 1), "Scout 2"]


def test_a_second_player_is_turned_away_and_the_first_goes_on():
    port = free_port()
    with game("balance", base_port=port) as env:
        agents = [entry[0] for entry in env.reset(None)]
        second = command("balance", "--mlagents-port", port, "-logFile", "second")
        with subprocess.Popen(second) as process:
            while process.poll() is None:
                assert len(env.step(dict.fromkeys(agents, (0, 0)))) >= 12
    assert logged("second", "lost") == [{"lost": "ALREADY_EXISTS"}]

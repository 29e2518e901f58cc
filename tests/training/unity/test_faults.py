"""A player's faults give a clear error and a run that resumes, and no player outlives us."""

import json
import signal
import socket
import sys
import tempfile
from pathlib import Path

import pytest
from toys import is_running, quick, rows_in, wait_until
from unity_player import build, command, free_port, logged

import paceline
from paceline.base.errors import InputError

pytestmark = [pytest.mark.extras, pytest.mark.slow]
SMALL = ["--n-steps=20", "--net-arch=8", "--n-epochs=1", "--out=run"]


@pytest.fixture(autouse=True)
def temporary_folder(tmp_path, monkeypatch):
    """Players' logs go here."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def unity(*arguments):
    return f"unity:{build('.', *arguments, name='game')}"


def players_in(folder):
    logs = folder.glob("paceline-unity-*/Player.log")
    return [each["pid"] for log in logs for each in logged(log, "pid")]


def status():
    return json.loads(Path("run/status.json").read_text())


@pytest.mark.parametrize(
    ("fault", "flags", "message"),
    [
        ("crash", [], "was killed by signal 9"),
        ("crash", ["--workers=1"], "was killed by signal 9"),
        ("hang", ["--env-kwargs=timeout_wait=4"], "sent nothing for 4 s"),
        ("stop", [], "quit. A game must not"),
        ("garbage", [], "not in ML-Agents' protocol"),
        ("huge", [], "larger than 64 MiB"),
        ("short", [], "the sensor 'VectorSensor' sent 7 numbers"),
    ],
)
def test_a_fault_in_training_shows_the_log_and_the_run_resumes(
    cli, temporary_folder, fault, flags, message
):
    code, _, errors = cli(
        "train", unity("balance", "--fault", fault, "--after=200"), *SMALL, *flags
    )
    assert code == 1
    assert "Error: The player game.x86_64 " in errors
    assert message in errors
    assert f'  {{"fault": "{fault}"}}' in errors
    assert "Resume with" in errors
    assert status()["state"] == "failed"
    (player,) = players_in(temporary_folder)
    assert not is_running(player)

    steps = paceline.load("run").steps
    assert steps >= 240
    unity("balance")
    flags = ["--out=run", "--resume", f"--steps={steps + 240}", "--env-kwargs=timeout_wait=60"]
    code, _, errors = cli("train", *flags)
    assert code == 0, errors
    assert [row["steps"] for row in rows_in("run")] == list(range(240, steps + 241, 240))
    assert players_in(temporary_folder) == [player]  # Only the log of the failure is kept.


@pytest.mark.parametrize(
    ("flags", "timeout", "code", "message"),
    [
        (["--fault=silent"], 2, 1, "did not connect within 2 s"),
        (["--fault=exit"], 60, 1, "exited with code 3 before it connected"),
        (["--protocol=2.0.0"], 60, 2, "speaks version '2.0.0' of ML-Agents' protocol"),
        (["--fault=nan"], 60, 1, "observation[0] is nan"),
    ],
)
def test_a_player_that_does_not_get_started(cli, temporary_folder, flags, timeout, code, message):
    game = unity("balance", *flags, "--after=30")
    result = cli("train", game, *SMALL, f"--env-kwargs=timeout_wait={timeout}")
    assert (result[0], message in result[2]) == (code, True), result[2]
    assert not any(map(is_running, players_in(temporary_folder)))


def test_a_missing_build_a_missing_extra_and_a_port_in_use(cli, monkeypatch):
    code, _, errors = cli("train", "unity:nowhere/Ball")
    assert (code, "There is no Unity build at" in errors) == (2, True)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for game, option in ((unity("balance"), "base_port"), ("unity:editor", "editor_port")):
            code, _, errors = cli("train", game, f"--env-kwargs={option}={port}")
            assert code == 2
            assert errors.startswith(f"Error: Cannot listen for Unity on port {port}: Address")
            assert option in errors
    for name in ("game", "link", "connection"):
        monkeypatch.delitem(sys.modules, f"paceline.envs.unity.{name}")
    monkeypatch.setitem(sys.modules, "grpc", None)
    with pytest.raises(InputError, match=r"pip install 'paceline\[unity\]'"):
        quick("unity:editor")
    assert not Path("runs").exists()


def test_a_behaviour_with_no_section_resumes_once_it_has_one(cli):
    couriers = "  Courier: {buffer_size: 100, batch_size: 50, hidden_units: 8, max_steps: 2000}\n"
    Path("game.yaml").write_text(f"behaviors:\n{couriers}")
    code, _, errors = cli("train", unity("balance"), "--config=game.yaml")
    assert code == 2
    assert "no settings for the behaviour or policy '3DBall', only for ['Courier']" in errors

    arguments = ("train", unity("couriers", "--scouts-from=150"), "--config=game.yaml", "--out=run")
    code, _, errors = cli(*arguments)
    assert code == 2
    assert "no settings for the behaviour or policy 'Scout 2'" in errors
    assert "Resume with" in errors
    Path("game.yaml").write_text(f"behaviors:\n  Scout 2: {{max_steps: 100}}\n{couriers}")
    code, _, errors = cli(*arguments, "--resume")
    assert code == 0, errors
    assert list(paceline.load("run")._session.state.groups) == ["Courier", "Scout 2"]

    Path("game.yaml").write_text(Path("game.yaml").read_text().replace("units: 8", "units: 9"))
    code, _, errors = cli(*arguments, "--resume")
    assert (code, "net_arch was [8, 8] and is now [9, 9]" in errors) == (2, True)


@pytest.mark.parametrize("flags", [[], ["--overlap"]])
def test_the_editor_is_awaited_and_stopping_play_saves_the_run(cli, spawn, flags):
    port = free_port()

    def press_play(*arguments):
        return spawn(*command("balance", "--mlagents-port", port, "--wait", *arguments)[1:])

    editor = press_play("--fault=stop", "--after=200")
    code, summary, errors = cli(
        "train", "unity:editor", *SMALL, f"--env-kwargs=editor_port={port}", *flags
    )
    assert code == 0, errors
    assert f"Press Play in the Unity Editor. Waiting on port {port}." in errors
    steps = paceline.load("run").steps
    assert f"Play was stopped in the Unity Editor. Training ends at step {steps:,}." in errors
    assert (steps > 0, status()["state"], "Saved in run" in summary) == (True, "stopped", True)
    assert editor.wait(30) == 0

    editor = press_play()
    assert cli("eval", "run")[0] == 0
    assert editor.wait(30) == 0
    code, _, errors = cli("train", unity("balance"), "--out=run", "--resume", "--steps=3000")
    assert code == 0, errors


def test_an_editor_that_crashes_is_noticed_without_a_timeout(cli, spawn):
    port = free_port()
    spawn(
        *command("balance", "--mlagents-port", port, "--wait", "--fault=crash", "--after=200")[1:]
    )
    options = f"--env-kwargs=editor_port={port},timeout_wait=inf"
    code, _, errors = cli("train", "unity:editor", *SMALL, options)
    assert (code, "It may have crashed" in errors, "Resume with" in errors) == (1, True, True)


def test_there_is_only_one_editor():
    with pytest.raises(InputError, match="single environment"):
        quick("unity:editor", n_envs=2, env_kwargs={"editor_port": free_port()})


@pytest.mark.parametrize(
    ("ending", "flags"),
    [(signal.SIGKILL, []), (signal.SIGKILL, ["--workers=2"]), (signal.SIGINT, [])],
)
def test_not_even_a_hung_player_outlives_us(spawn, temporary_folder, ending, flags):
    game = unity("balance", "--fault=hang", "--after=100")
    process = spawn("-m", "paceline", "train", game, *SMALL, "--n-envs=2", *flags)
    logs = "paceline-unity-*/Player.log"
    wait_until(lambda: any(logged(log, "fault") for log in temporary_folder.glob(logs)))
    players = players_in(temporary_folder)
    assert len(players) == 2
    process.send_signal(ending)
    process.wait(30)
    wait_until(lambda: not any(map(is_running, players)), seconds=20)


def test_a_script_that_never_closes_its_agent_still_ends(spawn):
    arguments = "env_kwargs={'env_args': ['-logFile', 'log']}"
    process = spawn(
        "-c", f"import paceline; agent = paceline.PPO({unity('balance')!r}, {arguments})"
    )
    assert process.communicate(timeout=60) == ("", "")
    assert not is_running(logged("log", "pid")[0]["pid"])

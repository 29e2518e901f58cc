"""Shell scripts written for the release: positional arguments, flags, exit codes and JSON."""

import http.client
import json
import re
import signal
from pathlib import Path

import pytest
import yaml
from release.support import SAMPLES, TINY_FLAGS, assert_shape, read_interface, read_json

SHAPES = read_interface("json")
CORRIDOR = "release.simulators:Corridor"


@pytest.fixture
def json_of(cli):
    """Run a command with `--json`, check the keys and types of its output, and return that."""

    def run(shape, *arguments):
        code, output, errors = cli(*arguments, "--json")
        assert code == 0, errors
        data = json.loads(output)
        assert_shape(data, SHAPES[shape])
        return data

    return run


def test_train_report_and_compare(json_of):
    flags = [*TINY_FLAGS, "--recipe", "sb3", "--eval-every", 16, "--steps", 32]
    first = json_of("train", "train", CORRIDOR, *flags)
    assert (first["env"], first["steps"], first["mean_return"]) == (CORRIDOR, 32, 4)
    assert Path(first["out"]).parent == Path("runs")

    config = Path(first["out"], "config.yaml")
    second = json_of("train", "train", "--config", config, "--out", "again")
    assert second["out"] == "again"
    assert second["metrics"]["value_loss"] == first["metrics"]["value_loss"]

    assert json_of("report_of_a_run", "report", "again")["metrics"] == second["metrics"]
    comparison = json_of("compare", "compare", first["out"], "again")
    assert (comparison["a"]["path"], comparison["b"]["path"]) == (first["out"], "again")


def test_train_takes_200k_steps_by_default(cli):
    """The run stops at its first reward, once it has written its settings."""
    assert cli("train", CORRIDOR, "--env-kwargs", "{pay: .nan}", "--out", "run")[0] == 1
    assert yaml.safe_load(Path("run/config.yaml").read_text())["steps"] == 200_000


def test_eval(cli, json_of):
    assert cli("train", CORRIDOR, *TINY_FLAGS, "--steps", 16, "--out", "run")[0] == 0

    def evaluate(*flags):
        return json_of("eval", "eval", "run", *flags)

    assert evaluate()["returns"] == [4] * 10
    assert evaluate("--episodes", 2, "--env-kwargs", "{pay: 2}")["returns"] == [8, 8]
    assert evaluate("--env-kwargs", "pay=3", "--max-episode-steps", 2)["mean_return"] == 6
    assert evaluate("--video", "episode.gif")["episodes"] == 1
    assert Path("episode.gif").read_bytes().startswith(b"GIF")

    lottery = ["--env", "release.simulators:Lottery"]
    assert evaluate(*lottery) == evaluate(*lottery, "--seed", 0)
    assert evaluate(*lottery) != evaluate(*lottery, "--seed", 1)
    assert evaluate(*lottery) != evaluate(*lottery, "--stochastic")


def test_report_of_a_log(json_of):
    Path("timing.log").write_text('"physics" took: 1s\n"physics" took: 2s\n')
    data = json_of("report_of_a_log", "report", "timing.log", "--each", "physics")
    assert data["each_s"] == [1, 2]


def test_race(json_of):
    data = json_of("race", "race", "true", "exit 0", "--rounds", 2)
    assert (data["a"], data["b"], data["rounds"]) == ("true", "exit 0", 2)


def test_bench_lists_what_its_flags_choose(json_of):
    flags = ["--env", "CartPole,Acrobot", "--seeds", 2, "--steps", "2k", "--recipe", "sb3"]
    flags += ["--jobs", 1, "--shard", "1/2", "--out", "mine", "--dry-run"]
    data = json_of("suite_without_scores", "bench", "classic", *flags)
    assert (data["suite"], data["out"], data["steps"]) == ("classic", "mine", 2000)
    assert list(data["envs"]) == ["CartPole-v1", "Acrobot-v1"]
    assert [run["state"] for run in data["runs"]] == ["waiting", "waiting"]
    assert not Path("mine").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        "absent",
        "train",
        "train CartPole-v1 --absent 1",
        "train CartPole-v1 --gamma 2",
        "train CartPole-v1 --resume",
        "train Absent-v0",
        "eval absent",
        "export absent policy.onnx",
        "profile absent.py",
        "report absent",
        "compare absent absent",
        "race true",
        "watch --port 70000",
        "bench absent",
    ],
)
def test_bad_input_exits_with_2(cli, arguments):
    code, output, errors = cli(*arguments.split())
    assert (code, output) == (2, "")
    assert errors


def test_a_failure_exits_with_1(cli):
    assert cli("race", "true", "false")[0] == 1
    Path("file").touch()
    assert cli("report", SAMPLES / "runs/mlp", "--trace", "file/trace.json")[0] == 1


def test_an_interrupt_exits_with_130(cli):
    Path("interrupted.py").write_text(
        "from release.simulators import Corridor\n"
        "class Interrupted(Corridor):\n"
        "    def step(self, action):\n"
        "        raise KeyboardInterrupt\n"
    )
    assert cli("train", "interrupted.py:Interrupted", "--out", "run")[0] == 130
    assert read_json("run/status.json")["state"] == "stopped"


@pytest.mark.slow
def test_a_failed_run_of_a_suite_exits_with_1(cli):
    Path("mine.yaml").write_text("envs: ['release.simulators:Crashing']\nsteps: 16\nseeds: 1\n")
    code, output, _ = cli("bench", "mine.yaml", "--json")
    data = json.loads(output)
    assert_shape(data, SHAPES["suite_without_scores"])
    assert code == 1
    assert "ZeroDivisionError" in data["failed"][0]["cause"]


@pytest.mark.slow
@pytest.mark.parametrize("program", [["program.py"], ["-m", "program"]])
def test_profile_leaves_a_program_its_arguments_output_and_exit_code(spawn, json_of, program):
    Path("program.py").write_text("import sys\nprint(sys.argv[1:])\nsys.exit(7)\n")
    flags = ["--out", "profile", "--seconds", 60]
    process = spawn("-m", "paceline", "profile", *flags, *program, "--out", "its own")
    output, _ = process.communicate()
    assert (process.returncode, output) == (7, "['--out', 'its own']\n")
    assert json_of("account", "report", "profile")["steps"] == 0


@pytest.mark.slow
def test_watch_prints_the_address_of_its_page(spawn):
    """The other routes are private to that page."""
    process = spawn("-m", "paceline", "watch", SAMPLES, "--port", 0, "--host", "127.0.0.1")
    port = re.search(r"http://127\.0\.0\.1:(\d+)/", process.stdout.readline())[1]
    connection = http.client.HTTPConnection("127.0.0.1", int(port), timeout=60)
    connection.request("GET", "/")
    response = connection.getresponse()
    assert (response.status, response.headers.get_content_type()) == (200, "text/html")
    connection.close()
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130

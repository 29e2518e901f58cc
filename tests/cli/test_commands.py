"""What the commands print, write and exit with."""

import json
import os
import pty
import re
from pathlib import Path

import pytest
import yaml
from toys import bits, rows_in

from paceline import PPO
from paceline.algorithms.ppo.settings import SCHEMA
from paceline.report import report

SMALL_UNSEEDED = ("--n-steps", "64", "--steps", "0.256k", "--net-arch", "8")
SMALL = (*SMALL_UNSEEDED, "--seed", "1")


def test_train_then_report_and_eval(cli):
    code, output, errors = cli("train", "CartPole-v1", *SMALL)
    (run,) = Path("runs").iterdir()
    files = "checkpoint.safetensors config.yaml episodes.jsonl metrics.jsonl policy.safetensors"
    files += " profile.json status.json"
    assert (code, sorted(path.name for path in run.glob("[!.]*"))) == (0, files.split())
    assert "fused learner" in errors
    assert re.search(r"^256/256 +[\d,]+ steps/s +return [\d.]+ +0:00 left$", errors, re.MULTILINE)
    assert "\x1b" not in errors
    assert output == f"\n{cli('report', run)[1]}\nSaved in {run}\n"

    summary = json.loads(cli("report", run, "--json")[1])
    assert summary == report(run).to_dict()
    assert (summary["steps"], summary["findings"]) == (256, [])
    assert summary["mean_return"] == rows_in(run)[-1]["mean_return"]
    assert summary["wall_s"] == pytest.approx(
        sum(each["total_s"] for each in summary["phases"].values())
    )
    assert summary["steps_per_s"] == 256 / (
        summary["wall_s"] - summary["phases"]["setup"]["total_s"]
    )
    assert summary["spans"]["minibatch"]["count"] == 40
    assert (
        json.loads(cli("report", run / "profile.json", "--json")[1])["phases"] == summary["phases"]
    )

    scores = json.loads(cli("eval", run, "--episodes", "3", "--stochastic", "--json")[1])
    same = PPO.load(run).evaluate(3, stochastic=True)
    assert (scores["mean_return"], scores["std_return"], scores["episodes"]) == (
        same.mean_return,
        same.std_return,
        3,
    )
    assert "Mean return 5," in cli("eval", run, "--env", "CartPole-v1", "--max-episode-steps", 5)[1]


def test_a_runs_config_repeats_it(cli):
    """No seed is given, so this also checks that the one which the run draws is recorded."""
    flags = "--normalize-obs false --no-ortho-init --log-std-init -1 --env-kwargs g=1e0 --n-envs=2"
    command = ("train", "--normalize-reward", "Pendulum-v1", *SMALL_UNSEEDED, *flags.split())
    assert cli(*command, "--out", "a")[0] == 0
    config = yaml.safe_load(Path("a/config.yaml").read_text())
    assert [
        config[key] for key in ("normalize_obs", "ortho_init", "log_std_init", "env_kwargs")
    ] == [False, False, -1, {"g": 1}]
    assert set(config) == {
        *SCHEMA.fields,
        "env",
        "steps",
        "recipe",
        "versions",
        "hardware",
        "format_version",
    }
    assert cli("train", "--config", "a/config.yaml", "--out", "b")[0] == 0
    assert bits(PPO.load("a")) == bits(PPO.load("b"))


@pytest.mark.slow
def test_json_is_alone_on_stdout_and_eval_finds_the_file_from_elsewhere(cli, spawn):
    Path("noisy.py").write_text(
        "import ctypes, toys\ndef make():\n"
        "    print('python'); ctypes.CDLL(None).puts(b'c')\n    return toys.Counter(999)"
    )
    _, output, errors = cli("train", "noisy.py:make", *SMALL, "--out", "a", "--json", "--workers=1")
    assert json.loads(output)["mean_return"] is None
    assert {"python", "c"} <= set(errors.splitlines())
    output, _ = spawn("-m", "paceline", "eval", ".", "--json", cwd="a").communicate()
    assert json.loads(output)["mean_return"] == 999
    assert "Mean return unknown" in str(report("a"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train", "Name an environment"),
        ("trian", "train"),
        ("train CartPol-v1", "Did you mean 'CartPole-v1'"),
        ("train CartPole-v1 --lerning-rate 1", "--learning-rate"),
        ("train CartPole-v1 --total-timesteps=9", "Did you mean --steps"),
        ("train --out typo --resume", "no run in typo"),
        ("train CartPole-v1 --steps 2.5", "whole number"),
        ("train CartPole-v1 --n-envs 2.5 --out x", "whole number"),
        ("train CartPole-v1 --gamma 7 --out x", "from 0 to 1"),
        ("train CartPole-v1 --gamma", "--gamma"),
        ("train CartPole-v1 --recipe atar --out x", "one of"),
        ("train CartPole-v1 --learning-rate nowhere:f --out x", "no module"),
        ("train CartPole-v1 --config bad.yaml --out x", "line 1"),
        ("train CartPole-v1 --config absent.yaml", "No such file"),
        ("train CartPole-v1 --resume", "needs --out"),
        ("train CartPole-v1 --out bad.yaml/x", "a file is in the way"),
        (f"train CartPole-v1 --out {'x' * 300}", "too long"),
        ("train toys:Faulty", "missing a required argument"),
        ("eval absent", "No such file"),
        ("report .", "not a run folder"),
        ("report bad.yaml", "no timing lines"),
    ],
    ids=lambda text: text[:50],
)
def test_bad_input_exits_with_2_and_writes_nothing(cli, arguments, message):
    Path("bad.yaml").write_text("gamma: [")
    code, output, errors = cli(*arguments.split())
    assert (code, output, [path.name for path in Path().iterdir()]) == (2, "", ["bad.yaml"])
    assert message in errors
    assert errors.count("\n") == 1


def test_a_run_that_failed_before_its_first_update_can_be_started_again(cli):
    source = "from toys import *\ndef make(): return Faulty(lambda result: result[:2], at={})"
    for name, failing_step in (("early", 3), ("late", 200)):
        Path(f"{name}.py").write_text(source.format(failing_step))
        code, _, errors = cli("train", f"{name}.py:make", *SMALL, "--out", name)
        assert code > 0
        assert ("--resume" in errors) == (name == "late")
    assert cli("train", "CartPole-v1", *SMALL, "--out", "early")[0] == 0
    assert "already holds a run" in cli("train", "CartPole-v1", *SMALL, "--out", "late")[2]


def test_near_misses_get_a_hint(cli):
    Path("farm.py").write_text("import gymnasium as gym\nclass Farm(gym.Env): ...")
    assert cli("train", "CartPole-v1", *SMALL, "--out", "runs/a")[0] == 0
    for arguments, hint in {
        "train farm.py": "farm.py:Farm",
        "train --out runs/a --resume --max-episode-steps 9": "use PPO.load",
        "eval a": "Did you mean runs/a?",
        "eval a.onnx": "is an export",
        "eval runs/a --env elsewhere/farm.py:Farm": "If it is now ./farm.py",
        "race python a.py b.py": "in quotes",
        "profile paceline train": "use -m paceline",
    }.items():
        code, _, errors = cli(*arguments.split())
        assert (code, hint in errors) == (2, True), errors


def test_a_run_is_never_overwritten_and_a_requeued_command_does_nothing(cli):
    command = ("train", "CartPole-v1", *SMALL, "--out", "a")
    assert cli(*command, "--resume")[0] == 0
    before = {path: path.read_bytes() for path in Path("a").glob("[!.]*")}
    assert cli(*command)[::2] == (
        2,
        "Error: a already holds a run. Go on with it (--resume, or resume=True), "
        "or choose another folder.\n",
    )
    assert cli(*command, "--resume")[::2] == (0, "The run already has 256 steps: nothing to do.\n")
    assert (
        "was CartPole-v1 and is now Acrobot-v1"
        in cli("train", "Acrobot-v1", "--out", "a", "--resume")[2]
    )
    assert {path: path.read_bytes() for path in before} == before
    assert cli("train", "--out", "a", "--resume", "--steps", 320)[0] == 0
    assert [row["steps"] for row in rows_in("a")] == [64, 128, 192, 256, 320]


def test_an_error_in_the_users_code_is_not_caught_so_that_it_keeps_its_traceback(cli):
    Path("raises.py").write_text(
        "from toys import *\ndef make(): return Faulty(lambda _: int('x'), 99)"
    )
    with pytest.raises(ValueError, match="invalid literal") as caught:
        cli("train", "raises.py:make", *SMALL)
    notes = "\n".join(caught.value.__notes__)
    assert "step 99" in notes
    assert "The checkpoint holds 64 steps" in notes


def test_an_error_of_ours_has_no_traceback(cli):
    Path("diverges.py").write_text(
        "from toys import *\ndef make(): return Faulty(replacing(1, np.nan), 99)"
    )
    code, _, errors = cli("train", "diverges.py:make", *SMALL)
    assert (code, "Traceback" in errors) == (1, False)
    assert "step 99" in errors
    assert "The checkpoint holds 64 steps" in errors


def test_a_warning_is_one_line(cli):
    assert cli("train", "CartPole-v1", *SMALL, "--batch-size", 99)[2].startswith(
        "Warning: batch_size=99 is more"
    )


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar(spawn):
    ours, theirs = pty.openpty()
    command = ("-m", "paceline", "train", "toys:Slow", "--steps", 150)
    process = spawn(*command, stderr=theirs, variables={"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError, match="Input/output"):  # noqa: PT012, PTH123
        while True:
            shown += terminal.read(4096)
    assert process.wait() == 0
    assert "━" in shown.decode()
    assert len(set(re.findall(rb"(\d+)/150", shown))) > 3
    assert shown.rstrip().endswith(b"\x1b[?25h")  # This escape code shows the cursor again.


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import paceline; paceline.span", "numpy numba torch"),
        (
            "from paceline.cli.app import main; main(['train', '--help'])",
            "numpy numba gymnasium yaml",
        ),
        pytest.param(
            "from paceline import PPO; PPO('CartPole-v1').predict([0] * 4)",
            "numba torch",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "from paceline import PPO; PPO('CartPole-v1').learn(64)",
            "torch",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_what_is_not_needed_is_not_imported(spawn, code, unwanted):
    output, errors = spawn(
        "-c", f"import sys; {code}; print(set({unwanted.split()}) & set(sys.modules))"
    ).communicate()
    assert output.endswith("set()\n"), errors


@pytest.mark.slow
@pytest.mark.parametrize("out", [(), ("--out", "runs/a")])
def test_an_environment_that_changes_folder_moves_neither_the_run_nor_its_own_file(
    cli, spawn, tmp_path, out
):
    Path("assets").mkdir()
    source = f"import os, toys\ndef make(): os.chdir({str(tmp_path / 'assets')!r})"
    Path("wanderer.py").write_text(source + "; return toys.Counter()")
    assert cli("train", "wanderer.py:make", *SMALL, "--n-envs=2", *out)[0] == 0
    os.chdir(tmp_path)
    # This process has loaded the file already, so only a new one shows that it is found.
    assert spawn("-m", "paceline", "eval", next(Path("runs").iterdir())).wait() == 0


def test_an_environment_that_exits_is_no_success(cli):
    Path("exits.py").write_text(
        "import sys, toys\ndef make(): return toys.Faulty(lambda _: sys.exit(0))"
    )
    code, _, errors = cli("train", "exits.py:make", *SMALL)
    assert code == 1
    assert "called sys.exit(0)" in errors

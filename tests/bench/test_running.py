"""Running a suite on this machine."""

import json
import shutil
import signal
from pathlib import Path

import psutil
import pytest
from toys import QUICK, bits, quick, rows_in, train, wait_until

from paceline import PPO
from paceline.bench import bench
from paceline.report import report

SETTINGS = {key: value for key, value in QUICK.items() if key != "seed"}


def suite(envs=("CartPole-v1",), steps=64, seeds=1, **more):
    data = {"envs": envs, "steps": steps, "seeds": seeds, "settings": SETTINGS, **more}
    Path("mine.yaml").write_text(json.dumps(data))
    return "mine.yaml"


def written(folder="runs/mine"):
    return {path: path.stat().st_mtime_ns for path in Path(folder).glob("**/seed-*/*")}


def test_runs_are_ordinary_and_are_skipped_or_added_to_but_never_mixed(cli):
    code, output, _ = cli("bench", suite(variants={"a": None, "b": {"gamma": 0.5}}), "--json")
    data, before = json.loads(output), written()
    alone = quick(gamma=0.5)
    rows = train(alone, 64)
    assert bits(PPO.load("runs/mine/b/CartPole-v1/seed-1")) == bits(alone)
    assert data["variants"]["b"]["envs"]["CartPole-v1"]["mean_return"] == rows[-1]["mean_return"]
    assert (code, data["failed"], data) == (0, [], report("runs/mine").to_dict())

    assert "Nothing to run. 2 had finished already." in cli("bench", "mine.yaml", "--threads", 2)[2]
    for arguments, message in (
        (["--steps", 128], "steps was 64 and is now 128"),
        (["--n-epochs", 3], "n_epochs was 2 and is now 3"),
        (["--gamma", 0.9], "the variants a and b are alike"),
        (["--recipe", "sb3"], "recipe was 'default-discrete' and is now 'sb3'"),
    ):
        code, _, errors = cli("bench", "mine.yaml", *arguments)
        assert (code, message in errors) == (2, True), errors
    assert "gamma was 0.5" in cli("bench", suite(variants={"b": {"gamma": 0.6}}))[2]
    assert "runs with variants" in cli("bench", suite())[2]
    assert "runs of the suite mine" in cli("bench", "classic", "--out", "runs/mine")[2]
    assert written() == before

    added = bench(suite(variants={"c": {"n_epochs": 1}}), progress=False).to_dict()
    assert list(added["variants"]) == ["c", "a", "b"]
    assert written().items() > before.items()

    train(quick(gamma=0.5), 96, out="runs/mine/b/CartPole-v1/seed-1", resume=True)
    (changed,) = report("runs/mine").to_dict()["failed"]
    assert (changed["state"], "steps was 96" in changed["cause"]) == ("changed", True)
    assert cli("bench", suite(variants={"b": {"gamma": 0.5}}))[0] == 2


def test_a_failed_or_crashed_run_stops_no_other_and_is_tried_again(cli):
    Path("sim.py").write_text("""
import os, signal, toys
class Crashing(toys.Counter):
    def step(self, action):
        if not os.path.exists("mended"):
            os.kill(os.getpid(), signal.SIGSEGV)
        return super().step(action)
""")
    code, output, errors = cli("bench", suite(["sim.py:Crashing", "toys:Broken", "CartPole-v1"]))
    assert (code, "2 runs failed" in errors) == (1, True)
    assert "Failed: sim.py:Crashing, seed 1. Its process was killed by signal 11" in output
    assert "Failed: toys:Broken, seed 1. KeyError: 'the simulator is broken'" in output
    assert "about to fail" not in output + errors
    log = Path("runs/mine/toys-Broken/seed-1/log.txt").read_text()
    assert all(each in log for each in ("about to fail", "Traceback", "in step"))
    assert [run["state"] for run in report("runs/mine").to_dict()["runs"]] == [
        "failed",
        "failed",
        "finished",
    ]
    Path("mended").touch()
    code, output, _ = cli("bench", "mine.yaml", "--env", "Crashing", "--json")
    assert (code, json.loads(output)["runs"][0]["state"]) == (0, "finished")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_after_a_signal_nothing_is_left_running_and_the_same_command_goes_on(cli, spawn, number):
    Path("sim.py").write_text("""
import os, time, toys
from paceline.ppo import journal
class Stalling(toys.Counter):
    def step(self, action):
        journal.CHECKPOINT_EVERY_S = 0  # Here, since the tests' own process imports this file too.
        if self.total_steps == 70 and not os.path.exists("stalled"):
            open("stalled", "w").close()
            time.sleep(600)
        return super().step(action)
""")
    process = spawn("-m", "paceline", "bench", suite(["sim.py:Stalling"], steps=128))
    wait_until(Path("stalled").exists)
    assert "Left sim.py:Stalling, seed 1 to the other process" in cli("bench", "mine.yaml")[2]
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    assert process.wait(30) == (130 if number == signal.SIGTERM else -number)
    wait_until(
        lambda: not any(each.is_running() and each.status() != "zombie" for each in children), 20
    )
    (run,) = report("runs/mine").to_dict()["runs"]
    assert (run["state"], run["steps"]) == ("stopped" if number == signal.SIGTERM else "dead", 64)
    assert cli("bench", "mine.yaml")[0] == 0
    folder = Path("runs/mine", run["path"])
    assert [row["steps"] for row in rows_in(folder)] == [32, 64, 96, 128]
    assert "from step 64" in (folder / "log.txt").read_text()


def test_a_plan_follows_a_move_and_notes_an_edited_simulator(cli, monkeypatch):
    Path("project").mkdir()
    monkeypatch.chdir("project")
    Path("sim.py").write_text("import toys\nclass Sim(toys.Counter): pass\n")
    assert cli("bench", suite(["sim.py:Sim"]), "--seeds", 30, "--shard", "1/30")[0] == 0
    Path("sim.py").write_text("import toys\nclass Sim(toys.Painter): pass\n")
    monkeypatch.chdir(Path.cwd().rename(Path.cwd().with_name("moved")))
    data = bench(suite(["sim.py:Sim"], seeds=2), progress=False).to_dict()
    assert [run["state"] for run in data["runs"]] == ["finished"] * 2
    assert (
        "Changed environment: the file of sim.py:Sim was edited between its runs." in data["notes"]
    )
    assert not data["is_complete"]


def test_settings_may_be_mended_for_runs_that_never_took_a_step():
    assert (
        bench(
            suite(["toys:Counter"]), env_kwargs={"length": None}, n_steps=8, progress=False
        ).failed
        == []
    )
    shutil.copytree("runs/mine/toys-Counter", "runs/mine/CartPole-v1")
    with pytest.raises(ValueError, match="env was 'toys:Counter' and is now 'CartPole-v1'"):
        bench(suite(), env_kwargs={"length": None}, n_steps=8)
    Path("runs/mine/toys-Counter/seed-1/metrics.jsonl").write_text("")
    (run,) = bench(suite(["toys:Counter"]), progress=False).to_dict()["runs"]
    assert (run["state"], run["mean_return"]) == ("finished", 5)


def test_shards_fill_one_folder(spawn):
    shards = [spawn("-m", "paceline", "bench", suite(seeds=2), "--shard", f"{n}/2") for n in (1, 2)]
    for shard in shards:
        assert (shard.wait(120), "Running 1 in runs/mine" in shard.stderr.read()) == (0, True)
    assert report("runs/mine").to_dict()["is_complete"]


def test_a_run_that_was_cut_off_after_its_last_checkpoint_is_marked_finished():
    train(quick(), 64, out="runs/mine/CartPole-v1/seed-1")
    Path("runs/mine/CartPole-v1/seed-1/status.json").write_text(
        '{"state":"stopped","format_version":1}'
    )
    assert bench(suite(), progress=False).to_dict()["runs"][0]["state"] == "finished"


@pytest.mark.extras
def test_rllibs_settings_train_a_game():
    scores = bench("atari-rllib", env="Pong", seeds=1, steps=32, n_steps=4, progress=False)
    assert not scores.failed
    assert "Missing scores: in 1 of 1 runs no episode ended." in scores.to_dict()["notes"]

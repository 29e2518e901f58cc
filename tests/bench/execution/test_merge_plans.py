"""Running a suite into a folder that has runs: they are skipped or added to, but never mixed."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from suite_helpers import write_suite
from toys import quick, train

from paceline.bench import bench
from paceline.report import report

pytestmark = pytest.mark.usefixtures("jobs_in_process")


def modification_times():
    return {path: path.stat().st_mtime_ns for path in Path("runs/mine").glob("**/seed-*/*")}


@pytest.fixture
def finished_files(jobs_in_process):
    """Run a suite with the variants a and b. Returns the modification times of the runs' files."""
    scores = bench(write_suite(variants={"a": None, "b": {"gamma": 0.5}}), progress=False)
    assert scores.failed == []
    return modification_times()


def test_finished_runs_are_skipped_even_with_other_threads(cli, finished_files):
    _, _, errors = cli("bench", "mine.yaml", "--threads", 2)
    assert "Nothing to run. 2 had finished already." in errors
    assert modification_times() == finished_files


def test_other_settings_or_another_suite_are_refused(cli, finished_files):
    def error_of(*arguments):
        code, _, errors = cli("bench", *arguments)
        assert code == 2, errors
        return errors

    assert "steps was 64 and is now 128" in error_of("mine.yaml", "--steps", 128)
    assert "n_epochs was 2 and is now 3" in error_of("mine.yaml", "--n-epochs", 3)
    assert "the variants a and b are alike" in error_of("mine.yaml", "--gamma", 0.9)
    errors = error_of("mine.yaml", "--recipe", "sb3")
    assert "recipe was 'default-discrete' and is now 'sb3'" in errors
    assert "gamma was 0.5" in error_of(write_suite(variants={"b": {"gamma": 0.6}}))
    assert "runs with variants" in error_of(write_suite())
    assert "runs of the suite mine" in error_of("classic", "--out", "runs/mine")
    assert modification_times() == finished_files


def test_a_new_variant_joins_the_finished_ones(finished_files):
    data = bench(write_suite(variants={"c": {"n_epochs": 1}}), progress=False).to_dict()
    assert list(data["variants"]) == ["c", "a", "b"]
    assert modification_times().items() > finished_files.items()


@pytest.mark.usefixtures("finished_files")
def test_a_run_that_was_trained_further_by_hand_counts_as_changed(cli):
    train(quick(gamma=0.5), 96, out="runs/mine/b/CartPole-v1/seed-1", resume=True)
    (run,) = report("runs/mine").to_dict()["failed"]
    assert run["state"] == "changed"
    assert "steps was 96" in run["cause"]
    assert cli("bench", write_suite(variants={"b": {"gamma": 0.5}}))[0] == 2


def test_a_plan_follows_a_moved_project_and_notes_an_edited_simulator(cli, monkeypatch):
    Path("project").mkdir()
    monkeypatch.chdir("project")
    Path("sim.py").write_text("import toys\nclass Sim(toys.Counter): pass\n")
    assert cli("bench", write_suite(["sim.py:Sim"]), "--seeds", 30, "--shard", "1/30")[0] == 0

    Path("sim.py").write_text("import toys\nclass Sim(toys.Painter): pass\n")
    moved = Path.cwd().rename(Path.cwd().with_name("moved"))
    monkeypatch.chdir(moved)
    data = bench(write_suite(["sim.py:Sim"], seeds=2), progress=False).to_dict()
    assert [run["state"] for run in data["runs"]] == ["finished", "finished"]
    note = "Changed environment: the file of sim.py:Sim was edited between its runs."
    assert note in data["notes"]
    assert not data["is_complete"]


@pytest.mark.filterwarnings("ignore:batch_size=.* is lowered")
def test_settings_may_change_for_a_run_that_has_no_steps():
    settings = {"env_kwargs": {"length": None}, "n_steps": 8}
    assert bench(write_suite(["toys:Counter"]), progress=False, **settings).failed == []
    shutil.copytree("runs/mine/toys-Counter", "runs/mine/CartPole-v1")
    with pytest.raises(ValueError, match="env was 'toys:Counter' and is now 'CartPole-v1'"):
        bench(write_suite(), **settings)

    Path("runs/mine/toys-Counter/seed-1/metrics.jsonl").write_text("")
    (run,) = bench(write_suite(["toys:Counter"]), progress=False).to_dict()["runs"]
    assert (run["state"], run["mean_return"]) == ("finished", 5)


def test_shards_that_run_at_the_same_time_fill_one_folder(capsys):
    suite = write_suite(seeds=2)
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda shard: bench(suite, shard=shard), ["1/2", "2/2"]))
    assert [scores.failed for scores in results] == [[], []]
    assert capsys.readouterr().err.count("Running 1 in runs/mine") == 2
    assert report("runs/mine").to_dict()["is_complete"]


@pytest.mark.slow
def test_so_do_shards_in_separate_processes(spawn):
    suite = write_suite(seeds=2)
    shards = [spawn("-m", "paceline", "bench", suite, f"--shard={each}/2") for each in (1, 2)]
    for shard in shards:
        _, errors = shard.communicate(timeout=120)
        assert shard.returncode == 0, errors
    assert report("runs/mine").to_dict()["is_complete"]


def test_a_run_that_was_stopped_after_its_last_checkpoint_is_marked_finished():
    folder = Path("runs/mine/CartPole-v1/seed-1")
    train(quick(), 64, out=folder)
    (folder / "status.json").write_text('{"state":"stopped","format_version":1}')
    (run,) = bench(write_suite(), progress=False).to_dict()["runs"]
    assert run["state"] == "finished"

"""Scores, and the forms of their report."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest

from paceline.bench.execution.merge_plans import record_plan
from paceline.bench.planning.plan import Plan
from paceline.bench.planning.suite import read_suite
from paceline.report import report
from paceline.settings.config import Config, run_config_text
from paceline.settings.recipes import EnvKind

SAMPLES = Path(__file__).parents[2] / "samples/v1"


def score_made_up_runs(name, returns, steps=None, seeds=2, **overrides):
    """Write a suite's folder, `out`, without training, and return its report as a dictionary.

    `returns` lists the final return of each seed, by environment or by (environment, variant).
    """
    suite = read_suite(name)
    envs = {key if isinstance(key, str) else key[0] for key in returns}
    plan = record_plan(
        Plan(suite, steps or suite.steps, overrides, dict.fromkeys(envs, seeds)), Path("out")
    )
    for job in plan.jobs():
        final_returns = returns[(job.env, job.variant) if job.variant else job.env]
        if job.seed <= len(final_returns):
            folder = Path("out", job.path)
            request = job.request()
            settings = {key: getattr(request.settings(EnvKind()), key) for key in job.schema.fields}
            folder.mkdir(parents=True)
            config = Config(job.schema, job.env, job.steps, request.recipe_name(), settings)
            (folder / "config.yaml").write_text(run_config_text(config, {}))
            common = {"steps_per_s": 100 * job.seed, "format_version": 1}
            rows = [
                {"steps": 1, "mean_return": 0, **common},
                {"steps": job.steps, "mean_return": final_returns[job.seed - 1], **common},
            ]
            (folder / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return report("out").to_dict()


def test_a_whole_suite_is_compared_with_the_published_scores():
    returns = {
        "CartPole-v1": [480.04, 490.04, 500.04],
        "Acrobot-v1": [-43.18] * 3,
        "MountainCar-v0": [-300] * 3,
    }
    data = score_made_up_runs("classic", returns, seeds=3, threads=2, gamma=0.99)
    cartpole = data["envs"]["CartPole-v1"]
    values = [cartpole[key] for key in ("mean_return", "std_return", "steps_per_s", "published")]
    assert values == pytest.approx([490.04, 10, 200, 490.04])
    assert data["aggregate"]["mean"]["value"] == pytest.approx((1 + 1.5 + 0.5) / 3)
    assert data["aggregate"]["mean"]["low"] < 1 < data["aggregate"]["mean"]["high"]
    assert data["is_complete"]
    assert data["notes"] == [
        "The published scores are CleanRL's PPO at 500,000 steps with the recipe classic."
    ]
    assert "not the full benchmark" not in str(report("out"))


def test_every_deviation_from_the_suite_gets_a_note():
    data = score_made_up_runs(
        "atari", {"ALE/Pong-v5": [14.6, -20.7], "ALE/Boxing-v5": [24.1]}, 5000, sticky_actions=0.25
    )
    assert [env["human_normalized"] for env in data["envs"].values()] == pytest.approx([2, 0.5])
    assert data["envs"]["ALE/Pong-v5"]["rllib_target"] == 19
    mean = data["aggregate"]["mean"]
    assert mean.keys() == {"value", "low", "high", "published"}
    assert (mean["value"], mean["low"], mean["high"]) == (pytest.approx(1.25), None, None)
    assert (data["is_complete"], data["aggregate"]["is_partial"]) == (False, True)
    text = " ".join(str(report("out")).split())
    for words in (
        "This is not the full benchmark",
        "Shortened budget: 5,000 steps a run, where the suite has 10,000,000.",
        "Changed protocol: sticky_actions=0.25.",
        "Only 2 of the suite's 57 environments.",
        "Missing runs: 1 of 4",
        "partial: 3 of 4 runs",
        "they are not comparable",
        "Rainbow's scores at 200M frames",
    ):
        assert words in text


def test_a_single_seed_has_no_spread():
    data = score_made_up_runs("dmc", {"dm_control/cheetah-run": [400]}, seeds=1)
    assert data["envs"]["dm_control/cheetah-run"]["std_return"] is None
    assert (data["aggregate"]["iqm"]["value"], data["aggregate"]["iqm"]["low"]) == (0.4, None)
    assert "A single seed shows no spread, and gives no interval." in data["notes"]


def test_variants_are_compared_in_every_format_with_their_names_escaped(cli):
    name = "=<b>|*x*\x1b"
    variants = {"base": {}, name: {"gamma": 0.9}}
    Path("mine.yaml").write_text(
        json.dumps({"envs": ["Pendulum-v1"], "steps": 9, "variants": variants})
    )
    data = score_made_up_runs(
        "mine.yaml", {("Pendulum-v1", "base"): [-3, -1], ("Pendulum-v1", name): [-1, 5]}
    )
    (better,) = data["improvements"]
    assert (better["variant"], better["over"], better["value"]) == (name, "base", 3.5 / 4)
    assert data["aggregate"]["of"] == "raw returns"
    code, output, _ = cli(
        "report", "out", "--csv", "a.csv", "--markdown", "a.md", "--html", "a.html"
    )
    assert (code, "\x1b" in output) == (0, False)
    with Path("a.csv").open() as file:
        rows = [
            (row["variant"], row["mean_return"], row["is_complete"]) for row in csv.DictReader(file)
        ]
    assert rows == [("base", "-2.0", "false"), (r"'=<b>|*x*\x1b", "2.0", "false")]
    assert r"| \=\<b\>\|\*x\*\\x1b over base | 0.875 |" in Path("a.md").read_text()
    page = re.sub("<script>.*?</script>", "", Path("a.html").read_text(), flags=re.DOTALL)
    assert "<b>" not in page
    (figure,) = map(json.loads, re.findall("data-figure='(.*?)'", page))
    assert [trace["y"][-1] for trace in figure["data"]] == [-3, -1, -2, -1, 5, 2]


def test_what_a_suite_or_a_run_does_not_have_is_refused(cli):
    shutil.copytree(SAMPLES / "suite", "out")
    for arguments, message in (
        (["report", "out", "--trace", "a.json"], "no trace"),
        (["compare", "out", "out"], "is a suite"),
        (["report", SAMPLES / "run", "--csv", "a.csv"], "is not a suite"),
        (["report", "out", "--csv", "out/suite-plan.yaml"], "would destroy"),
    ):
        code, _, errors = cli(*arguments)
        assert code == 2, errors
        assert message in errors
    Path("out/suite-plan.yaml").write_text("format_version: 1\nsuite: 3\n")
    assert "suite-plan.yaml is cut off, damaged" in cli("report", "out")[2]


def test_a_suite_of_format_version_1_is_read():
    data = report(SAMPLES / "suite").to_dict()
    assert [run["state"] for run in data["runs"]] == ["finished", "waiting"]
    assert data["envs"]["Pendulum-v1"]["returns"] == [data["runs"][0]["mean_return"]] != [None]
    assert data["envs"]["Pendulum-v1"]["published"] == -150

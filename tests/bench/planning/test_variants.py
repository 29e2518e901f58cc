"""Suites of other algorithms than PPO, and of several."""

import csv
import re
from pathlib import Path

import pytest
import yaml
from suite_helpers import write_suite

from paceline.bench import bench
from paceline.bench.planning.suite import read_suite
from paceline.report import report

MIXED = {"a": {}, "b": {"algo": "dqn"}}
TINY = {"net_arch": [4], "batch_size": 16, "max_episode_steps": 10}


def listing(suite, **options):
    return bench(suite, dry_run=True, **options).to_dict()


@pytest.mark.parametrize(
    ("suite", "algo", "env", "published"),
    [
        ("mujoco", "sac", "HalfCheetah-v4", (9634.89, 1423.73)),
        ("mujoco", "td3", "Hopper-v4", (3134.61, 360.18)),
        ("classic", "dqn", "CartPole-v1", (488.69, 16.11)),
        ("dmc", "sac", "dm_control/cheetah-run", (None, None)),
    ],
)
def test_a_shipped_suite_takes_the_algorithms_recipe_and_scores(suite, algo, env, published):
    (variant,) = read_suite(suite, algo).variants.values()
    assert (variant.algo, variant.recipe) == (algo, None)
    data = listing(suite, algo=algo)
    assert (data["algo"], data["out"]) == (algo, f"runs/{suite}-{algo}")
    assert (data["envs"][env]["published"], data["envs"][env]["published_std"]) == published
    notes = " ".join(data["notes"])
    assert "PPO" not in notes
    assert (f"CleanRL's {algo.upper()}" in notes) == (published[0] is not None)


def test_the_flag_and_the_flags_of_its_settings(cli):
    code, output, _ = cli("bench", "classic", "--algo=dqn", "--double-q", "false", "--dry-run")
    assert (code, "runs/classic-dqn" in output) == (0, True)
    assert listing("classic", algo="ppo") == listing("classic")


def test_a_shared_recipe_goes_to_the_algorithms_that_have_it():
    def recipes(recipe, variants):
        suite = read_suite(write_suite(recipe=recipe, settings={}, variants=variants))
        return [variant.recipe for variant in suite.variants.values()]

    assert recipes("classic", MIXED) == ["classic", None]
    assert recipes("sb3", MIXED) == ["sb3", "sb3"]
    assert recipes("default", {"a": {"algo": "sac"}, "b": {"algo": "td3"}}) == ["default"] * 2


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        ({"algo": "a2c"}, {}, "There is no algorithm 'a2c'"),
        ({"algo": "dqn", "recipe": "classic"}, {}, "Only PPO has that one"),
        ({"settings": {"algo": "dqn"}}, {}, "Put it at the top, or in a variant"),
        ({"tau": 1}, {}, "Put it under `settings:`"),
        ({"settings": {"n_epochs": 1}}, {"algo": "dqn"}, "no setting 'n_epochs' for DQN"),
        ({"settings": {"n_steps": 128}}, {"algo": "dqn"}, "put `algo: dqn` at its top"),
        ({"variants": MIXED, "settings": {"n_epochs": 1}}, {}, "only some variants take belongs"),
        ({"variants": MIXED, "settings": {"n_steps": 128}}, {}, "Set it in the variants"),
        ({"variants": MIXED}, {"n_steps": 128}, "Set it in the variants"),
        ({"variants": MIXED}, {"tau": 1}, "For the variant 'a': There is no setting 'tau'"),
        ({"variants": MIXED}, {"recipe": "classic"}, "For the variant 'b': recipe='classic'"),
        ({"variants": MIXED}, {"algo": "dqn"}, "Leave --algo out"),
        ({"variants": MIXED, "references": {"CartPole": {"published": 9}}}, {}, "say whose it is"),
    ],
)
def test_what_does_not_fit_an_algorithm_is_refused(keys, options, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        listing(write_suite(**{"settings": {}, **keys}), **options)


def test_a_users_published_score_is_one_algorithms():
    def published(options, score, **keys):
        suite = write_suite(settings={}, references={"CartPole": score}, **keys)
        data = listing(suite, **options)
        return [
            each["envs"]["CartPole-v1"]["published"] for each in data["variants"].values() or [data]
        ]

    assert published({}, {"published": 9}, algo="dqn") == [9]
    assert published({"algo": "dqn"}, {"published": 9}) == [488.69]
    assert published({}, {"published": 9, "algo": "dqn"}, variants=MIXED) == [490.04, 9]


@pytest.mark.usefixtures("jobs_in_process")
def test_variants_of_two_algorithms_are_run_scored_and_kept_apart():
    variants = {
        "a": {"n_steps": 32},
        "b": {"algo": "dqn", "learning_starts": 20, "buffer_size": 99},
    }
    suite = write_suite(settings=TINY, variants=variants)
    result = bench(suite, progress=False)
    data = result.to_dict()
    assert [(run["algo"], run["state"]) for run in data["runs"]] == [
        ("ppo", "finished"),
        ("dqn", "finished"),
    ]
    assert data["aggregate"]["of"] == "raw returns"
    assert re.search(r"b \(DQN\) .* published DQN\n.*CartPole-v1 .* 488\.7", str(result))
    assert re.search(r"a \(PPO\) .* published PPO\n.*CartPole-v1 .* 490\.0", str(result))
    assert bench(suite, progress=False).to_dict() == data == report("runs/mine").to_dict()
    stored = yaml.safe_load(Path("runs/mine/suite-plan.yaml").read_text())["suite"]["variants"]
    assert [each.get("algo") for each in stored.values()] == [None, "dqn"]
    report("runs/mine").csv("scores.csv")
    rows = csv.DictReader(Path("scores.csv").read_text().splitlines())
    assert [row["algo"] for row in rows] == ["ppo", "dqn"]

    with pytest.raises(ValueError, match="algo was ppo and is now dqn"):
        listing(write_suite(settings=TINY, variants={"a": variants["b"]}))
    with pytest.raises(ValueError, match="buffer_size was 99 and is now 50"):
        listing(write_suite(settings=TINY, variants={"b": variants["b"] | {"buffer_size": 50}}))

"""Suite files, and what is refused before any run starts."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline.bench import bench
from paceline.bench.plan import Plan
from paceline.bench.suite import read_suite, shipped_names
from paceline.envs.make import EnvSource

MINE = """
envs: [CartPole-v1, Acrobot-v1]
steps: 2e3
seeds: 2
recipe: classic
settings: {n-epochs: 2, max_grad_norm: .inf}
variants:
  slow: {learning_rate: 1e-4}
  schnell ü: {recipe: sb3}
references:
  cartpole: {published: 100}
"""


@pytest.mark.parametrize(
    ("name", "envs", "steps"),
    [
        ("atari", 57, 10**7),
        ("atari-rllib", 54, 6 * 10**6),
        ("atari5", 5, 10**7),
        ("classic", 3, 500_000),
        ("dmc", 48, 10**6),
        ("mujoco", 5, 10**6),
    ],
)
@pytest.mark.extras
def test_shipped_suites(cli, name, envs, steps):
    code, output, _ = cli("bench", name, "--dry-run", "--json")
    runs = json.loads(output)["runs"]
    assert (code, len(runs), {run["budget"] for run in runs}) == (0, 3 * envs, {steps})
    assert not list(Path().iterdir())
    for job in bench_jobs(name):
        EnvSource.of(job.env, job.request().settings()).check()
    assert all(each.published is not None for each in read_suite(name).envs.values())
    assert len(shipped_names()) == 6


def bench_jobs(name):
    suite = read_suite(name)
    return Plan(suite, suite.steps, {}, dict.fromkeys(suite.envs, 1)).jobs()


def test_a_dry_run_lists_the_chosen_runs_with_their_budgets(cli):
    _, output, _ = cli(
        "bench", "atari", "--env", "pong-v5, ale_py:ALE/Qbert-v5", "--seeds", 1, "--dry-run"
    )
    assert [line.split()[:4] for line in output.splitlines()[1:3]] == [
        ["ALE/Pong-v5,", "seed", "1", "10,000,000"],
        ["ALE/Qbert-v5,", "seed", "1", "10,000,000"],
    ]
    assert "2 runs, with 20,000,000 steps to go" in output
    assert read_suite("dmc").choose("cheetah-run,dm_control/finger-spin-v0") == [
        "dm_control/cheetah-run",
        "dm_control/finger-spin",
    ]


@pytest.mark.parametrize("first", [0, 1])
def test_shards_cover_every_run_once_from_either_first_number(first):
    def paths(**options):
        return [run["path"] for run in bench("classic", dry_run=True, **options).to_dict()["runs"]]

    shares = [paths(shard=f"{index}/4") for index in range(first, first + 4)]
    assert sorted(path for share in shares for path in share) == sorted(paths())
    assert sorted(map(len, shares)) == [2, 2, 2, 3]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(encoding):
    Path("my suite.yml").write_text(MINE, encoding, newline="\r\n")
    suite = read_suite("my suite.yml")
    assert (suite.name, suite.steps, list(suite.variants)) == (
        "my suite",
        2000,
        ["slow", "schnell ü"],
    )
    assert suite.variants["slow"].settings["learning_rate"] == 1e-4
    assert (suite.variants["slow"].recipe, suite.variants["schnell ü"].recipe) == ("classic", "sb3")
    Path("my suite.yml").rename("classic.yaml")
    assert read_suite("classic.yaml").name == "my-classic"
    assert [each.published for each in suite.envs.values()] == [100, -86.36]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mujuco"], "no suite 'mujuco'. Did you mean 'mujoco'?"),
        (
            ["atari", "--env", "Pong,Breakuot"],
            "no environment 'Breakuot'. Did you mean 'Breakout'?",
        ),
        (["mujoco", "--env", "Hopper-v5"], "Did you mean 'Hopper-v4'?"),
        (["classic", "--env", ","], "names no environment"),
        (["classic", "--seed", "1"], "Give seeds"),
        (["classic", "--seeds", "2.5"], "seeds='2.5' is not valid"),
        (["classic", "--seeds", "9000"], "27,000 runs, and the limit is 10,000"),
        (["classic", "--jobs", "0"], "jobs='0' is not valid"),
        (["classic", "--shard", "5/4"], "it must be I/N"),
        (["classic", "--shard", "0/0"], "it must be I/N"),
        (["classic", "--noop-max", "3"], "a setting of Atari games"),
        (["classic", "--lr-schedule", "nowhere:f"], "no module 'nowhere'"),
        (["classic", "--workers", "8"], "needs an environment for each"),
        (["classic", "--device", "cuda:99"], "is not available"),
        (["classic", "--dry-run", "--ray", "somewhere"], "HOST:PORT"),
        (["classic", "--ray", "ray://127.0.0.1:1"], "Ray Client"),
        (["classic", "--wandb-project", "team/project"], "WANDB_ENTITY"),
    ],
)
@pytest.mark.extras
def test_bad_arguments(cli, arguments, message):
    code, output, errors = cli("bench", *arguments)
    assert (code, output, message in errors, list(Path().iterdir())) == (2, "", True, []), errors


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (MINE, "", "needs `envs:`"),
        (MINE, "[1]", "must hold `name: value` lines"),
        ("steps: 2e3", "", "needs `steps:`"),
        ("steps: 2e3", "steps: 1\nsteps: 2", "sets 'steps' twice"),
        ("envs:", "env:", "no key 'env'. Did you mean 'envs'?"),
        ("seeds: 2", "gamma: 0.9", "Put it under `settings:`"),
        ("Acrobot-v1", "Acrobat-v1", "Did you mean 'Acrobot-v1'?"),
        ("Acrobot-v1", "ALE/Pang-v5", "Did you mean 'ALE/Pong-v5'?"),
        ("Acrobot-v1", "dm_control/cheetah-rum", "Did you mean 'dm_control/cheetah-run'?"),
        ("Acrobot-v1", "CartPole-v1", "need different names"),
        ("Acrobot-v1", "{a: 1}", "envs must be a list of texts"),
        ("schnell ü", "SLOW", "'slow' and 'SLOW' need different names"),
        ("learning_rate", "lerning_rate", "Did you mean 'learning_rate'?"),
        ("learning_rate", "steps", "a suite has one budget"),
        ("published", "publish", "Did you mean 'published'?"),
        ("cartpole", "Pong", "no environment 'Pong'"),
        ("seeds: 2", "scale: [1, 0]", "[lowest, highest]"),
    ],
)
@pytest.mark.extras
def test_bad_files(cli, old, new, message):
    Path("mine.yaml").write_text(MINE.replace(old, new))
    code, _, errors = cli("bench", "mine.yaml")
    assert (code, message in errors, Path("runs").exists()) == (2, True, False), errors


_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=5)
    | st.just("CartPole-v1"),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["a", "CartPole", "recipe", "human", "gamma"]), inner)
    ),
    max_leaves=5,
)


@given(
    st.sampled_from(
        ["envs", "steps", "seeds", "recipe", "settings", "variants", "references", "scale", "notes"]
    ),
    _VALUES,
)
def test_any_value_is_read_or_refused(tmp_path_factory, key, value):
    path = tmp_path_factory.getbasetemp() / "fuzzed.yaml"
    path.write_text(json.dumps({"envs": ["CartPole-v1"], "steps": 5, key: value}))
    try:
        suite = read_suite(path)
    except ValueError as error:
        assert "fuzzed.yaml" in str(error)  # noqa: PT017
    else:
        assert suite.envs
        assert suite.variants

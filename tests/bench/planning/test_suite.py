"""Suite files, and what is refused before any run starts."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline.bench import bench
from paceline.bench.planning.plan import Plan
from paceline.bench.planning.suite import read_suite, shipped_names
from paceline.envs.make import EnvSource

LOADS_AN_EXTRA = [pytest.mark.extras, pytest.mark.slow]
SUITE_TEXT = """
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
        ("mpe", 3, 3 * 10**6),
        ("mujoco", 5, 10**6),
    ],
)
@pytest.mark.extras
@pytest.mark.slow
def test_a_shipped_suite_lists_its_runs_and_names_real_environments(cli, name, envs, steps):
    code, output, _ = cli("bench", name, "--dry-run", "--json")
    runs = json.loads(output)["runs"]
    assert (code, len(runs), {run["budget"] for run in runs}) == (0, 3 * envs, {steps})
    assert not list(Path().iterdir())
    for job in first_seed_jobs(name):
        EnvSource.of(job.env, job.request().settings()).check()
    has_published = {scores.published is not None for scores in read_suite(name).envs.values()}
    assert has_published == {name != "mpe"}
    assert len(shipped_names()) == 7


def first_seed_jobs(name):
    suite = read_suite(name)
    return Plan(suite, suite.steps, {}, dict.fromkeys(suite.envs, 1)).jobs()


@pytest.mark.extras
@pytest.mark.slow
@pytest.mark.usefixtures("jobs_in_process")
@pytest.mark.filterwarnings("ignore:batch_size=.* is lowered")
def test_rllibs_settings_train_a_game():
    scores = bench("atari-rllib", env="Pong", seeds=1, steps=32, n_steps=4, progress=False)
    assert not scores.failed
    assert "Missing scores: in 1 of 1 runs no episode ended." in scores.to_dict()["notes"]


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
def test_shards_cover_every_run_once_whether_they_count_from_0_or_1(first):
    def paths(**options):
        return [run["path"] for run in bench("classic", dry_run=True, **options).to_dict()["runs"]]

    shards = [paths(shard=f"{index}/4") for index in range(first, first + 4)]
    assert sorted(path for shard in shards for path in shard) == sorted(paths())
    assert sorted(map(len, shards)) == [2, 2, 2, 3]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_suite_file_is_read_in_any_common_encoding(encoding):
    Path("my suite.yml").write_text(SUITE_TEXT, encoding, newline="\r\n")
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
    assert [scores.published for scores in suite.envs.values()] == [100, -86.36]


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
        pytest.param(["classic", "--device", "cuda:99"], "is not available", marks=LOADS_AN_EXTRA),
        (["classic", "--dry-run", "--ray", "somewhere"], "HOST:PORT"),
        (["classic", "--ray", "ray://127.0.0.1:1"], "Ray Client"),
        (["classic", "--wandb-project", "team/project"], "WANDB_ENTITY"),
    ],
)
@pytest.mark.extras
def test_a_bad_argument_is_refused_before_anything_is_written(cli, arguments, message):
    code, output, errors = cli("bench", *arguments)
    assert (code, output) == (2, ""), errors
    assert message in errors
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (SUITE_TEXT, "", "needs `envs:`"),
        (SUITE_TEXT, "[1]", "must hold `name: value` lines"),
        ("steps: 2e3", "", "needs `steps:`"),
        ("steps: 2e3", "steps: 1\nsteps: 2", "sets 'steps' twice"),
        ("envs:", "env:", "no key 'env'. Did you mean 'envs'?"),
        ("seeds: 2", "gamma: 0.9", "Put it under `settings:`"),
        ("Acrobot-v1", "Acrobat-v1", "Did you mean 'Acrobot-v1'?"),
        pytest.param(
            "Acrobot-v1", "ALE/Pang-v5", "Did you mean 'ALE/Pong-v5'?", marks=LOADS_AN_EXTRA
        ),
        pytest.param(
            "Acrobot-v1",
            "dm_control/cheetah-rum",
            "Did you mean 'dm_control/cheetah-run'?",
            marks=LOADS_AN_EXTRA,
        ),
        ("Acrobot-v1", "CartPole-v1", "need different names"),
        ("Acrobot-v1", "{a: 1}", "envs must be a list of texts"),
        ("schnell ü", "SLOW", "'slow' and 'SLOW' need different names"),
        ("learning_rate", "lerning_rate", "Did you mean 'learning_rate'?"),
        ("learning_rate", "steps", "a suite has one budget"),
        ("published", "publish", "Did you mean 'published'?"),
        ("cartpole", "Pong", "no environment 'Pong'"),
        ("cartpole:", "CartPole-v1: {}\n  cartpole:", "has CartPole-v1 twice"),
        ("seeds: 2", "scale: [1, 0]", "[lowest, highest]"),
    ],
)
def test_a_bad_suite_file_is_refused_before_anything_is_written(cli, old, new, message):
    Path("mine.yaml").write_text(SUITE_TEXT.replace(old, new))
    code, _, errors = cli("bench", "mine.yaml")
    assert code == 2, errors
    assert message in errors
    assert not Path("runs").exists()


ANY_VALUE = st.recursive(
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
    ANY_VALUE,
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

"""ML-Agents trainer files are translated into settings, or refused with the reason."""

import codecs
import math
from pathlib import Path

import gymnasium as gym
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from toys import rows_in, train

from paceline import PPO
from paceline.algorithms.ppo.settings import SCHEMA
from paceline.base.errors import InputError
from paceline.settings.config import parse_config

NESTED = """
default_settings:
  max_steps: 5.0e5
  hyperparameters: {batch_size: 7, learning_rate: 3e-4}
behaviors:
  3DBall:
    trainer_type: ppo
    hyperparameters: {batch_size: 64, buffer_size: 12000, beta: 0.001, lambd: 0.99}
    network_settings: {normalize: true, vis_encode_type: simple, memory: null}
    reward_signals:
      extrinsic: {gamma: 0.99, strength: 1.0, network_settings: {hidden_units: 1}}
    keep_checkpoints: 5
    output_path: default
    time_horizon: 1000
    summary_freq: 12000
    self_play: null
env_settings: {env_path: ball.exe, num_envs: 1, seed: -1}
engine_settings: {time_scale: 20}
checkpoint_settings: {run_id: first, initialize_from: null, inference: false}
torch_settings: {device: null}
environment_parameters: null
"""
FLAT_KEYS = """
    trainer: ppo
    normalize: true
    batch_size: 64
    buffer_size: 12000
    beta: 1.0e-3
    lambd: 0.99
    time_horizon: 1000
    summary_freq: 12000
    use_recurrent: false
    memory_size: 128
"""
LAYOUTS = {
    "nested": NESTED,
    "flat": f"behaviors:\n  3DBall:{FLAT_KEYS}",
    "sections": f"default:\n    batch_size: 7\n    max_steps: 5e5\n3DBall:{FLAT_KEYS}",
    "sections with no default": f"3DBall:{FLAT_KEYS}",
}
BALL_SETTINGS = {
    "batch_size": 64,
    "n_steps": 12_000,
    "n_epochs": 3,
    "learning_rate": 3e-4,
    "ent_coef": 0.001,
    "clip_range": 0.2,
    "gae_lambda": 0.99,
    "gamma": 0.99,
    "net_arch": [128, 128],
    "activation": "silu",
    "time_horizon": 1000,
    "lstm_hidden_size": None,
    "normalize_obs": True,
    "normalize_reward": False,
    "overlap": False,
    "clip_range_vf": "same",
    "vf_clip_loss": "max",
    "max_grad_norm": math.inf,
}


def write(text):
    Path("trainer.yaml").write_text(text, "utf-8")
    return "trainer.yaml"


def write_behavior(body):
    return write(f"behaviors: {{A: {{{body}}}}}")


def subset(settings, names):
    return {name: settings[name] for name in names}


IMAGE_ENV = pytest.param("paceline/Goal1DImage-v0", marks=[pytest.mark.extras, pytest.mark.slow])


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", IMAGE_ENV])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_3dball_in_each_layout(layout, env):
    agent = PPO(env, config=write(LAYOUTS[layout]))
    assert subset(agent.settings, BALL_SETTINGS) == BALL_SETTINGS
    assert agent._session.request.steps == 500_000


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(encoding):
    Path("trainer.yaml").write_bytes(codecs.encode(NESTED.replace("\n", "\r\n"), encoding))
    assert (
        subset(PPO("CartPole-v1", config="trainer.yaml").settings, BALL_SETTINGS) == BALL_SETTINGS
    )


@pytest.mark.slow
def test_the_command_says_what_became_of_every_key_and_the_run_repeats(cli):
    arguments = ("train", "CartPole-v1", "--config", write(NESTED), "--out=run", "--n-envs=8")
    code, _, errors = cli(*arguments, "--steps=12k")
    assert code == 0, errors
    lines = [" ".join(line.split()) for line in errors.splitlines()]
    assert "beta: 0.001 -> ent_coef = 0.001" in lines
    assert "num_epoch: 3 (default) -> n_epochs = 3" in lines
    assert "shared_critic: false (default) -> shared = none" in lines
    assert "adds swish, clipped values and unclipped gradients" in errors
    assert "No meaning outside Unity: engine_settings.time_scale, env_settings.env_path." in lines
    for unused in ("summary_freq", "keep_checkpoints", "run_id", "extrinsic.network_settings"):
        assert unused in errors
    assert cli(*arguments, "--steps=24k", "--resume")[0] == 0
    assert [row["steps"] for row in rows_in("run")] == [12_000, 24_000]
    assert subset(PPO(config="run/config.yaml").settings, BALL_SETTINGS) == {
        **BALL_SETTINGS,
        "n_steps": 1500,
    }


def test_the_buffer_is_shared_among_the_environments_unless_n_steps_is_given():
    config = write(NESTED.replace("num_envs: 1, seed: -1", "num_envs: 7, seed: 3"))
    assert subset(PPO("CartPole-v1", config=config).settings, ["n_steps", "seed"]) == {
        "n_steps": 1715,
        "seed": 3,
    }
    assert PPO("CartPole-v1", config=config, n_steps=50).settings["n_steps"] == 50
    vector = gym.make_vec("CartPole-v1", 4, "sync")
    assert PPO(vector, config=write(NESTED)).settings["n_steps"] == 3000


@pytest.mark.parametrize(
    ("keys", "last"),
    [
        ("", (1e-10, 0.1, 0.1, 1e-5)),
        ("learning_rate_schedule: constant", (3e-4, 0.2, 0.2, 5e-3)),
        ("learning_rate_schedule: constant, epsilon_schedule: linear", (3e-4, 0.1, 0.1, 5e-3)),
        ("beta_schedule: constant", (1e-10, 0.1, 0.1, 5e-3)),
    ],
)
def test_schedules_end_where_those_of_ml_agents_do(keys, last):
    config = write_behavior(f"buffer_size: 32, batch_size: 32, max_steps: 64, {keys}")
    half_way, end = (
        [row[name] for name in ("learning_rate", "clip_range", "clip_range_vf", "ent_coef")]
        for row in train(PPO("CartPole-v1", config=config), None)
    )
    assert end == pytest.approx(last)
    assert half_way == pytest.approx(
        [(a + b) / 2 for a, b in zip((3e-4, 0.2, 0.2, 5e-3), last, strict=True)]
    )


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (
            "network_settings: {memory: {memory_size: 20, sequence_length: 8}}",
            {"lstm_hidden_size": 10, "sequence_length": 8},
        ),
        ("network_settings: {memory: {}}", {"lstm_hidden_size": 64, "sequence_length": 64}),
        ("use_recurrent: yes, memory_size: 256", {"lstm_hidden_size": 128}),
        ("vis_encode_type: resnet, hidden_units: 9", {"encoder": "impala", "features_dim": 9}),
        ("vis_encode_type: nature_cnn, num_layers: 0", {"encoder": "nature", "net_arch": ((), ())}),
        (
            "hyperparameters: {shared_critic: true}, threaded: true",
            {"shared": "all", "overlap": True},
        ),
        (
            "reward_signals: {extrinsic: {strength: 2, gamma: 0.9}}",
            {"reward_scale": 2, "gamma": 0.9},
        ),
    ],
)
def test_keys_become_the_matching_settings(keys, expected):
    config = parse_config(f"behaviors: {{A: {{{keys}}}}}", Path("file"), SCHEMA.require_own)
    assert subset(config.settings, expected) == expected


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("trainer_type: sac, hyperparameters: {tau: 0.005}", "Use SAC"),
        ("trainer: poca", "POCA"),
        ("self_play: {window: 10}", "self-play"),
        ("self_play: {}", "self-play"),
        ("reward_signals: {curiosity: {strength: 0.02}}", "no curiosity"),
        ("use_curiosity: true", "no curiosity"),
        ("reward_signals: {rnd: {}}", "RND"),
        ("reward_signals: {gail: {demo_path: x}}", "GAIL"),
        ("behavioral_cloning: {demo_path: x}", "behavioural cloning"),
        ("curriculum: {measure: progress}", "curricula"),
        ("init_path: old.pt", "init_path"),
        ("vis_encode_type: match3", "match3"),
        ("network_settings: {vis_encode_type: fully_connected}", "fully_connected"),
        ("hyperparameters: {lamdb: 0.9}", "'lamdb'.*Did you mean 'lambd'"),
        ("n_epochs: 3", "Pass it as a flag"),
        ("lambd: 2", "lambd=2 is not valid"),
        ("use_recurrent: true, memory_size: 7", "must be even"),
        ("beta: 1, hyperparameters: {beta: 2}", "sets beta twice"),
        ("hyperparameters: 3", "hyperparameters must hold"),
    ],
)
def test_what_paceline_lacks_is_refused_by_name(keys, message):
    with pytest.raises(ValueError, match=f"trainer.yaml: .*{message}"):
        PPO("CartPole-v1", config=write_behavior(keys))


def test_a_plain_gamma_is_used_only_if_the_reward_signal_has_none():
    text = "default: {gamma: 0.99, use_curiosity: false}\nA: {gamma: 0.9}\n"
    assert parse_config(text, Path("file"), SCHEMA.require_own).settings["gamma"] == 0.9
    text = text.replace("gamma: 0.99", "reward_signals: {extrinsic: {gamma: 0.8}}")
    config = parse_config(text, Path("file"), SCHEMA.require_own)
    assert config.settings["gamma"] == 0.8
    assert "Not used by ML-Agents either: gamma." in config.notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("behaviors: {A: , hyperparameters: {beta: 1}}", "'hyperparameters' stands where"),
        ("behaviors: {A: {beta: 1}, max_steps: 9}", "'max_steps' stands where.*indentation"),
        ("{default: {}, A: {}, environment_parameters: {mass: 2}}", "'environment_parameters'"),
        ("{behaviors: {A: {max_steps: 8}}, max_steps: 9}", "max_steps both at the top and for A"),
    ],
)
def test_a_key_at_the_wrong_depth_is_not_dropped(text, message):
    with pytest.raises(ValueError, match=message):
        parse_config(text, Path("file"), SCHEMA.require_own, "A")


def test_parameters_are_refused_by_an_environment_that_cannot_take_them():
    text = NESTED.replace("environment_parameters: null", "environment_parameters: {mass: 2}")
    with pytest.raises(ValueError, match=r"environment_parameters.*set_env_parameters"):
        PPO("CartPole-v1", config=write(text)).learn(progress=False)


def test_the_chosen_behavior_is_read_and_the_others_are_ignored(cli):
    config = write(LAYOUTS["sections"] + "Tennis:\n    self_play: {window: 10}\n")
    for name, size in (("3DBall", 64), ("default", 7)):
        assert PPO("CartPole-v1", config=config, behavior=name).settings["batch_size"] == size
    Path("own.yaml").write_text("env_kwargs: {max_steps: 3}")
    for flags, message in [
        (
            ["--config", config],
            "several behaviours: 3DBall, Tennis, default. Choose one with --behavior",
        ),
        (["--config", config, "--behavior=3dbal"], "Did you mean '3DBall'"),
        (["--config=own.yaml", "--behavior=A"], "this is not one"),
        (["--behavior=A"], "Pass that as config"),
    ]:
        code, _, errors = cli("train", "CartPole-v1", *flags)
        assert code == 2, errors
        assert message in errors


WORDS = st.sampled_from(
    [
        *("behaviors", "default", "default_settings", "A", "hyperparameters", "network_settings"),
        *("memory", "reward_signals", "extrinsic", "env_settings", "seed", "trainer", "beta"),
        *("use_recurrent", "memory_size", "self_play", "linear"),
    ]
)
TREES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 3) | st.floats() | WORDS,
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(WORDS | st.integers(0, 1), inner, max_size=3)
    ),
)


@given(st.dictionaries(WORDS, TREES, max_size=3), st.booleans())
def test_any_tree_is_read_or_refused(tree, is_nested):
    text = yaml.safe_dump({"behaviors": {"A": tree}} if is_nested else {"default": {}, **tree})
    try:
        config = parse_config(text, Path("file"), SCHEMA.require_own)
    except InputError as error:
        assert str(error).startswith("file:")  # noqa: PT017
    else:
        assert config.recipe == "ml-agents"


@pytest.mark.parametrize("more", ["", "  args: [null]\n  state: {_config_specified: true}\n"])
def test_behaviours_that_were_saved_as_a_python_object_are_read_as_data(more):
    behaviour = "{Ball: {trainer_type: ppo, max_steps: 5000, hyperparameters: {num_epoch: 7}}}"
    tag = "!!python/object/apply:mlagents.trainers.settings.DefaultTrainerDict"
    Path("tagged.yaml").write_text(f"behaviors: {tag}\n{more}  dictitems: {behaviour}\n")
    Path("plain.yaml").write_text(f"behaviors: {behaviour}\n")
    tagged, plain = (
        PPO("CartPole-v1", config=name, seed=1).settings for name in ("tagged.yaml", "plain.yaml")
    )
    assert tagged == plain
    assert tagged["n_epochs"] == 7
    Path("other.yaml").write_text("behaviors: !!python/object/apply:os.getcwd []")
    with pytest.raises(InputError, match="not valid YAML"):
        PPO("CartPole-v1", config="other.yaml")

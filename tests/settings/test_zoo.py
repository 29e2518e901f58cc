"""RL Zoo's settings files."""

import shlex
import shutil
from collections import OrderedDict
from pathlib import Path

import gymnasium as gym
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from paceline import PPO, TD3, load
from paceline.algorithms.table import schema_of
from paceline.base.errors import InputError
from paceline.settings.config import parse_config, read_config
from paceline.settings.values import Expected
from paceline.settings.zoo.literals import as_dict

FILE = Path(__file__).parents[1] / "samples/written/ppo.yml"


def test_an_entry_goes_over_the_recipe_sb3_and_every_key_is_accounted_for(cli):
    code, _, said = cli("train", "CartPole-v1", "--config", FILE, "--gamma", 0.5, "--out", "run")
    agent = load("run")
    assert (code, agent.steps) == (0, 64)
    expected = {
        "n_envs": 2,
        "learning_rate": 2e-3,
        "lr_schedule": "linear",
        "clip_range": 0.3,
        "clip_schedule": "linear",
        "frame_stack": 2,
        "normalize_obs": True,
        "normalize_reward": False,
        "clip_obs": 5,
        "wrappers": [{"gymnasium.wrappers:ClipReward": {"max_reward": 0.5}}],
        "ortho_init": False,
        "activation": "gelu",
        "net_arch": {"pi": [8], "vf": [4, 4]},
        "gamma": 0.5,
    }
    assert {name: agent.settings[name] for name in expected} == expected
    for key in yaml.safe_load(FILE.read_text())["CartPole-v1"]:
        assert f"  {key}" in said
    assert cli("train", "--config", FILE, "--out", "run", "--resume", "--steps", 96)[0] == 0


def test_the_entry_is_the_ids_or_else_ataris_or_else_the_default():
    def read(env):
        return read_config(FILE, schema_of, env=env)

    assert read("gymnasium:CartPole-v1").steps == read(gym.make("CartPole-v1")).steps == 64
    assert read("CartPole").steps == 64
    assert read("Acrobot-v1").steps == read(lambda: None).steps == 1000
    game = {"frame_stack": 4, "clip_reward": True, "terminal_on_life_loss": False}
    assert read("ALE/Pong-v5").settings == game
    with pytest.raises(InputError, match="name the one to train"):
        read(None)
    with pytest.raises(InputError, match=r"no entry for 'Ant-v5'.* Did you mean 'Ant-v4'"):
        parse_config("Ant-v4: {n_timesteps: 1}", FILE, schema_of, env="Ant-v5")


def test_all_that_is_lacking_is_refused_at_once_with_a_command_that_trains(cli):
    code, _, error = cli("train", "Pendulum-v1", "--config", FILE)
    assert code == 2
    assert all(each in error for each in ("gSDE", "my.Callback", "optimizer_class=RMSpropTFLike"))
    [command] = (line for line in error.splitlines() if line.startswith("  paceline train"))
    assert cli(*shlex.split(command)[1:], "--out=run", "--n-steps=1000", "--n-epochs=1")[0] == 0
    expected = {"gamma": 0.9, "net_arch": [8], "log_std_init": 0}  # That -2 was gSDE's.
    assert expected.items() <= load("run").settings.items()


def test_the_files_name_chooses_the_algorithm_unless_the_flag_does(cli):
    entry = {"n_timesteps": 9, "noise_type": "ornstein-uhlenbeck", "noise_std": 0.5}
    Path("td3.yml").write_text(yaml.safe_dump({"default": entry | {"train_freq": [4, "step"]}}))
    shutil.copy("td3.yml", "my_ddpg2.yml")
    for name, flags in (("TD3", []), ("SAC", ["--algo=sac"])):
        assert cli("train", "Pendulum-v1", "--config=td3.yml", "--out", name, *flags)[0] == 0
        assert type(load(name)).__name__ == name
    assert TD3("Pendulum-v1", config="td3.yml").settings["action_noise"] == "ornstein-uhlenbeck 0.5"
    assert "no algorithm 'ddpg'" in cli("train", "Pendulum-v1", "--config=my_ddpg2.yml")[2]


@pytest.mark.parametrize(
    "text",
    [
        "__import__('pathlib').Path('ran').touch()",
        "dict(net_arch=open('ran', 'w'))",
        "dict(**{'a': 1})",
        "dict(net_arch=[9**9**9])",
        "[" * 1000 + "]" * 1000,
        "-" * 1900 + "1",
        "1" * 5000,
    ],
    ids=range(7),
)
def test_text_is_parsed_and_never_evaluated(text):
    with pytest.raises(Expected):
        as_dict(text)
    assert not Path("ran").exists()


PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-9, 9) | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=6,
)
KEYS = ("policy", "policy_kwargs", "normalize", "env_wrapper", "noise_type", "noise_std", "use_sde")
KEYS += ("train_freq", "learning_rate", "monitor_kwargs", "n_timesteps", "net_arch", "steps", "odd")


@given(st.dictionaries(st.text(max_size=3), PLAIN, max_size=3))
def test_the_text_of_a_dict_reads_back_as_that_dict(value):
    assert as_dict(repr(value)) == value


@given(st.dictionaries(st.sampled_from(KEYS), PLAIN), st.sampled_from(["ppo.yml", "sac.yml"]))
def test_any_entry_is_read_or_refused(entry, name):
    text = yaml.safe_dump({"default": {"n_timesteps": 1, **entry}})
    try:
        outcome = parse_config(text, Path(name), schema_of, env="Ant-v5").notes[0]
    except InputError as error:
        outcome = str(error)
    assert outcome.startswith(name)


def test_zoo_keys_in_our_own_kind_of_file_get_their_whole_translation():
    Path("mine.yaml").write_text(
        "gamma: 0.9\nnormalize: true\nlearning_rate: lin_1e-3\n"
        "policy_kwargs: dict(log_std_init=-2, activation_fn=nn.ReLU, net_arch=dict(pi=[9], vf=[8]))"
    )
    with pytest.raises(InputError) as caught:
        PPO("Pendulum-v1", config="mine.yaml")
    assert [line.partition("->  ")[2] for line in str(caught.value).splitlines()[1:]] == [
        "normalize_obs: true, normalize_reward: true",
        "learning_rate: 1e-3, lr_schedule: linear",
        "log_std_init: -2",
        "activation: relu",
        'net_arch: {"pi": [9], "vf": [8]}',
    ]
    with pytest.raises(
        InputError, match=r"net_arch=\[9\], normalize_obs=True, normalize_reward=True"
    ):
        PPO("Pendulum-v1", normalize=True, policy_kwargs="dict(net_arch=[9])")


def test_the_config_that_a_run_of_rl_zoos_saved_is_read_for_that_runs_algorithm():
    path = Path("logs/sac/Ant-v5_1/Ant-v5/config.yml")
    path.parent.mkdir(parents=True)
    path.write_text(yaml.dump(OrderedDict(gamma=0.9, n_timesteps=1e3, policy="MlpPolicy")))
    config = read_config(path, schema_of, env="Ant-v5")
    assert (config.schema.algorithm, config.steps, config.settings) == ("sac", 1000, {"gamma": 0.9})

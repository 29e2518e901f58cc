"""Who shares a policy, who is held fixed, and what a central critic sees."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from games import Alone, Crowd, Scripted, Signals, Turns, team_bits
from gymnasium import spaces
from toys import Counter, bits, quick, spy_on, state_of, train

from paceline import PPO, SAC
from paceline.algorithms.ppo.fused.learner import FusedLearner
from paceline.base.errors import InputError

AGENTS = ["red_0", "red_1", "blue_0"]
LEARNS_SIGNALS = {"n_steps": 256, "batch_size": 64, "learning_rate": 0.01, "n_epochs": 4}


class Colours(Scripted):
    """`wide` names the agents that have a third action."""

    def __init__(self, wide=()):
        fates = ("act", "act", "end")
        super().__init__([dict.fromkeys(AGENTS, (1, fate)) for fate in fates])
        self.possible_agents = AGENTS
        self.wide = wide

    def action_space(self, agent):
        return spaces.Discrete(3 if agent in self.wide else 2)


def groups_of(team):
    return {name: " ".join(group.agents) for name, group in state_of(team).groups.items()}


@pytest.mark.parametrize(
    ("policies", "wide", "groups"),
    [
        (None, [], {"red": "red_0 red_1", "blue": "blue_0"}),
        (None, ["red_1"], {"red_0": "red_0", "red_1": "red_1", "blue": "blue_0"}),
        ("shared", [], {"shared": "red_0 red_1 blue_0"}),
        ("separate", [], {agent: agent for agent in AGENTS}),
        ({"red_1": "x", "blue_0": "x"}, [], {"red": "red_0", "x": "red_1 blue_0"}),
        ({"x": ["red_1", "blue_0"]}, [], {"red": "red_0", "x": "red_1 blue_0"}),
        ("red=x, blue_0=y", ["blue_0"], {"x": "red_0 red_1", "y": "blue_0"}),
        ("{x: [red, blue]}", [], {"x": "red_0 red_1 blue_0"}),
    ],
)
def test_groups_are_formed_printed_and_stored(policies, wide, groups, capfd):
    team = quick(Colours(wide), policies=policies)
    team.learn(96, out="run")
    assert groups_of(team) == groups_of(PPO.load("run")) == groups
    assert team_bits(PPO.load("run")) == team_bits(team)
    assert len({weights["actor.0.weight"] for weights in team_bits(team).values()}) == len(groups)
    printed = capfd.readouterr().err
    for name, agents in groups.items():
        assert f"Policy {name}: {agents.replace(' ', ', ')}." in printed


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"policies": {"rad_0": "x"}}, "policies names 'rad_0'.*are red_0, red_1, blue_0.*'red_0'"),
        ({"policies": "shared"}, r"red_0 and blue_0 the one policy.*Discrete\(2\).*Discrete\(3\)"),
        ({"policies": {"x": ["red_1", "blue_0"]}}, "red_1 and blue_0 the one policy 'x'"),
        ({"policies": {"x": ["red_1"], "y": ["red_1"]}}, "gives 'red_1' only one policy"),
        ({"policies": "seperate"}, "Did you mean 'separate'"),
        ({"policies": 3}, "auto, shared, separate, or a mapping"),
        ({"fixed": "green=random"}, "'green' is to be held fixed, but the agents are"),
        ({"fixed": "blue"}, "each with random or the path"),
        ({"fixed": "blue=random,red=random"}, "none would learn"),
        ({"fixed": "blue=nowhere"}, "'blue' is to be held fixed cannot be loaded: .*nowhere"),
        ({"critic_keys": "goal"}, "The policy 'red': critic_keys picks from a Dict"),
    ],
)
def test_groups_that_cannot_be_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        quick(Colours(["blue_0"]), **settings)


def test_a_late_agent_with_other_spaces_cannot_join_a_shared_policy():
    with pytest.raises(InputError, match="the one policy 'shared', but their spaces differ"):
        train(quick(Crowd, policies="shared"), 500)


@pytest.mark.parametrize("name", ["policies=shared", "fixed=a=random", "central_critic=true"])
def test_settings_for_many_agents_are_refused_for_one(name):
    setting, value = name.split("=", 1)
    with pytest.raises(InputError, match=f"{setting} is for a PettingZoo environment"):
        quick(**{setting: value})
    with pytest.raises(InputError, match="Only PPO has it"):
        SAC("Pendulum-v1", **{setting: value})


@pytest.mark.parametrize("central_critic", [False, True])
def test_two_policies_with_unequal_spaces_learn_a_language(central_critic):
    team = quick(Signals, central_critic=central_critic, ent_coef=0.15, **LEARNS_SIGNALS)
    rows = train(team, 30_000)
    for goal in range(3):
        word, _ = team.predict(goal, agent="speaker_0")
        assert team.predict(word, agent="listener")[0] == goal
    assert rows[-1]["policy/speaker/success_rate"] > 0.8
    assert rows[-1]["policy/speaker/value_loss"] != rows[-1]["policy/listener/value_loss"]


def test_predict_asks_whose_policy_is_meant():
    team = quick(Colours(), fixed={"red_1": "random"})
    observation = np.zeros(2, np.float32)
    for call in (team.predict, team.value, team.action_probs):
        with pytest.raises(InputError, match=r"2 policies: \['red', 'blue'\].*agent="):
            call(observation)
        with pytest.raises(InputError, match=r"no agent or policy 'blu_0'.*Did you mean 'blue_0'"):
            call(observation, agent="blu_0")
        with pytest.raises(InputError, match="'red_1' was held at random play"):
            call(observation, agent="red_1")
    assert quick(Turns).predict(observation)[0] in (0, 1)
    with pytest.raises(InputError, match="this policy is a single agent's"):
        quick(Counter).predict(observation, agent="red_0")


def test_only_the_critic_sees_the_state(monkeypatch):
    batches = spy_on(monkeypatch, FusedLearner)
    team = quick(Signals, central_critic=True)
    train(team, 64)
    of_speaker, of_listener = batches
    assert np.array_equal(of_speaker.inputs[:, :3], of_speaker.inputs[:, 3:])
    assert np.array_equal(of_listener.inputs[:, 5:], of_speaker.inputs[:, :3])
    weights = state_of(team).states["listener"].policy.weights
    assert (weights["actor.0.weight"].shape, weights["critic.0.weight"].shape) == ((8, 5), (8, 8))
    values = {team.value(0, agent="listener", env_state=state) for state in np.eye(3)}
    assert len(values) == 3
    with pytest.raises(InputError, match=r"Pass env_state=env.state\(\)"):
        team.value(0, agent="listener")


def test_a_saved_opponent_plays_unchanged_and_travels_with_the_run():
    old = quick(Signals, ent_coef=0.15, **LEARNS_SIGNALS, central_critic=True)
    train(old, 30_000, out="old")
    options = {**LEARNS_SIGNALS, "net_arch": [16], "normalize_obs": True, "seed": 2}
    team = quick(Signals, fixed={"speaker": Path("old")}, **options)
    train(team, 3000, out="new")
    shutil.rmtree("old")
    team = PPO(Signals)
    rows = train(team, 8000, out="new", resume=True)
    assert team_bits(team)["speaker"] == team_bits(old)["speaker"]
    assert rows[-1]["policy/speaker/mean_return"] == rows[-1]["mean_return"] > 0.8
    assert "policy/speaker/value_loss" not in rows[-1]
    assert '"speaker' not in Path("new/episodes.jsonl").read_text()
    assert PPO.load("new").evaluate(20).mean_return == 1
    assert PPO.load("new").evaluate(60, fixed="speaker_0=random").mean_return < 0.6
    with pytest.raises(InputError, match="Cannot resume the run: fixed was"):
        train(PPO(Signals, fixed="speaker=random"), 9000, out="new", resume=True)


def test_a_single_agents_policy_can_be_an_opponent_if_it_fits():
    single = quick(Counter)
    single.save("single.safetensors")
    team = quick(Turns, fixed="player_1=single.safetensors")
    train(team, 64)
    assert team_bits(team)["player_1"] == bits(single)
    with pytest.raises(InputError, match="cannot play speaker_0: observation was Box"):
        quick(Signals, fixed="speaker=single.safetensors")


def test_an_opponent_is_the_policy_that_played_that_agent():
    old = quick(Colours(), policies="separate")
    old.save("old.safetensors")
    team = quick(Colours(), fixed="red_1=old.safetensors")
    assert team_bits(team)["red_1"] == team_bits(old)["red_1"]
    with pytest.raises(InputError, match="several policies that could play red_0, red_1"):
        quick(Colours(), fixed="red=old.safetensors")


def test_the_sides_can_take_turns_at_learning_from_one_file():
    first = quick(Signals)
    train(first, 64)
    first.save("latest.safetensors")
    second = PPO.load("latest.safetensors", Signals, fixed="speaker=latest.safetensors")
    train(second, 64)
    second.save("latest.safetensors")
    third = PPO.load("latest.safetensors", Signals, fixed="listener=latest.safetensors")
    assert team_bits(third) == team_bits(second)
    train(third, 64)
    assert team_bits(third)["listener"] == team_bits(second)["listener"]
    assert team_bits(third)["speaker"] != team_bits(first)["speaker"]


def test_an_opponent_that_is_named_again_is_read_again():
    quick(Signals, seed=5, net_arch=[4]).save("opponent.safetensors")
    fixed = {"speaker": "opponent.safetensors"}
    quick(Signals, fixed=fixed).save("team.safetensors")
    newer = quick(Signals, ent_coef=0.15, **LEARNS_SIGNALS)
    train(newer, 30_000)
    newer.save("opponent.safetensors")
    assert (
        team_bits(PPO.load("team.safetensors", Signals))["speaker"] != team_bits(newer)["speaker"]
    )
    loaded = PPO.load("team.safetensors", Signals, fixed=fixed)
    assert team_bits(loaded)["speaker"] == team_bits(newer)["speaker"]
    both = dict.fromkeys(["speaker", "listener"], "opponent.safetensors")
    assert PPO.load("team.safetensors").evaluate(20, fixed=both).mean_return == 1
    with pytest.warns(UserWarning, match="speaker_0 was held at a policy with another network"):
        PPO.load("team.safetensors", Signals, fixed=None)
    with pytest.raises(InputError, match=r"fixed is for training.*evaluate\(fixed="):
        PPO.load("team.safetensors", fixed=fixed)


def test_a_loaded_team_can_train_against_another_opponent():
    first = quick(Turns, fixed="player_1=random")
    train(first, 64, out="run")
    against_itself = PPO.load("run", Turns, fixed="player_1=run")
    assert team_bits(against_itself)["player_1"] == team_bits(first)["player"]
    self_play = PPO.load("run", Turns, fixed=None)
    assert groups_of(self_play) == {"player": "player_0 player_1"}
    assert team_bits(self_play)["player"] == team_bits(first)["player"]
    assert train(self_play, 64)[-1]["steps"] == 128


@pytest.mark.parametrize(
    ("trained_on", "env", "message"),
    [
        (Colours(), Colours(["red_1"]), r"for red_1, action was Discrete\(2\) and is now"),
        (Colours(), Turns(), "there is no policy for player_0"),
        (Alone(Counter), Counter(), "it has one agent, and the policies were trained on many"),
        (Counter(), Alone(Counter), "it has many agents, and the policy is a single agent's"),
    ],
)
def test_an_environment_that_does_not_fit_is_refused(trained_on, env, message):
    quick(trained_on).save("team.safetensors")
    with pytest.raises(InputError, match=f"does not fit the policy: {message}"):
        PPO.load("team.safetensors", env)
    with pytest.raises(InputError, match=f"does not fit the policy: {message}"):
        PPO.load("team.safetensors").evaluate(env=env)

"""SAC on a Unity game, whose agents all feed one replay buffer."""

from pathlib import Path

import numpy as np
import pytest
from toys import rows_in, train
from unity_player import build

import paceline
from paceline import DQN, PPO, SAC
from paceline.base.errors import InputError

pytestmark = [pytest.mark.extras, pytest.mark.slow]
BALL = """
behaviors:
  3DBall:
    trainer_type: sac
    hyperparameters:
      batch_size: 64
      buffer_init_steps: 500
      steps_per_update: 2
      init_entcoef: 0.05
      learning_rate: 2e-3
      tau: 0.03
      save_replay_buffer: true
    network_settings: {normalize: true, hidden_units: 32}
    reward_signals: {extrinsic: {gamma: 0.95}}
    max_steps: 24000
"""


def write(text=BALL):
    Path("sac.yaml").write_text(text)
    return "sac.yaml"


def unity(*arguments):
    return f"unity:{build('.', *arguments)}"


def test_the_files_trainer_type_trains_sac_which_learns_and_resumes(cli):
    game = unity("balance", "--max-decisions", 50)
    code, _, errors = cli("train", game, "--config", write(), "--out=run", "--seed=1")
    assert code == 0, errors
    assert "Making 0.5 updates per step, with minibatches of 64, after the first 500" in errors
    last = rows_in("run")[-1]
    assert last["n_updates"] == last["steps"] // 2 - 250
    assert last["stats/Ball/Gravity"] == pytest.approx(9.81)
    agent = paceline.load("run")
    assert isinstance(agent, SAC)
    assert agent.evaluate(24).mean_length > 45

    code, _, errors = cli("train", "--out=run", "--resume", "--steps=25k")
    assert code == 0, errors
    assert "starts empty" not in errors
    assert rows_in("run")[-1]["n_updates"] == rows_in("run")[-1]["steps"] // 2 - 250


@pytest.mark.parametrize(
    "settings", [{"train_freq": 1}, {"n_envs": 2, "workers": 2, "overlap": True}]
)
def test_each_transition_is_one_agents_own_and_is_linked_to_its_next(settings):
    game = unity("balance", "--max-decisions", 18)
    with SAC(game, config=write(), seed=1, **settings) as agent:
        train(agent, 2500)
    buffer = agent._session._replay
    layout, records = buffer.layout, buffer.records[: buffer.size]
    assert buffer.size == agent.steps
    observations, following = records[:, :8], records[:, 8:16]
    actions, bootstraps = records[:, 16:18], records[:, layout.bootstraps] == 1
    # An action turns the platform for five ticks, unless the platform meets its limit.
    tilts = (observations[:, :2] + 0.175 * actions).clip(-0.5, 0.5)
    is_whole = buffer.successors[: buffer.size] > 0
    np.testing.assert_allclose(following[is_whole, :2], tilts[is_whole], atol=1e-5)
    np.testing.assert_allclose(records[:, layout.reward], np.where(bootstraps, 0.1, -0.9), 1e-6)
    linked = np.flatnonzero(is_whole)
    np.testing.assert_array_equal(
        observations[linked + buffer.successors[linked]], following[linked]
    )
    n_episodes = agent._session.state.episodes.count
    assert 0 <= (~is_whole).sum() - n_episodes <= 24
    assert 0 < (~bootstraps).sum() < n_episodes  # The others met the time limit.
    assert actions[:400].std() == pytest.approx(3**-0.5, abs=0.05)
    links = buffer.successors.copy()
    buffer.link()
    np.testing.assert_array_equal(buffer.successors, links)


@pytest.mark.parametrize(
    ("game", "settings", "message"),
    [
        (["couriers"], {}, "'Courier' has discrete actions"),
        (["couriers", "--scouts-from", 0], {}, "but SAC trains a single one"),
        (["balance"], {"normalize_reward": True}, "cannot use normalize_reward"),
        (["balance", "--rename", "Other"], {"config": "sac.yaml"}, "no settings for .*'Other'"),
    ],
)
def test_what_sac_cannot_train_is_refused(game, settings, message):
    write()
    with pytest.raises(InputError, match=message):
        SAC(unity(*game), **settings)


def test_a_second_behaviour_stops_the_run_with_a_checkpoint():
    agent = SAC(unity("balance", "--scouts-from", 1000), config=write())
    with pytest.raises(InputError, match="A second behaviour has appeared, 'Scout 2'"):
        train(agent, None, out="run")
    assert paceline.load("run").steps >= 2000


def test_other_algorithms_say_which_to_use(cli):
    with SAC(unity("balance")) as agent:
        agent.save("policy.safetensors")
    assert "scaled for a Unity game" in cli("convert", "policy.safetensors", "model.zip")[2]
    assert "--env-kwargs no_graphics=true" in cli("train", "unity:editor", "--no-graphics")[2]
    with pytest.raises(InputError, match=r"algorithm 'sac'.*Use SAC\(config"):
        PPO(unity("balance"), config=write())
    with pytest.raises(InputError, match="DQN cannot train"):
        DQN(unity("couriers"))

"""Atari games by name."""

from pathlib import Path

import ale_py
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from toys import spy_on, state_of, train

from paceline import PPO, make, rollout
from paceline.envs.adapters.atari import AtariGames
from paceline.ppo.torch.learner import TorchLearner

gym.register_envs(ale_py)
SMALL = {
    "encoder": [[2, 8, 8]],
    "features_dim": 4,
    "n_epochs": 1,
    "n_envs": 2,
    "threads": 1,
    "seed": 1,
}


@pytest.fixture
def played(monkeypatch):
    """The emulator's own (reward, game over, lives) for each step of the first game in a vector."""
    steps, step = [], AtariGames.step

    def spy(self, actions):
        result = _, rewards, terminated, _, info = step(self, actions)
        steps.append((int(rewards[0]), bool(terminated[0]), int(info["lives"][0])))
        return result

    monkeypatch.setattr(AtariGames, "step", spy)
    return steps


@pytest.mark.parametrize("ends_return", [True, False])
def test_breakout_reaches_its_later_lives_and_each_lost_one_ends_the_return(
    monkeypatch, played, ends_return
):
    batches = spy_on(monkeypatch, TorchLearner)
    options = {**SMALL, "n_envs": 1, "n_steps": 512, "gamma": 1, "gae_lambda": 1}
    (row,) = train(PPO("ALE/Breakout-v5", terminal_on_life_loss=ends_return, **options), 512)
    rewards, game_over, lives = map(np.array, zip(*played, strict=True))
    length = game_over.argmax() + 1
    assert list(dict.fromkeys(lives[: length - 1])) == [5, 4, 3, 2, 1]
    assert row["episodes"] == game_over.sum() > 0
    assert rewards[:length].sum() > 0
    ends = game_over | ((np.diff(lives, prepend=5) < 0) & ends_return)
    for life in np.split(np.arange(length), ends[: length - 1].nonzero()[0] + 1):
        to_come = rewards[life].clip(-1, 1)[::-1].cumsum()[::-1]
        np.testing.assert_allclose(batches[0].returns[life], to_come, atol=1e-5)


def test_a_memory_outlasts_a_lost_life_but_not_the_game(monkeypatch, played):
    batches = spy_on(monkeypatch, TorchLearner)
    train(PPO("ALE/Breakout-v5", lstm_hidden_size=2, **{**SMALL, "n_envs": 1, "n_steps": 400}), 400)
    game_over = np.array([over for _, over, _ in played[:-1]])
    assert game_over.any()
    assert (batches[0].memories[1:].any(axis=1) == ~game_over).all()
    assert (np.diff(batches[0].episodes) == game_over).all()


def test_scores_are_whole_unclipped_games(monkeypatch, played):
    batches = spy_on(monkeypatch, TorchLearner)
    agent = PPO("ALE/MsPacman-v5", **{**SMALL, "n_envs": 1, "n_steps": 1024, "gamma": 0})
    train(agent, 1024)
    assert set(batches[0].returns.round(4)) == {0, 1}
    trained, played[:] = played[:], []
    evaluation = agent.evaluate(1, stochastic=True)
    for steps, reported in ((trained, state_of(agent).episodes), (played, evaluation)):
        rewards, game_over, lives = map(np.array, zip(*steps, strict=True))
        length = game_over.argmax() + 1
        assert reported.returns[0] == rewards[:length].sum() > 50
        assert lives[length - 2] == 1


@pytest.mark.parametrize("name", ["ALE/Pong-v5", "ale_py:ALE/Pong-v5", "PongNoFrameskip-v4"])
def test_each_name_takes_the_atari_recipe(name):
    agent = PPO(name)
    expected = {
        "n_envs": 8,
        "n_steps": 128,
        "batch_size": 256,
        "n_epochs": 4,
        "learning_rate": 2.5e-4,
        "clip_range": 0.1,
        "ent_coef": 0.01,
        "vf_coef": 0.25,
        "lr_schedule": "linear",
        "frame_skip": 4,
        "frame_stack": 4,
        "noop_max": 30,
        "sticky_actions": 0,
        "clip_reward": True,
    }
    assert {name: agent.settings[name] for name in expected} == expected
    weights = state_of(agent).policy.weights
    assert weights["encoders.0.images.0.linear.weight"].shape == (512, 3136)
    assert (weights["actor.0.weight"].shape, weights["critic.0.weight"].shape) == (
        (6, 512),
        (1, 512),
    )


def test_the_protocol_is_printed_recorded_and_kept_on_resuming(cli):
    small = ("--n-envs=2", "--n-steps=8", "--batch-size=8", "--out=run")
    flags = (
        "--sticky-actions=0.25",
        "--no-fire-on-reset",
        "--noop-max=3",
        "--max-episode-steps=99",
    )
    code, _, errors = cli("train", "ALE/Pong-v5", "--steps=16", *small, *flags)
    assert code == 0, errors
    assert (
        "sticky_actions=0.25, terminal_on_life_loss=true, noop_max=3, fire_on_reset=false" in errors
    )
    assert "sticky_actions: 0.25\n" in Path("run/config.yaml").read_text()
    resume = ("train", "PongNoFrameskip-v4", "--out=run", "--resume", "--steps=32")
    assert "sticky_actions was 0.25 and is now 0.0" in cli(*resume, "--sticky-actions=0")[2]
    assert "noop_max=3" in cli(*resume)[2]
    assert "mean length 25," in cli("eval", "run", "--episodes=1")[1]
    own = make("ALE/Pong-v5", max_episode_steps=40)
    assert PPO.load("run").evaluate(1, env=own).mean_length == 10


def frames(seed=0, action=None, **options):
    moves = iter([3, 2, 2, 3] * 10)
    env = make("ALE/Breakout-v5", **options)
    return rollout(
        env, lambda _: next(moves) if action is None else action, 40, seed=seed
    ).observations


def test_each_rule_reaches_the_emulator():
    assert (frames() == frames()).all()
    assert (frames(1) != frames(2)).any()
    assert (frames(1, noop_max=0) == frames(2, noop_max=0)).all()
    assert (frames(sticky_actions=0.5) != frames()).any()
    for fires in (True, False):  # Until FIRE is pressed, there is no ball.
        still = frames(action=0, fire_on_reset=fires)
        assert (still[10] != still[20]).any() == fires
    assert frames(frame_stack=2, grayscale=False, img_height=40).shape == (40, 2, 40, 84, 3)


def test_make_gives_one_game_with_its_true_last_frame():
    env = make("ALE/Pong-v5", max_episode_steps=40)
    check_env(env, skip_render_check=True)
    data = rollout(env, steps=20, seed=0)
    assert data.truncated.nonzero()[0].tolist() == [9, 19]
    assert (data.next_observations[9, :3] == data.observations[9, 1:]).all()
    assert not data.observations[10, :3].any()  # A new game's stack is empty but for one frame.


def test_workers_play_the_same_games(monkeypatch):
    batches = spy_on(monkeypatch, TorchLearner)
    for workers in (0, 2):
        options = {**SMALL, "n_envs": 3, "n_steps": 60, "batch_size": 60}
        with PPO("ALE/Breakout-v5", workers=workers, **options) as agent:
            train(agent, 180)
    assert (batches[0].pixels == batches[1].pixels).all()
    np.testing.assert_allclose(batches[0].returns, batches[1].returns, atol=1e-5)


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("ALE/Brekout-v5", {}, "no Atari game 'Brekout'. Did you mean 'ALE/Breakout-v5'"),
        ("ALE/Pong-v5", {"env_kwargs": {"episodic_life": True}}, "setting terminal_on_life_loss"),
        ("ALE/Pong-v5", {"env_kwargs": {"greyscale": False}}, "Did you mean 'grayscale'"),
        ("ALE/Pong-v5", {"env_kwargs": {"img_width": 16}}, "img_width.*20"),
        ("ALE/Pong-v5", {"n_steps": 10**7}, "rollout of n_steps=10,000,000"),
        ("ALE/Pong-v5", {"n_envs": 65_536, "frame_stack": 1024}, "65,536 Atari games"),
        ("CartPole-v1", {"sticky_actions": 0.25}, "setting of Atari games"),
    ],
)
def test_bad_input(env, settings, message):
    with pytest.raises(ValueError, match=message):
        PPO(env, **settings)


def test_a_policy_of_a_game_that_was_made_plays_it_by_name():
    PPO(make("ALE/Pong-v5"), features_dim=4).save("policy.safetensors")
    scores = PPO.load("policy.safetensors").evaluate(1, env="ALE/Pong-v5", max_episode_steps=80)
    assert scores.mean_length <= 20

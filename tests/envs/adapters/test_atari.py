"""Atari games, made by name."""

import itertools
from pathlib import Path

import ale_py
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from toys import state_of, train

from paceline import PPO, make, rollout
from paceline.envs.adapters.atari import AtariGames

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
    """A list that gains the emulator's (reward, game over, lives) at each step of game 0."""
    steps = []
    step = AtariGames.step

    def spy(self, actions):
        result = step(self, actions)
        _, rewards, terminated, _, info = result
        steps.append((int(rewards[0]), bool(terminated[0]), int(info["lives"][0])))
        return result

    monkeypatch.setattr(AtariGames, "step", spy)
    return steps


@pytest.mark.slow
@pytest.mark.parametrize("ends_return", [True, False])
def test_breakout_reaches_its_later_lives_and_each_lost_one_ends_the_return(
    torch_batches, played, ends_return
):
    options = {**SMALL, "n_envs": 1, "n_steps": 512, "gamma": 1, "gae_lambda": 1}
    (row,) = train(PPO("ALE/Breakout-v5", terminal_on_life_loss=ends_return, **options), 512)
    rewards, game_over, lives = map(np.array, zip(*played, strict=True))
    length = game_over.argmax() + 1
    assert list(dict.fromkeys(lives[: length - 1])) == [5, 4, 3, 2, 1]
    assert row["episodes"] == game_over.sum() > 0
    assert rewards[:length].sum() > 0
    ends = game_over | ((np.diff(lives, prepend=5) < 0) & ends_return)
    for life in np.split(np.arange(length), ends[: length - 1].nonzero()[0] + 1):
        rewards_to_go = rewards[life].clip(-1, 1)[::-1].cumsum()[::-1]
        np.testing.assert_allclose(torch_batches[0].returns[life], rewards_to_go, atol=1e-5)


@pytest.mark.slow
def test_a_hidden_state_outlasts_a_lost_life_but_not_the_game(torch_batches, played):
    train(PPO("ALE/Breakout-v5", lstm_hidden_size=2, **{**SMALL, "n_envs": 1, "n_steps": 400}), 400)
    game_over = np.array([over for _, over, _ in played[:-1]])
    assert game_over.any()
    assert (torch_batches[0].hidden_states[1:].any(axis=1) == ~game_over).all()
    assert (np.diff(torch_batches[0].episodes) == game_over).all()


@pytest.mark.slow
def test_scores_are_whole_unclipped_games(torch_batches, played):
    options = {**SMALL, "n_envs": 1, "n_steps": 512, "frame_skip": 8, "gamma": 0}
    agent = PPO("ALE/MsPacman-v5", **options)
    train(agent, 512)
    assert set(torch_batches[0].returns.round(4)) == {0, 1}
    trained = played.copy()
    played.clear()
    evaluation = agent.evaluate(1, stochastic=True)
    for steps, reported in ((trained, state_of(agent).episodes), (played, evaluation)):
        rewards, game_over, lives = map(np.array, zip(*steps, strict=True))
        length = game_over.argmax() + 1
        assert reported.returns[0] == rewards[:length].sum() > 50
        assert lives[length - 2] == 1


RECIPE = {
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


@pytest.mark.slow
def test_a_game_takes_the_atari_recipe_and_its_network():
    agent = PPO("ALE/Pong-v5", seed=1)
    assert {key: agent.settings[key] for key in RECIPE} == RECIPE
    weights = state_of(agent).policy.weights
    assert weights["encoders.0.images.0.linear.weight"].shape == (512, 3136)
    assert weights["actor.0.weight"].shape == (6, 512)
    assert weights["critic.0.weight"].shape == (1, 512)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ale_py:ALE/Pong-v5", "PongNoFrameskip-v4"])
def test_the_other_names_of_a_game_take_the_recipe_too(name):
    agent = PPO(name, n_envs=2, features_dim=4, seed=1)
    assert {key: agent.settings[key] for key in RECIPE} == {**RECIPE, "n_envs": 2}
    weights = state_of(agent).policy.weights
    assert weights["encoders.0.images.0.linear.weight"].shape == (4, 3136)
    assert weights["actor.0.weight"].shape == (6, 4)


@pytest.mark.slow
def test_the_protocol_is_printed_recorded_and_kept_on_resuming(cli):
    small = (
        "--n-envs=2",
        "--n-steps=8",
        "--batch-size=8",
        "--features-dim=4",
        "--seed=1",
        "--out=run",
    )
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
    short_game = make("ALE/Pong-v5", max_episode_steps=40)
    assert PPO.load("run").evaluate(1, env=short_game).mean_length == 10


def breakout(**settings):
    return make("ALE/Breakout-v5", **settings)


def frames(env, seed=1, actions=(3, 2, 2, 3)):
    """Return the observations of 40 steps, in which the paddle moves left and right by default."""
    cycle = itertools.cycle(actions)
    return rollout(env, lambda _: next(cycle), 40, seed=seed).observations


@pytest.mark.slow
def test_each_setting_reaches_the_emulator():
    default = breakout()
    usual = frames(default)
    assert (usual == frames(breakout())).all()
    assert (usual != frames(default, seed=2)).any()
    without_noops = breakout(noop_max=0)
    assert (frames(without_noops) == frames(without_noops, seed=2)).all()
    assert (frames(breakout(sticky_actions=0.5)) != usual).any()
    # With the paddle still, only the ball moves, and there is none until FIRE is pressed.
    with_ball = frames(default, actions=[0])
    assert (with_ball[10] != with_ball[20]).any()
    without_ball = frames(breakout(fire_on_reset=False), actions=[0])
    assert (without_ball[10] == without_ball[20]).all()
    in_colour = breakout(frame_stack=2, grayscale=False, img_height=40)
    assert frames(in_colour).shape == (40, 2, 40, 84, 3)


@pytest.mark.slow
def test_make_gives_one_game_with_its_true_last_frame():
    env = make("ALE/Pong-v5", max_episode_steps=40)
    env.action_space.seed(0)
    check_env(env, skip_render_check=True)
    data = rollout(env, steps=20, seed=0)
    assert data.truncated.nonzero()[0].tolist() == [9, 19]
    assert (data.next_observations[9, :3] == data.observations[9, 1:]).all()
    assert not data.observations[10, :3].any()  # A new game's stack is empty but for one frame.


@pytest.mark.slow
def test_workers_play_the_same_games(torch_batches):
    for workers in (0, 2):
        options = {**SMALL, "n_envs": 3, "n_steps": 60, "batch_size": 60}
        with PPO("ALE/Breakout-v5", workers=workers, **options) as agent:
            train(agent, 180)
    assert (torch_batches[0].pixels == torch_batches[1].pixels).all()
    np.testing.assert_allclose(torch_batches[0].returns, torch_batches[1].returns, atol=1e-5)


def test_a_game_observes_a_stack_of_grey_frames_and_reports_its_lives():
    with make("ALE/Breakout-v5") as env:
        observation, info = env.reset(seed=0)
    assert (observation.shape, observation.dtype) == ((4, 84, 84), np.uint8)
    assert info == {"lives": 5}


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("ALE/Brekout-v5", {}, "no Atari game 'Brekout'. Did you mean 'ALE/Breakout-v5'"),
        ("ALE/Pong-v5", {"env_kwargs": {"episodic_life": True}}, "setting terminal_on_life_loss"),
        ("ALE/Pong-v5", {"env_kwargs": {"greyscale": False}}, "Did you mean 'grayscale'"),
        ("ALE/Pong-v5", {"env_kwargs": {"img_width": 16}}, "img_width.*20"),
        ("ALE/Pong-v5", {"n_envs": 1, "n_steps": 10**8}, "rollout of n_steps=100,000,000"),
        ("ALE/Pong-v5", {"n_envs": 65_536, "frame_stack": 1024}, "65,536 Atari games"),
        ("CartPole-v1", {"sticky_actions": 0.25}, "setting of Atari games"),
    ],
)
def test_bad_input(env, settings, message):
    with pytest.raises(ValueError, match=message):
        PPO(env, **settings)


@pytest.mark.slow
def test_a_policy_from_an_instance_of_a_game_can_play_the_game_by_name():
    PPO(make("ALE/Pong-v5"), features_dim=4, seed=1).save("policy.safetensors")
    scores = PPO.load("policy.safetensors").evaluate(1, env="ALE/Pong-v5", max_episode_steps=80)
    assert scores.mean_length <= 20

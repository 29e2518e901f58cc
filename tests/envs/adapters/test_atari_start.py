"""How Atari games and lives start, against SB3's wrappers."""

import re
from pathlib import Path

import ale_py
import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common import atari_wrappers
from toys import train

from paceline import PPO, load, make
from paceline.bench import bench
from paceline.envs.adapters.atari import AtariGames, protocol_of
from paceline.report import report
from paceline.settings.common import Settings

gym.register_envs(ale_py)
TINY = {"encoder": [[2, 8, 8]], "features_dim": 4, "n_envs": 1, "n_steps": 8, "batch_size": 8}


def games(name="ALE/Breakout-v5", n_envs=1, **settings):
    protocol = protocol_of(name, Settings(frame_skip=4, frame_stack=4, **settings))
    return AtariGames(name, n_envs, protocol, {}, threads=1)


@pytest.mark.slow
@pytest.mark.parametrize(("protocol", "waits"), [("sb3", {1, 2, 3}), ("ale", {0, 1, 2})])
def test_the_range_of_waits_holds_for_first_and_later_games(protocol, waits):
    settings = {"noop_max": 3, "fire_on_reset": False, "max_episode_steps": 4}
    env = games(n_envs=4, atari_protocol=protocol, **settings)
    seen = set(env.reset(seed=[1, 2, 3, 4])[1]["episode_frame_number"])
    for _ in range(8):
        *_, truncated, info = env.step(np.zeros(4, int))
        assert truncated.all()
        seen |= set(info["episode_frame_number"])
    assert seen == waits


def our_lives(env, seed):
    """Play NOOP. Return the wait, and the frames at which each of the first four lives is lost."""
    wait = int(env.reset(seed=[seed])[1]["episode_frame_number"][0])
    frames = []
    for _ in range(300):
        info = env.step(np.zeros(1, int))[4]
        if env.lost_life[0]:
            frames.append(int(info["episode_frame_number"][0]))
    return wait, frames[:4]


def sb3_lives(wait):
    """These are the wrappers of SB3's `AtariWrapper` that change the game, in its order."""
    env = atari_wrappers.NoopResetEnv(gym.make("BreakoutNoFrameskip-v4"))
    env.override_num_noops = wait
    env = atari_wrappers.MaxAndSkipEnv(env)
    env = atari_wrappers.FireResetEnv(atari_wrappers.EpisodicLifeEnv(env))
    frames = []
    for _ in range(4):
        env.reset()
        while not env.step(0)[2]:
            pass
        frames.append(env.unwrapped.ale.getEpisodeFrameNumber())
    return frames


@pytest.mark.slow
def test_an_idle_player_loses_each_life_in_the_same_frame_as_under_sb3s_wrappers():
    env = games()
    for seed in range(4):
        wait, frames = our_lives(env, seed)
        assert frames == sb3_lives(wait)


@pytest.mark.slow
@pytest.mark.parametrize("continuous", [False, True])
def test_breakouts_first_serve_varies(continuous):
    env = make("ALE/Breakout-v5", continuous=continuous)
    noop = np.zeros(3, np.float32) if continuous else 0
    serves = set()
    for seed in range(6):
        env.reset(seed=seed)
        for _ in range(5):
            observation = env.step(noop)[0]
        serves.add(observation[-1, 40:70].tobytes())  # Only the ball is in these rows.
    assert len(serves) > 1


def without_the_protocol(text):
    return re.sub(r"atari_protocol: \w+\n", "", text)


@pytest.mark.slow
def test_a_policy_that_names_no_protocol_has_the_old_one(monkeypatch):
    from paceline.training.storage import files as storage

    agent = PPO("ALE/Pong-v5", **TINY)
    agent.save("named.safetensors")
    write = storage.run_config_text
    monkeypatch.setattr(storage, "run_config_text", lambda *a: without_the_protocol(write(*a)))
    agent.save("unnamed.safetensors")
    assert load("named.safetensors").settings["atari_protocol"] == "sb3"
    assert load("unnamed.safetensors").settings["atari_protocol"] == "ale"


@pytest.mark.slow
def test_a_run_and_a_suite_that_name_no_protocol_go_on_with_the_old_one():
    Path("suite.yaml").write_text(f"envs: [ALE/Pong-v5]\nsteps: 8\nsettings: {TINY}")
    bench("suite.yaml", seeds=1, out="out", progress=False, atari_protocol="ale")
    for path in Path("out").rglob("*.yaml"):
        text = path.read_text().replace("overrides:\n  atari_protocol: ale", "overrides: {}")
        path.write_text(without_the_protocol(text))
    assert [run["state"] for run in report("out").to_dict()["runs"]] == ["finished"]
    assert not bench("suite.yaml", seeds=2, out="out", progress=False).failed
    first, second = sorted(Path("out").glob("*/seed-*"))
    assert load(second).settings["atari_protocol"] == "ale"
    agent = PPO("ALE/Pong-v5", **TINY)
    train(agent, 16, out=first, resume=True)
    assert agent.settings["atari_protocol"] == "ale"

"""Programs that train and use an agent, as users of the release wrote them."""

import math
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image
from release.simulators import Board, Corridor, Crashing, Lottery
from release.support import TINY, assert_holds, assert_shape, read_interface, read_rows

from paceline import PPO

SHAPES = read_interface("json")


def metrics_of(agent, steps, **options):
    rows = []
    agent.learn(steps, callback=lambda _, row: rows.append(dict(row)), progress=False, **options)
    return rows


def test_the_result_of_learn_covers_the_whole_training(capfd):
    with PPO(env=Corridor, env_kwargs={"pay": 2.0}, **TINY) as agent:
        agent.learn(16, progress=False)
        capfd.readouterr()
        result = agent.learn(steps="0.032k", progress=False)
    assert capfd.readouterr() == ("", "")
    assert list(Path().iterdir()) == []
    assert (result.steps, result.mean_return, agent.steps) == (48, 8.0, 48)
    assert result._repr_html_()  # Notebooks call this.

    account = result.profile
    assert (account.steps, account.phases["env_step"].count) == (48, 48)
    assert account.wall_s == pytest.approx(sum(each.total_s for each in account.phases.values()))
    assert account.steps_per_s > 0
    assert (account.spans["physics"].count, account.spans["minibatch"].count) == (48, 6)
    assert (len(account.minibatches.means_s), account.minibatches.stride) == (6, 1)
    assert [each.id for each in account.findings] == [
        each["id"] for each in account.to_dict()["findings"]
    ]
    assert_shape(account.to_dict(), SHAPES["account"])
    assert "env_step" in str(account)


def test_the_metrics_that_a_callback_gets():
    settings = {"clip_range_vf": 0.5, "log_info": ["drag"], "eval_every": 32, "eval_episodes": 2}
    first, second = metrics_of(PPO(Corridor, **TINY, **settings), 32)
    assert_shape(first, SHAPES["metrics"])
    assert "eval_mean_return" not in first
    expected = {
        "steps": 32,
        "iteration": 2,
        "episodes": 8,
        "mean_return": 4.0,
        "mean_length": 4.0,
        "learning_rate": 3e-4,
        "clip_range": 0.2,
        "clip_range_vf": 0.5,
        "ent_coef": 0.0,
        "success_rate": 1.0,
        "info/drag": 0.5,
        "eval_mean_return": 4.0,
        "eval_std_return": 0.0,
        "eval_mean_length": 4.0,
        "eval_success_rate": 1.0,
    }
    assert_holds(second, expected)
    assert second["entropy"] == pytest.approx(math.log(2), abs=0.01)

    (row,) = metrics_of(PPO("Pendulum-v1", **TINY), 16)
    assert row["mean_return"] is None
    assert row["std"] == pytest.approx(1, abs=0.01)


def test_callbacks_add_metrics_and_stop_training():
    def add(agent, metrics):
        metrics["half"] = agent.steps / 2

    def stop(agent, metrics):
        return metrics["iteration"] < 2

    result = PPO(Corridor, **TINY).learn(1000, callback=[add, stop], out="run", progress=False)
    assert result.steps == 32
    assert [row["half"] for row in read_rows("run/metrics.jsonl")] == [8, 16]


def test_a_schedule_is_a_function_of_the_remaining_progress():
    agent = PPO(Corridor, **TINY, learning_rate=lambda remaining: 0.01 * remaining)
    rates = [row["learning_rate"] for row in metrics_of(agent, 64)]
    assert rates == pytest.approx([0.0075, 0.005, 0.0025, 0])


def test_the_files_of_a_run_folder():
    agent = PPO(Corridor, **TINY, eval_every=16, eval_env=Lottery, save_every=16)
    agent.learn(16, out=Path("run"), resume=True, progress=False)
    files = {path.relative_to("run").as_posix() for path in Path("run").rglob("*")}
    assert files >= {
        "config.yaml",
        "metrics.jsonl",
        "episodes.jsonl",
        "profile.json",
        "status.json",
        "policy.safetensors",
        "checkpoint.safetensors",
        "best.safetensors",
        "policies/policy-16.safetensors",
    }
    episode = {"steps": 4, "env": 0, "return": 4.0, "length": 4, "is_success": True}
    assert_holds(read_rows("run/episodes.jsonl")[0], episode)
    assert read_rows("run/status.json")[0]["state"] == "finished"


def test_predict_value_and_action_probs():
    agent = PPO(Board, **TINY)
    mask = [0, 1, 0, 0]
    assert agent.predict(2, None, None, True, mask) == (1, None)
    options = {"state": None, "episode_start": True}
    assert agent.predict(observation=2, deterministic=False, action_masks=mask, **options)[0] == 1
    assert agent.action_probs(2, None, None, mask).tolist() == mask
    assert agent.action_probs(observation=2, action_masks=mask, **options).tolist() == mask
    assert agent.value(2, None, None) == agent.value(observation=2, **options)

    batch = np.zeros(200, int)
    assert agent.value(batch).shape == (200,)
    assert agent.action_probs(batch).shape == (200, 4)
    assert len(set(agent.predict(batch)[0])) == 1
    assert set(agent.predict(batch, deterministic=False)[0]) == {0, 1, 2, 3}


def test_evaluate():
    agent = PPO(Corridor, **TINY)
    result = agent.evaluate()
    assert (result.episodes, result.mean_return, result.std_return) == (10, 4.0, 0.0)
    assert (list(result.returns), result.mean_length, result.success_rate) == ([4.0] * 10, 4, 1)
    assert agent.evaluate(1, env_kwargs={"length": 7}).mean_length == 7
    assert agent.evaluate(episodes=1, max_episode_steps=2).success_rate == 0

    def returns(**options):
        return agent.evaluate(5, env=Lottery, **options).returns

    assert returns() == returns(seed=0, stochastic=False)
    assert returns() != returns(seed=1)
    assert returns() != returns(stochastic=True)

    agent.evaluate(1, video="episode.gif")
    with Image.open("episode.gif") as video:
        assert video.n_frames > 1


def test_save_load_and_train_on():
    agent = PPO("Pendulum-v1", **TINY)
    agent.learn(32, progress=False)
    agent.save(path="policy.safetensors")
    loaded = PPO.load(path=Path("policy.safetensors"))
    assert (loaded.steps, loaded.settings) == (32, agent.settings)
    assert loaded.predict([1, 0, 0.5])[0] == agent.predict([1, 0, 0.5])[0]

    tuned = PPO.load("policy.safetensors", "Pendulum-v1", learning_rate=1e-4)
    (row,) = metrics_of(tuned, 16)
    assert (row["steps"], row["learning_rate"]) == (48, 1e-4)


def test_the_same_seed_gives_the_same_policy():
    def value(seed):
        agent = PPO("CartPole-v1", **{**TINY, "seed": seed})
        agent.learn(32, progress=False)
        return agent.value([0.0, 0.1, 0.0, -0.1])

    assert value(1) == value(1) != value(2)


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_env_method_and_close(workers):
    agent = PPO(Corridor, **TINY, n_envs=2, workers=workers)
    assert agent.env_method("describe", "env ", suffix="!") == ["env 0!", "env 1!"]
    assert agent.learn(32, progress=False).mean_return == 4
    agent.close()


def test_every_way_to_name_an_environment():
    Path("mine.py").write_text("from release.simulators import Corridor as Mine\n")
    for env in (
        Corridor(),
        lambda: Corridor(),
        "release.simulators:Corridor",
        "mine.py:Mine",
        gym.vector.SyncVectorEnv([Corridor, Corridor]),
    ):
        assert PPO(env, **TINY).learn(32, progress=False).mean_return == 4


def test_the_exceptions_that_users_catch():
    def learn(env, **options):
        PPO(env, **TINY).learn(16, progress=False, **options)

    def interrupt(agent, metrics):
        raise KeyboardInterrupt

    with pytest.raises(ValueError, match="gamma"):
        PPO("CartPole-v1", gamma=2)
    with pytest.raises(ValueError, match="gama"):
        PPO("CartPole-v1", gama=0.9)
    with pytest.raises(ValueError, match="Absent-v0"):
        PPO("Absent-v0")
    with pytest.raises(ValueError, match="absent"):
        PPO.load("absent")
    with pytest.raises(ValueError, match="observation"):
        PPO("CartPole-v1").predict([0.0])
    with pytest.raises(FloatingPointError):
        learn(Corridor(pay=math.nan))
    with pytest.raises(ZeroDivisionError):
        learn(Crashing)
    with pytest.raises(KeyboardInterrupt):
        learn(Corridor, callback=interrupt)
    Path("file").touch()
    with pytest.raises(OSError, match="file"):
        PPO(Corridor).save("file/policy.safetensors")


@pytest.mark.slow
def test_a_worker_that_dies_raises_a_runtime_error():
    Path("dying.py").write_text(
        "import os\n"
        "from release.simulators import Corridor\n"
        "class Dying(Corridor):\n"
        "    def step(self, action):\n"
        "        os._exit(3)\n"
    )
    with pytest.raises(RuntimeError):
        PPO("dying.py:Dying", **TINY, workers=1).learn(16, progress=False)


@pytest.mark.extras
@pytest.mark.slow
def test_tensorboard_keeps_its_tags():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    agent = PPO(Corridor, **TINY, eval_every=16)
    agent.learn(16, out="run", tensorboard=True, progress=False)
    tags = EventAccumulator("run/tensorboard").Reload().Tags()["scalars"]
    assert set(tags) >= {
        "rollout/ep_rew_mean",
        "rollout/ep_len_mean",
        "rollout/success_rate",
        "eval/mean_reward",
        "eval/mean_ep_length",
        "time/fps",
        "train/policy_gradient_loss",
        "train/value_loss",
        "train/entropy_loss",
        "train/approx_kl",
        "train/learning_rate",
    }


@pytest.mark.extras
@pytest.mark.slow
def test_the_drop_in_for_sb3():
    import stable_baselines3

    import paceline.sb3

    assert "PPO" in paceline.sb3.__all__
    options = {"n_steps": 16, "batch_size": 16, "policy_kwargs": {"net_arch": [4]}, "seed": 1}
    model = paceline.sb3.PPO("MlpPolicy", "CartPole-v1", **options).learn(total_timesteps=32)
    assert isinstance(model, stable_baselines3.PPO)
    model.save("model")
    for library in (stable_baselines3, paceline.sb3):
        loaded = library.PPO.load("model")
        assert loaded.num_timesteps == 32
        np.testing.assert_equal(
            loaded.policy.parameters_to_vector(), model.policy.parameters_to_vector()
        )

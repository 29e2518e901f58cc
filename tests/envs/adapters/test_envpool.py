"""envpool's pools train as they are."""

import envpool
import numpy as np
import pytest
from toys import bits, quick, spy_on, train

import paceline
from paceline.algorithms.ppo.fused.learner import FusedLearner
from paceline.base.errors import InputError

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error:EnvPool seeds")]


def pool(task="CartPole-v1", num_envs=4, **options):
    return envpool.make_gymnasium(task, num_envs=num_envs, num_threads=2, **options)


def test_cartpole_is_learned_and_the_policy_plays_gymnasiums():
    agent = paceline.PPO(pool(num_envs=8), recipe="fast", seed=1)
    assert agent.learn(30_000, progress=False).mean_return > 100
    assert agent.evaluate(episodes=3, env="CartPole-v1").mean_return > 100


@pytest.mark.parametrize("task", ["Pendulum-v1", "HalfCheetah-v4", "CheetahRun-v1", "Taxi-v3"])
def test_each_kind_of_space_trains_and_a_seed_gives_the_same_bits(task):
    agents = [quick(pool(task, seed=3)) for _ in range(2)]
    for agent in agents:
        assert train(agent, 256)[-1]["policy_loss"] is not None
    assert bits(agents[0]) == bits(agents[1])


def test_a_time_limit_bootstraps_and_the_step_that_only_resets_is_no_sample(monkeypatch):
    batches = spy_on(monkeypatch, FusedLearner)
    (row,) = train(quick(pool("Pendulum-v1", 2, max_episode_steps=7), n_steps=32), 56)
    assert (row["mean_length"], row["episodes"], len(batches[0].inputs)) == (7, 8, 56)
    trajectory = paceline.rollout(pool("Pendulum-v1", 2, max_episode_steps=7), steps=8)
    assert np.all(trajectory.truncated[6])
    assert not np.any(trajectory.terminated)


def test_a_pool_is_named_on_the_command_line_and_resumes(cli):
    options = "--env-kwargs=task_id=CartPole-v1,num_envs=4"
    flags = ["--n-steps=32", "--out=run"]
    code, _, errors = cli("train", "envpool:make_gymnasium", options, *flags, "--steps=200")
    assert (code, "x1b" in errors) == (0, False)
    assert cli("train", "--out=run", "--resume", "--steps=400")[0] == 0
    assert cli("eval", "run", "--episodes=5")[0] == 0


def test_pools_that_do_not_step_together_are_refused():
    with pytest.raises(InputError, match="Make it without batch_size"):
        quick(pool(batch_size=2))
    with pytest.raises(InputError, match="make_gymnasium"):
        quick(envpool.make_dm("CartPole-v1", num_envs=2))

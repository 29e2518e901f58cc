"""With `overlap`, the workers collect the next rollout during the update."""

import numpy as np
import pytest
from toys import Counter, Slow, quick, spy_on, state_of, train

from paceline import PPO
from paceline.algorithms.ppo.fused.learner import FusedLearner

pytestmark = pytest.mark.usefixtures("threads")


def test_overlap_implies_one_worker(workers):
    with quick(overlap=True) as agent:
        assert agent.settings["workers"] == 1
        assert workers.count_running() == 1


def test_a_batch_has_the_inputs_and_log_probs_of_the_policy_one_update_earlier(monkeypatch):
    batches = spy_on(monkeypatch, FusedLearner)
    settings = {"overlap": True, "normalize_obs": True, "learning_rate": 0.02}
    with quick(lambda: Counter(1000), **settings) as agent:
        policies = [state_of(agent).policy]
        agent.learn(
            160, progress=False, callback=lambda *_: policies.append(state_of(agent).policy)
        )
    assert len(batches) == 5
    for number, batch in enumerate(batches):
        policy = policies[max(0, number - 1)]
        observations = np.array([[32 * number + step, 0] for step in range(32)], np.float32)
        assert (batch.inputs == policy.inputs(observations)).all()
        logits = policy.forward("actor", batch.inputs)
        log_probs = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
        actions = batch.actions[:, 0].astype(int)
        np.testing.assert_allclose(batch.log_probs, log_probs[range(32), actions], atol=1e-5)


@pytest.mark.slow
def test_overlap_learns():
    with PPO("CartPole-v1", seed=0, overlap=True) as agent:
        assert agent.learn(60_000, progress=False).mean_return > 200


def test_training_can_stop_during_a_rollout_and_continue_with_correct_returns():
    with quick(lambda: Slow(0.002), overlap=True) as agent:
        assert agent.learn(1000, callback=lambda *_: False, progress=False).steps == 32
        rows = train(agent, 40)
    assert [(row["steps"], row["mean_return"]) for row in rows] == [(64, 5), (72, 5)]

"""Each agent's trajectory is its own. The learner's batches are checked against known answers."""

import functools
from pathlib import Path

import numpy as np
import pytest
from games import Alone, Crowd, Scripted, Turns, team_bits
from hypothesis import given, settings
from hypothesis import strategies as st
from pettingzoo.utils import parallel_to_aec, turn_based_aec_to_parallel
from toys import Masked, bits, quick, spy_on, state_of, train

from paceline.algorithms.ppo.fused.learner import FusedLearner

GAMMA = 0.5
# Nothing is learned, so that values stay put, and returns are sums of raw discounted rewards.
FROZEN = {"recipe": "sb3", "learning_rate": 0, "gamma": GAMMA, "gae_lambda": 1, "batch_size": 1}
ACT = (0, "act")


@pytest.fixture
def batches(monkeypatch):
    return spy_on(monkeypatch, FusedLearner)


def returns_in(batch):
    """Each sample's return, by its observation: the agent's number and the step."""
    keys = [tuple(map(int, row)) for row in batch.inputs]
    assert len(set(keys)) == len(keys)
    return dict(zip(keys, batch.returns.tolist(), strict=True))


def value(team, number, step):
    return team.value(np.array([number, step], np.float32))


def test_rewards_add_up_while_an_agent_sits_out_and_the_last_one_is_kept(batches):
    script = [
        {"a_0": ACT, "a_1": ACT},
        {"a_0": (1, "act"), "a_1": (10, "sit")},
        {"a_0": (2, "act"), "a_1": (20, "sit")},
        {"a_0": (4, "end"), "a_1": (40, "act")},
        {"a_1": (80, "end")},
    ]
    team = quick(Scripted(script), n_steps=4, **FROZEN)
    row = train(team, 8)[0]
    assert returns_in(batches[0]) == pytest.approx(
        {(0, 0): 1 + 2 / 2 + 4 / 4, (0, 1): 2 + 4 / 2, (0, 2): 4, (1, 0): 70 + 80 / 2, (1, 3): 80}
    )
    assert (row["steps"], row["episodes"], row["mean_length"]) == (5, 2, 2.5)
    assert row["mean_return"] == (7 + 150) / 2


@pytest.mark.parametrize("lists_agents", [True, False])
def test_agents_join_and_leave_and_only_a_time_limit_bootstraps(batches, lists_agents):
    script = [
        {"a_0": ACT},
        {"a_0": (1, "act"), "a_1": (100, "act")},
        {"a_0": (2, "limit"), "a_1": (3, "act"), "a_2": ACT},
        {"a_1": (4, "end"), "a_2": (5, "limit")},
    ]
    team = quick(Scripted(script, lists_agents), n_steps=3, **FROZEN)
    (row, *_) = train(team, 5)
    first_end = 2 + GAMMA * value(team, 0, 2)
    assert returns_in(batches[0]) == pytest.approx(
        {
            (0, 0): 1 + GAMMA * first_end,
            (0, 1): first_end,
            (1, 1): 3 + GAMMA * 4,
            (1, 2): 4,
            (2, 2): 5 + GAMMA * value(team, 2, 3),
        }
    )
    assert row["mean_return"] == pytest.approx((3 + 107 + 5) / 3)


@pytest.mark.parametrize(("fate", "bootstraps"), [("end", False), ("limit", True)])
def test_an_agent_that_sits_out_at_the_end_ends_as_the_episode_does(batches, fate, bootstraps):
    script = [{"a_0": ACT, "a_1": ACT}, {"a_0": ACT, "a_1": (3, "sit")}, {"a_0": (0, fate)}]
    team = quick(Scripted(script), n_steps=2, **FROZEN)
    train(team, 4)
    expected = 3 + bootstraps * GAMMA * value(team, 1, 0)
    assert returns_in(batches[0])[1, 0] == pytest.approx(expected)


@pytest.mark.parametrize("ending", ["termination", "own limit", "max_episode_steps"])
def test_a_turn_earns_all_that_comes_until_the_players_next(batches, ending):
    if ending == "max_episode_steps":
        team = quick(Turns(99), max_episode_steps=5, n_steps=5, **FROZEN)
    else:
        team = quick(Turns(5, ending == "own limit"), n_steps=5, **FROZEN)
    (row,) = train(team, 5)
    first, second = (0 if ending == "termination" else value(team, each, 5) for each in (0, 1))
    expected = {(0, 4): 5 + GAMMA * first, (1, 3): 4 + 50 + GAMMA * second}
    expected[0, 2] = 3 + 40 + GAMMA * expected[0, 4]
    expected[1, 1] = 2 + 30 + GAMMA * expected[1, 3]
    expected[0, 0] = 1 + 20 + GAMMA * expected[0, 2]
    assert returns_in(batches[0]) == pytest.approx(expected)
    # The second player's return includes the 10 that it got before its first turn.
    assert sorted(state_of(team).episodes.returns) == [69, 96]
    assert row["mean_length"] == 2.5


def test_a_decision_whose_reward_is_not_yet_known_waits_for_the_next_rollout(batches):
    team = quick(Turns(5), n_steps=3, **FROZEN)
    train(team, 6)
    assert returns_in(batches[0]) == pytest.approx(
        {(0, 0): 21 + GAMMA * value(team, 0, 2), (1, 1): 32 + GAMMA * value(team, 1, 3)}
    )
    assert returns_in(batches[1]) == pytest.approx({(0, 2): 43 + GAMMA * 5, (1, 3): 54, (0, 4): 5})


@st.composite
def scripts(draw):
    """Agent 0 acts throughout. The others come, sit out and go as they like."""
    length = draw(st.integers(1, 6))
    steps = [{} for _ in range(length + 1)]
    for number in range(draw(st.integers(1, 4))):
        first = draw(st.integers(0, length - 1)) if number else 0
        last = draw(st.integers(first + 1, length)) if number else length
        steps[first][f"a_{number}"] = ACT
        for t in range(first + 1, last + 1):
            fates = ["end", "limit"] if t == last else ["act", "sit"][: 2 if number else 1]
            steps[t][f"a_{number}"] = (draw(st.integers(-9, 9)), draw(st.sampled_from(fates)))
    return steps


@settings(max_examples=25)
@given(scripts(), st.integers(1, 7))
def test_each_decision_is_learned_from_once_wherever_the_rollouts_end(script, n_steps):
    expected = {}
    for agent in {agent for step in script for agent in step}:
        for t, step in enumerate(script):
            reward, fate = step.get(agent, (0, "absent"))
            if fate != "absent" and any(agent in earlier for earlier in script[:t]):
                expected[max(key for key in expected if key[0] == int(agent[2]))] += reward
            if fate == "act":
                expected[int(agent[2]), t] = 0
    with pytest.MonkeyPatch.context() as patch:
        batches = spy_on(patch, FusedLearner)
        env = Scripted(script)
        team = quick(env, n_steps=n_steps, **{**FROZEN, "gamma": 0})
        team.learn("1M", progress=False, callback=lambda *_: len(env.actions) < 3 * len(script))
    assert team.steps == sum(map(len, env.actions))
    samples = [
        (tuple(map(int, row)), reward)
        for batch in batches
        for row, reward in zip(batch.inputs, batch.returns, strict=True)
    ]
    whole_episodes = len(env.actions) // (len(script) - 1)
    for key, reward in expected.items():
        rewards = [each for sample_key, each in samples if sample_key == key]
        assert len(rewards) in (whole_episodes, whole_episodes + 1)
        assert rewards == pytest.approx([reward] * len(rewards), abs=1e-5)
    assert {key for key, _ in samples} == set(expected)


@pytest.mark.parametrize("is_turn_based", [False, True])
@pytest.mark.parametrize(
    ("env", "given_settings"),
    [
        ("CartPole-v1", {}),
        ("CartPole-v1", {"n_envs": 3, "max_episode_steps": 11, "time_horizon": 4}),
        ("Pendulum-v1", {"n_envs": 2, "max_episode_steps": 20, "lr_schedule": "linear"}),
        (Masked, {"n_envs": 2, "reward_scale": 0.5, "clip_reward": True}),
    ],
)
def test_one_agent_learns_the_weights_of_the_plain_environment(env, given_settings, is_turn_based):
    def game():
        return parallel_to_aec(Alone(env)) if is_turn_based else Alone(env)

    plain, team = quick(env, **given_settings), quick(game, **given_settings)
    plain_rows, team_rows = train(plain, 300), train(team, 300)
    assert team_bits(team) == {"only": bits(plain)}
    for row in (*plain_rows, *team_rows):
        del row["wall_s"], row["steps_per_s"]
    assert team_rows == plain_rows
    assert team.evaluate(3).returns == plain.evaluate(3).returns


@pytest.mark.extras
@pytest.mark.slow
def test_one_agent_with_an_lstm_learns_the_weights_of_the_plain_environment():
    options = {"n_envs": 2, "lstm_hidden_size": 4, "max_episode_steps": 11, "sequence_length": 5}
    plain = quick("CartPole-v1", **options)
    team = quick(functools.partial(Alone, "CartPole-v1"), **options)
    train(plain, 192)
    train(team, 192)
    for name, weight in state_of(team).states["only"].policy.weights.items():
        np.testing.assert_allclose(weight, state_of(plain).policy.weights[name], atol=1e-6)


@pytest.mark.extras
@pytest.mark.slow
def test_an_lstms_state_follows_the_agent(torch_batches):
    """Each sample has the state and the value that come from its agent's own past alone."""
    team = quick(Crowd, lstm_hidden_size=4, n_envs=2, n_steps=5, **FROZEN)
    train(team, 150)
    states = {}
    for batch in (each for each in torch_batches if each.masks.shape[1] == 2):
        columns = (batch.episodes.tolist(), batch.inputs, batch.hidden_states, batch.values)
        for trajectory, observation, stored, stored_value in zip(*columns, strict=True):
            state = states.get(trajectory, np.zeros((1, len(stored)), np.float32))
            np.testing.assert_allclose(stored, state[0], atol=1e-5)
            assert stored_value == pytest.approx(
                team.value(observation, state, agent="k2"), abs=1e-5
            )
            _, states[trajectory] = team.predict(observation, state, agent="k2")
    assert len(states) > 8


@pytest.mark.parametrize("n_workers", [1, 2, 3])
@pytest.mark.usefixtures("threads")
def test_any_number_of_workers_gives_the_same_bits_with_agents_of_late_kinds(n_workers):
    options = {"n_envs": 3, "normalize_obs": True, "central_critic": True, "fixed": "k5=random"}
    with pytest.warns(UserWarning, match="It will apply to such an agent if one joins"):
        teams = [quick(Crowd, workers=each, **options) for each in (0, n_workers)]
    rows = [train(team, 1000, out=f"run-{i}") for i, team in enumerate(teams)]
    for team in teams:
        team.close()
    assert set(team_bits(teams[0])) == {"k2", "k3", "k4", "k5"}
    assert team_bits(teams[1]) == team_bits(teams[0])
    assert [row["steps"] for row in rows[1]] == [row["steps"] for row in rows[0]]
    assert Path("run-1/episodes.jsonl").read_text() == Path("run-0/episodes.jsonl").read_text()


@pytest.mark.slow
def test_real_workers_give_the_same_bits_when_they_overlap():
    results = []
    for workers in (1, 2):
        with quick(Crowd, n_envs=2, workers=workers, overlap=True) as team:
            train(team, 600)
            results.append(team_bits(team))
    assert results[0] == results[1]


@pytest.mark.extras
@pytest.mark.filterwarnings("ignore:The environment's render_mode|.*deprecated")
def test_an_agent_whose_mask_allows_nothing_sits_the_step_out(batches):
    from pettingzoo.classic import tictactoe_v3

    team = quick(lambda: turn_based_aec_to_parallel(tictactoe_v3.env()), n_steps=64)
    (row,) = train(team, 64)
    (batch,) = batches
    assert row["steps"] == 64
    assert batch.masks[np.arange(len(batch.masks)), batch.actions[:, 0].astype(int)].all()
    assert (
        row["mean_return"] == 0
    )  # An illegal move would cost 1, and pay the other player nothing.

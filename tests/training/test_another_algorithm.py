"""The framework serves an algorithm that it has never heard of."""

import inspect
import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from hill_climbing import CLIMB, ClimbTrainer
from toys import bits, quick, train

from paceline import PPO
from paceline.algorithms import table
from paceline.base.errors import InputError
from paceline.report import report

ITERATION = 400


@pytest.fixture
def in_the_table(monkeypatch):
    entry = table.Entry("hill_climbing:SCHEMA", "hill_climbing:CLIMB")
    monkeypatch.setitem(table.ALGORITHMS, "climb", entry)


def test_it_learns_and_logs_once_an_interval_however_often_it_collects():
    agent = CLIMB("CartPole-v1", seed=1)
    before = agent.evaluate(5).mean_return
    rows = train(agent, 20 * ITERATION)
    assert [row["steps"] for row in rows] == list(range(ITERATION, 21 * ITERATION, ITERATION))
    assert rows[-1]["fewest_episodes"] < rows[0]["fewest_episodes"]
    assert agent.evaluate(5).mean_return > max(100, 2 * before)


def test_it_has_its_own_settings_and_recipes_beside_the_common_ones():
    agent = CLIMB("CartPole-v1", recipe="thorough", n_envs=2)
    assert (agent.settings["n_candidates"], agent.settings["n_envs"]) == (8, 2)
    assert "clip_range" not in agent.settings
    assert {"width", "n_envs"} <= set(inspect.signature(CLIMB).parameters)
    assert "width" not in inspect.signature(PPO).parameters
    with pytest.raises(InputError, match="There is no setting 'clip_range'"):
        CLIMB("CartPole-v1", clip_range=0.1)
    with pytest.raises(InputError, match=r"Use CLIMB\('CartPole-v1'\)"):
        CLIMB("MlpPolicy", "CartPole-v1")


def test_what_it_cannot_do_is_refused_in_words():
    Path("trainer.yaml").write_text("behaviors: {Ball: {trainer_type: ppo}}")
    with pytest.raises(InputError, match="for the algorithm 'ppo', and not for CLIMB"):
        CLIMB("CartPole-v1", config="trainer.yaml")
    with pytest.raises(InputError, match="no critic"):
        CLIMB("CartPole-v1").value(np.zeros(4))


def test_a_resumed_run_has_its_trainers_state_back():
    whole = CLIMB("CartPole-v1", seed=2)
    train(whole, 6 * ITERATION)
    train(CLIMB("CartPole-v1", seed=2), 3 * ITERATION, out="run")
    resumed = CLIMB("CartPole-v1")
    train(resumed, 6 * ITERATION, out="run", resume=True)
    assert bits(resumed) == bits(whole)
    with pytest.raises(InputError, match="width was 4 and is now 5"):
        CLIMB.load("run", width=5)


def test_a_signal_between_its_rollouts_leaves_the_last_whole_state(monkeypatch):
    try_candidate = ClimbTrainer._try

    def interrupted(self, candidate, state, on_progress):
        if state.steps == 2 * ITERATION + 200:
            raise KeyboardInterrupt
        return try_candidate(self, candidate, state, on_progress)

    whole = CLIMB("CartPole-v1", seed=2)
    train(whole, 2 * ITERATION)
    monkeypatch.setattr(ClimbTrainer, "_try", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(CLIMB("CartPole-v1", seed=2), 6 * ITERATION, out="run")
    saved = CLIMB.load("run")
    assert (saved.steps, bits(saved)) == (2 * ITERATION, bits(whole))


def test_its_files_name_it_and_other_algorithms_refuse_them():
    train(CLIMB("CartPole-v1", seed=1), ITERATION, out="climb")
    train(quick(), 32, out="ppo")
    assert yaml.safe_load(Path("climb/config.yaml").read_text())["algo"] == "climb"
    assert "algo" not in yaml.safe_load(Path("ppo/config.yaml").read_text())
    with pytest.raises(InputError, match="for the algorithm 'climb', and not for PPO"):
        PPO.load("climb")
    with pytest.raises(InputError, match="for the algorithm 'ppo', and not for CLIMB"):
        train(CLIMB("CartPole-v1"), ITERATION, out="ppo", resume=True)
    with pytest.raises(InputError, match=r"There is no algorithm 'climb'\. This version has ppo"):
        report("climb")


@pytest.mark.usefixtures("in_the_table")
def test_a_row_in_the_table_gives_it_reports_and_evaluation(cli):
    agent = CLIMB("CartPole-v1", seed=1, eval_every=2 * ITERATION, eval_episodes=2)
    train(agent, 4 * ITERATION, out="run")
    assert report("run").to_dict()["steps"] == 4 * ITERATION
    assert Path("run/best.safetensors").exists()
    code, output, _ = cli("eval", "run", "--json")
    assert (code, json.loads(output)["returns"]) == (0, list(agent.evaluate().returns))


@pytest.mark.extras
def test_it_is_exported():
    import onnxruntime

    agent = CLIMB("CartPole-v1", seed=1)
    agent.export("policy.onnx")
    observations = np.random.default_rng(0).standard_normal((50, 4), np.float32)
    session = onnxruntime.InferenceSession("policy.onnx")
    (actions,) = session.run(None, {"observation": observations})
    np.testing.assert_array_equal(actions, agent.predict(observations)[0])


@pytest.mark.slow
def test_workers_do_not_change_its_result():
    agents = [CLIMB("CartPole-v1", seed=1, n_envs=2, workers=workers) for workers in (0, 2)]
    for agent in agents:
        with agent:
            train(agent, 4 * ITERATION)
    assert bits(agents[0]) == bits(agents[1])

"""PPO trains on the stand-in player, through a real socket."""

import copy
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from toys import quick, rows_in, spy_on, state_of, train
from unity_player import build, logged

import paceline
from paceline import PPO
from paceline.base.errors import InputError

pytestmark = [pytest.mark.extras, pytest.mark.slow]
SAMPLE = Path(__file__).parents[2] / "samples/v2/unity"
LOGGED = {"env_args": ["-logFile", "log"]}
BALL = """
behaviors:
  3DBall:
    hyperparameters: {batch_size: 60, buffer_size: 1200, learning_rate: 2e-3}
    network_settings: {normalize: true, hidden_units: 32}
    max_steps: 2400
"""
COURIERS = """
behaviors:
  Courier:
    hyperparameters: {batch_size: 64, buffer_size: 512, learning_rate: 5e-3}
    network_settings: {hidden_units: 16}
    reward_signals: {extrinsic: {gamma: 0.5}}
    max_steps: 9000
"""
SCOUTS = """
  Scout 2:
    hyperparameters:
      {batch_size: 25, buffer_size: 100, learning_rate: 1e-3, learning_rate_schedule: constant}
    network_settings: {hidden_units: 8, num_layers: 1, normalize: true}
    max_steps: 1000
"""
CURRICULUM = """
environment_parameters:
  gravity:
    curriculum:
      - name: Moon
        value: 2
        completion_criteria: {measure: progress, behavior: 3DBall, threshold: 0.2}
      - name: Earth
        value: {sampler_type: uniform, sampler_parameters: {min_value: 9, max_value: 10}}
"""


def write(text):
    Path("trainer.yaml").write_text(text)
    return "trainer.yaml"


def unity(*arguments, **options):
    return f"unity:{build('.', *arguments, **options)}"


def weights_of(team):
    states = state_of(team).states.values()
    return [array.tobytes() for state in states for array in state.policy.weights.values()]


def test_from_a_build_to_a_model_with_the_commands(cli):
    build("my builds", "balance", "--max-decisions", 20)
    config = write(BALL + "engine_settings: {time_scale: 7}\nenv_settings: {seed: 3}")
    flags = ["--config", config, "--out=run", "--env-kwargs={env_args: [-logFile, log]}"]
    code, summary, errors = cli("train", "unity:my builds/balance", *flags, "--eval-every=2400")
    assert code == 0, errors
    assert "Training unity:balance: recipe ml-agents, seed 3" in errors
    assert "stats/Ball/Gravity 9.81" in summary
    assert "background-thread" not in summary
    assert sorted(each["seed"] for each in logged("log", "seed")) == [3, 4]
    assert {"engine": "time_scale", "value": [7]} in logged("log", "engine")
    assert max(each["largest_action"] for each in logged("log", "closed")) == 1
    last = rows_in("run")[-1]
    assert last["steps"] == 2400
    assert 0 < last["eval_mean_length"] <= 20

    code, output, errors = cli("eval", "run", "--episodes=30", "--json")
    assert code == 0, errors
    assert json.loads(output)["episodes"] == 30
    code, _, errors = cli("export", "run", "ball.onnx", "--unity")
    assert code == 0, errors
    assert "obs_0: 8, for observation\n  Continuous actions: 2" in errors
    code, _, errors = cli("eval", "run", "--video=ball.gif")
    assert (code, "own window" in errors) == (2, True)


def test_a_slow_game_gets_advice_for_unity():
    with quick(unity("balance", "--sleep", 0.03)) as agent:
        findings = agent.learn(1200, progress=False).profile.findings
    (slow,) = (each for each in findings if each.id == "slow-env")
    assert "more training areas" in slow.fix


def test_it_learns_to_balance():
    with PPO(unity("balance", "--max-decisions", 50), config=write(BALL), seed=1) as agent:
        rows = train(agent, 36_000)
        assert rows[1]["mean_length"] < 30
        assert agent.evaluate(24).mean_length > 45
        action, _ = agent.predict(np.full(8, 1e3))
    assert action.shape == (2,)
    assert np.abs(action).max() <= 1


def test_each_behaviour_learns_by_its_own_section_even_if_it_appears_late(monkeypatch):
    from paceline.algorithms.ppo.fused.learner import FusedLearner

    batches = spy_on(monkeypatch, FusedLearner)
    game = unity("couriers", "--scouts-from", 200)
    with PPO(game, config=write(COURIERS + SCOUTS), seed=1) as team:
        last = train(team, None)[-1]
        result = team.evaluate(60)
    assert 9000 <= team.steps < 9200
    assert last["policy/Scout 2/learning_rate"] == 1e-3
    assert last["policy/Courier/learning_rate"] < 1e-9
    couriers, scouts = (state.policy for state in state_of(team).states.values())
    assert (couriers.spec.actor.widths, couriers.normalizer) == ((10, 16, 16, 6), None)
    assert scouts.spec.actor.widths == (1, 8, 3)
    assert scouts.normalizer.count > 300
    for width, buffer_size in ((10, 512), (1, 100)):
        sizes = [len(each.inputs) for each in batches if each.inputs.shape[1] == width][:-1]
        assert min(sizes) >= 0.9 * buffer_size
        assert np.median(sizes) < 1.25 * buffer_size
    own = result.policies["Courier"]
    assert own.mean_return / own.mean_length > 1.2  # The best is 1.25, with the group's reward.

    team.save("team.safetensors")
    action, _ = paceline.load("team.safetensors").predict([0.5], agent="Scout 2")
    assert action == team.predict([0.5], agent="Scout 2")[0]
    assert set(action) == {"continuous", "discrete"}


def test_images_and_memory_train():
    text = "behaviors: {Watcher: {batch_size: 32, buffer_size: 128, learning_rate: 2e-3, "
    text += "hidden_units: 16, gamma: 0.1, memory: {memory_size: 16, sequence_length: 4}}}"
    with PPO(unity("cameras"), config=write(text), seed=1) as agent:
        train(agent, 2560)
        assert agent.evaluate(20).mean_return > 3.5


def test_workers_change_nothing_and_a_drawn_seed_repeats():
    game, config = unity("couriers", "--scouts-from", 30), write(COURIERS + SCOUTS)
    with PPO(game, config=config, n_envs=3) as first:
        train(first, 2500)
    with PPO(game, config=config, n_envs=3, workers=2, seed=first.settings["seed"]) as second:
        train(second, 2500)
    assert weights_of(first) == weights_of(second)


def test_lessons_reach_the_game_are_logged_and_survive_a_resume(cli):
    game = unity("balance", "--max-decisions", 10)
    flags = ["--out=run", "--env-kwargs={env_args: [-logFile, log]}"]
    code, _, errors = cli("train", game, "--config", write(BALL + CURRICULUM), *flags)
    assert code == 0, errors
    assert "Parameter gravity: uniform from 9 to 10, in lesson 1 (Earth)." in errors
    assert [each["numbers"] for each in logged("log", "parameter")] == [[2], [9, 10]]
    # With this budget the first lesson would have a long way to go.
    resumed = PPO(game, config="trainer.yaml")
    resumed.learn(10**6, out="run", resume=True, callback=lambda *_: False, progress=False)
    resumed.close()
    rows = rows_in("run")
    assert [row["lesson/gravity"] for row in rows] == [0] + [1] * (len(rows) - 1)
    assert rows[0]["stats/Ball/Gravity"] == 2
    assert 9 <= rows[-1]["stats/Ball/Gravity"] <= 10
    assert copy.deepcopy(resumed)._session.lessons == {"gravity": 1}

    Path("log").unlink()
    assert cli("eval", "run", "--episodes=1")[0] == 0
    assert logged("log", "parameter")[-1]["numbers"] == [9, 10]


def test_a_lesson_can_require_a_reset():
    text = BALL + CURRICULUM.replace("threshold: 0.2", "threshold: 0.2, require_reset: true")
    with PPO(unity("balance"), config=write(text), env_kwargs=LOGGED) as agent:
        train(agent, None)
    *_, told, reset, _ = map(json.loads, Path("log").read_text().splitlines())
    assert (told["numbers"], reset) == ([9, 10], {"reset": True})


def test_the_file_can_name_the_build_and_it_needs_no_file():
    build("builds", "balance")
    with PPO(config=write(BALL + "env_settings: {env_path: builds/balance}")) as agent:
        assert repr(agent) == "<PPO on unity:balance, 0 steps>"
    with quick("unity:builds") as agent:
        assert train(agent, 768)[-1]["iteration"] == 2


def test_an_agent_that_never_ends_is_cut_off_in_an_evaluation(monkeypatch):
    monkeypatch.setattr("paceline.training.evaluation.playing._MAX_EPISODE_STEPS", 40)
    agent = quick(unity("balance"), env_parameters={"gravity": 0})
    with agent, pytest.warns(UserWarning, match="was cut off"):
        result = agent.evaluate(3)
    assert (result.episodes, result.mean_return) == (3, pytest.approx(4))
    result = agent.evaluate(30, max_episode_steps=5)
    assert (result.episodes, result.mean_length, result.mean_return) == (30, 5, pytest.approx(0.5))
    assert "?id" not in str(agent.evaluate(12, env_parameters={"gravity": 1000}))


def test_a_behaviour_that_is_not_in_the_first_message_is_there_from_the_start():
    game = unity("couriers", "--scouts-from", 5)
    text = "default_settings: {max_steps: 300}\nbehaviors: {Absent: {max_steps: 1e6}}"
    with PPO(game, config=write(text), seed=1) as team:
        train(team, None, out="run")
        assert 600 <= team.steps < 900
        assert [each.episodes for each in team.evaluate(2).policies.values()] == [1, 1]
        at_random = team.evaluate(4, fixed={"Courier": "random", "Scout 2": "random"})
        assert at_random.episodes == 4
    with quick(game, fixed={"Scout 2": "run"}) as team:
        assert team.evaluate(6).episodes == 6


def test_cameras_that_appear_late_in_a_headless_player_are_an_error():
    with quick(unity("balance", "--watchers-from", 25)) as team:
        assert list(state_of(team).groups) == ["3DBall", "Watcher"]
    with pytest.raises(InputError, match="runs headless"):
        train(quick(unity("balance", "--watchers-from", 150)), 1000)


def test_a_policy_from_gymnasium_plays_and_goes_on_learning_in_a_game():
    import gymnasium as gym
    from toys import Sampled

    spaces = gym.spaces.Box(-9, 9, (8,)), gym.spaces.Box(-1, 1, (2,))
    with quick(Sampled(*spaces)) as single:
        train(single, 64)
        single.save("single.safetensors")
        assert single.evaluate(3, env=unity("balance")).episodes == 3
    with PPO.load("single.safetensors", unity("balance")) as team:
        assert team.predict(np.ones(8))[0].tolist() == single.predict(np.ones(8))[0].tolist()
        assert train(team, 384)[-1]["steps"] == 448


def test_another_game_or_other_sensors_do_not_fit():
    with quick(unity("couriers")) as team, pytest.raises(InputError, match="no policy for 3DBall"):
        team.evaluate(env=unity("balance"))
    renamed = unity("cameras", "--rename", "Courier")
    with pytest.raises(InputError, match=r"for Courier, observation\[0\] was Box"):
        team.evaluate(env=renamed)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"frame_stack": 2}, "a sensor's stacking"),
        ({"central_critic": True}, "no state"),
        ({"env_kwargs": {"timescale": 1}}, "Did you mean 'time_scale'"),
        ({"env_kwargs": {"base_port": 0}}, "base_port=0 is not valid"),
    ],
)
def test_settings_that_a_game_cannot_take_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        PPO(unity("balance"), **settings)


def test_what_takes_single_environments_refuses_a_game():
    with pytest.raises(InputError, match="is a Unity game"):
        paceline.make(unity("balance"))


def test_the_stored_sample_opens_and_resumes():
    shutil.copytree(SAMPLE, "run")
    expected = json.loads((SAMPLE.parent / "unity.json").read_text())
    action, _ = paceline.load("run").predict([0.5], agent="Scout 2")
    assert action["continuous"].tolist() == pytest.approx(expected["continuous"], abs=1e-5)
    with PPO(unity("couriers")) as team:
        (row,) = train(team, expected["steps"] + 1, out="run", resume=True)
    assert row["lesson/speed"] == 1

"""A multi-agent run has what any run has: files, evaluation, reports, videos, exports, suites."""

import copy
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from games import Crowd, Scripted, Signals, Turns, team_bits
from PIL import Image
from toys import quick, rows_in, state_of, train

from paceline import PPO
from paceline.base.errors import InputError, NonFiniteError
from paceline.bench import bench
from paceline.training.evaluation import playing

SAMPLE = Path(__file__).parents[2] / "samples/v2"
FLAGS = ["--n-steps", 32, "--batch-size", 32, "--net-arch", 8, "--seed", 1]


def test_the_budget_counts_decisions_and_n_steps_counts_steps():
    rows = train(quick(Signals, n_envs=3, n_steps=10), 150)
    assert [row["steps"] for row in rows] == [60, 120, 150]


@pytest.mark.parametrize("env", [Signals, Crowd])
def test_a_resumed_run_goes_on_as_the_team_itself_would(env):
    team = quick(env, normalize_obs=True)
    train(team, 300, out="run")
    steps = team.steps
    twins = [copy.deepcopy(team), pickle.loads(pickle.dumps(team))]
    team.close()
    for each in (team, *twins):
        train(each, 300)
    resumed = PPO(env)
    train(resumed, steps + 300, out="run", resume=True)
    for each in (resumed, *twins):
        assert team_bits(each) == team_bits(team)
    assert (
        len(Path("run/episodes.jsonl").read_text().splitlines()) == rows_in("run")[-1]["episodes"]
    )


def test_the_command_trains_reports_and_evaluates_each_policy(cli):
    periodic = ["--eval-every", 128, "--eval-fixed", "listener=random"]
    code, output, _ = cli(
        "train", "games:Signals", "--steps", 256, "--out", "run", *FLAGS, *periodic
    )
    assert code == 0
    for name in ("speaker", "listener"):
        assert f"Policy {name}: mean_return" in output
        assert f"policy/{name}/eval_mean_return" in rows_in("run")[-1]
    assert output.count("value_loss") == 2
    assert cli("report", "run", "--html", "run.html")[0] == 0
    assert "listener" in Path("run.html").read_text()
    episode = json.loads(Path("run/episodes.jsonl").read_text().splitlines()[0])
    assert (episode["agent"], episode["policy"], episode["steps"]) == ("speaker_0", "speaker", 4)
    assert "\n  listener: Mean return" in cli("eval", "run/best.safetensors")[1]
    result = json.loads(cli("eval", "run", "--fixed", "speaker=random", "--json")[1])
    assert result["episodes"] == result["agents"]["speaker_0"]["episodes"] == 10


def test_an_evaluation_scores_the_agents_that_are_not_held_fixed():
    team = quick(Turns)
    result = team.evaluate(2)
    assert result.returns == result.policies["player"].returns == ((69 + 96) / 2,) * 2
    assert [each.mean_return for each in result.agents.values()] == [69, 96]
    assert team.evaluate(2, fixed={"player_0": "random"}).returns == (96, 96)
    assert team.evaluate(2, fixed={"player": "random"}).returns == result.returns
    with pytest.raises(InputError, match="this policy is a single agent's"):
        quick().evaluate(fixed="player_0=random")


def test_an_endless_episode_is_cut_off(monkeypatch):
    monkeypatch.setattr(playing, "_MAX_EPISODE_STEPS", 100)
    with pytest.warns(UserWarning, match="had not ended after 100 steps"):
        assert quick(Turns(length=0)).evaluate(2).mean_length == 50


@pytest.mark.filterwarnings("ignore:Agents of the kind")
def test_evaluating_changes_nothing_that_is_learned():
    plain, evaluated = quick(Crowd), quick(Crowd, eval_every=50, eval_episodes=1)
    train(plain, 300)
    train(evaluated, 300)
    assert team_bits(evaluated) == team_bits(plain)


def test_a_kind_of_agent_that_training_never_met_plays_at_random():
    with pytest.warns(UserWarning, match="that training never met"):
        assert set(quick(Crowd).evaluate(20).policies) == {"k2", "k3", "k4", "k5"}


def test_every_agents_info_is_logged():
    script = [{"a_0": (0, "act"), "a_1": (0, "act")}, {"a_0": (0, "act"), "a_1": (0, "end")}]
    team = quick(Scripted([*script, {"a_0": (0, "end")}]), log_info="step")
    assert train(team, 48)[0]["info/step"] == pytest.approx(4 / 3)


def test_a_divergence_names_the_policy():
    with pytest.raises(NonFiniteError, match=r"diverged .* for the policy 'speaker'"):
        train(quick(Signals, learning_rate=1e30), 256)


def test_a_video_has_a_frame_for_each_step():
    quick(Signals).evaluate(8, video="signals.gif")
    with Image.open("signals.gif") as video:
        assert video.size == (32, 32)
        assert video.n_frames > 1  # Pillow merges equal frames, and each goal has its own colour.


@pytest.mark.extras
@pytest.mark.slow
def test_each_policy_is_exported_and_acts_as_predict_does(cli):
    import onnxruntime

    team = quick(Signals, central_critic=True, normalize_obs=True, learning_rate=0.03)
    train(team, 512, out="run")
    assert "Wrote team-listener.onnx" in cli("export", "run", "team.onnx")[2]
    assert cli("export", "run", "one.onnx", "--agent", "listener_0")[0] == 0
    assert Path("one.onnx").read_bytes() == Path("team-listener.onnx").read_bytes()
    for name, observations in (("speaker", np.arange(3)), ("listener", np.arange(5))):
        model = onnxruntime.InferenceSession(f"team-{name}.onnx")
        (actions,) = model.run(None, {"observation": observations})
        assert actions.tolist() == team.predict(observations, agent=name)[0].tolist()


@pytest.mark.extras
def test_names_of_agents_stay_inside_the_folder_and_apart():
    script = [{"../x_0": (0, fate), "../X_0": (0, fate)} for fate in ("act", "end")]
    quick(Scripted(script)).export("team.onnx")
    assert sorted(path.name for path in Path().iterdir()) == ["team-1-X.onnx", "team-2-x.onnx"]


@pytest.mark.extras
@pytest.mark.slow
def test_the_suite_runs_and_gains_a_seed():
    options = {"env": "simple_speaker_listener", "steps": 400, "n_steps": 25, "out": "suite"}
    assert not bench("mpe", seeds=1, **options).failed
    result = bench("mpe", seeds=2, **options).to_dict()
    (scores,) = result["envs"].values()
    assert scores["seeds"] == [1, 2]
    assert scores["mean_return"] < 0


@pytest.mark.extras
@pytest.mark.slow
def test_self_play_learns_tic_tac_toe_with_its_masks():
    team = PPO("classic/tictactoe-v3", seed=1, learning_rate=1e-3)
    train(team, 30_000)
    assert team.evaluate(100, fixed={"player_2": "random"}).mean_return > 0.6


def test_a_stored_team_acts_and_resumes():
    expected = json.loads((SAMPLE / "expected.json").read_text())
    shutil.copytree(SAMPLE / "team", "run")
    team = PPO.load("run")
    for name, probabilities in expected.items():
        observations = np.arange(len(probabilities))
        assert team.action_probs(observations, agent=name) == pytest.approx(np.array(probabilities))
    resumed = PPO("games:Signals")
    assert train(resumed, 192, out="run", resume=True)[0]["iteration"] == 3
    assert state_of(resumed).states["listener"].trainer_state.adam_steps == 6
    assert team_bits(resumed)["speaker"] == team_bits(team)["speaker"]

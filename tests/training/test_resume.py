"""A run that is resumed goes on exactly where it stopped, and never loses what was saved."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from toys import Counter, bits, half_way, quick, rows_in, state_of, train

from paceline import PPO
from paceline.training.output import run_writer


class Repeating(Counter):
    """Its episodes are all alike and end with each rollout, so restarting them changes nothing."""

    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self):
        super().__init__(length=8)

    def observe(self):
        return np.array([self.t, self.actions[-1][0] if self.t else 0], np.float32)

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(action[0]), *rest


def stop_at(steps):
    return lambda _, row: row["steps"] < steps


def snapshot(folder="run"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.name != ".lock"}


def untimed(rows):
    return [{**row, "wall_s": 0, "steps_per_s": 0} for row in rows]


def test_a_resumed_run_is_the_uninterrupted_run():
    """Weights, Adam, normalisers, schedules, random streams, counts and metrics all go on."""
    settings = {"n_envs": 2, "lr_schedule": "linear", "ent_coef": half_way}
    whole = quick(Repeating, **settings)
    train(whole, 640, out="whole")
    quick(Repeating, **settings).learn(640, callback=stop_at(256), out="run", progress=False)
    resumed = PPO(Repeating)
    result = resumed.learn(out="run", resume=True, progress=False)
    assert bits(resumed) == bits(whole)
    assert state_of(resumed).trainer_state.adam_steps == 40
    assert untimed(rows_in("run")) == untimed(rows_in("whole"))
    assert result.steps == result.profile.steps == result.profile.phases["env_step"].count == 640


def test_episodes_restart_from_new_seeds():
    first = Counter()
    second = Counter()
    train(quick(first), 32, out="run")
    train(quick(second), 64, out="run", resume=True)
    assert None not in (first.seeds[0], second.seeds[0])
    assert first.seeds[0] != second.seeds[0]


def test_the_same_call_starts_a_run_and_leaves_a_finished_one_alone():
    assert len(train(quick(), 64, out="run", resume=True)) == 2
    before = snapshot()
    again = quick()
    assert train(again, 64, out="run", resume=True) == []
    assert again.steps == 64
    assert snapshot() == before


def test_rows_after_the_checkpoint_and_a_half_written_row_are_dropped(monkeypatch):
    monkeypatch.setattr(run_writer, "CHECKPOINT_EVERY_S", 0)
    kept = []
    quick().learn(160, out="run", progress=False, callback=lambda *_: kept.append(snapshot()))
    Path("run/checkpoint.safetensors").write_bytes(kept[2]["checkpoint.safetensors"])
    Path("run/.policy.safetensors.0badf00d.tmp").touch()
    with Path("run/metrics.jsonl").open("a") as file:
        file.write('{"steps": 19')
    assert [row["steps"] for row in train(quick(), 160, out="run", resume=True)] == [96, 128, 160]
    assert [row["steps"] for row in rows_in("run")] == [32, 64, 96, 128, 160]
    assert len(snapshot()) == 7


def test_a_run_killed_before_its_first_checkpoint_starts_again():
    train(quick(), 32, out="run")
    for name in set(snapshot()) - {"config.yaml"}:
        Path("run", name).unlink()
    assert len(train(quick(), 64, out="run", resume=True)) == 2


def test_a_run_whose_checkpoint_is_missing_is_not_overwritten():
    train(quick(), 32, out="run")
    Path("run/checkpoint.safetensors").unlink()
    before = snapshot()
    with pytest.raises(ValueError, match=r"checkpoint\.safetensors is missing"):
        train(quick(), 64, out="run", resume=True)
    assert snapshot() == before


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("Acrobot-v1", {}, "the environment was CartPole-v1 and is now Acrobot-v1"),
        (
            lambda: gym.make("CartPole-v0"),
            {},
            "the environment was CartPole-v1 and is now CartPole-v0",
        ),
        (Counter, {}, "the environment was CartPole-v1 and is now unregistered"),
        (
            lambda: gym.wrappers.TimeAwareObservation(gym.make("CartPole-v1")),
            {},
            r"observation was Box\(4,\) and is now Box\(5,\)",
        ),
        (
            "CartPole-v1",
            {"net_arch": [9], "activation": "relu"},
            r"net_arch was \[8\] and is now \[9\]; activation was",
        ),
        ("CartPole-v1", {"seed": 2}, "seed was 1 and is now 2"),
        ("CartPole-v1", {"recipe": "classic"}, "recipe was default-discrete"),
        ("CartPole-v1", {"env_kwargs": {"sutton_barto_reward": True}}, "env_kwargs was"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*out of date")
def test_a_difference_from_the_run_is_named_and_no_file_changes(env, settings, message):
    train(quick(), 32, out="run")
    before = snapshot()
    with pytest.raises(ValueError, match=message):
        train(quick(env, **settings), 64, out="run", resume=True)
    assert snapshot() == before


def test_an_edited_config_may_change_the_rate_but_not_the_network():
    train(quick(), 32, out="run")
    config = Path("run/config.yaml")
    config.write_text(config.read_text().replace("0.0003", "1e-5"))
    assert train(PPO("CartPole-v1"), 64, out="run", resume=True)[0]["learning_rate"] == 1e-5
    config.write_text(config.read_text().replace("tanh", "relu"))
    with pytest.raises(ValueError, match="activation was 'tanh'"):
        train(PPO("CartPole-v1"), 96, out="run", resume=True)


def test_what_could_not_be_stored_must_be_passed_again():
    train(quick(lambda: Counter(), learning_rate=lambda _: 1e-3), 32, out="run")
    with pytest.raises(ValueError, match="Pass learning_rate again"):
        train(quick(Counter), 64, out="run", resume=True)
    with pytest.raises(ValueError, match="could not be stored"):
        PPO.load("run").evaluate()
    assert len(train(quick(Counter, learning_rate=lambda _: 1e-3), 64, out="run", resume=True)) == 1


@pytest.mark.parametrize("resume", [False, True])
def test_a_folder_with_the_users_own_config_is_never_overwritten(resume):
    Path("run").mkdir()
    Path("run/config.yaml").write_text("gamma: 0.9\n")
    with pytest.raises(ValueError, match="another folder"):
        train(quick(), 32, out="run", resume=resume)
    assert snapshot() == {"config.yaml": b"gamma: 0.9\n"}


def test_an_agent_goes_on_in_its_own_folder_until_another_has_written_there():
    agent = quick()
    train(agent, 32, out="run")
    train(agent, 32, out="run")
    train(quick(), 96, out="run", resume=True)
    with pytest.raises(ValueError, match="already holds a run"):
        train(agent, 32, out="run")
    assert [row["steps"] for row in rows_in("run")] == [32, 64, 96]


def test_two_agents_of_one_process_cannot_write_one_run():
    def intrude(*_):
        with pytest.raises(ValueError, match="Another process is writing"):
            train(quick(), 64, out="run", resume=True)

    assert quick().learn(32, out="run", callback=intrude, progress=False).steps == 32


def test_a_folder_with_only_the_policy_left_is_not_overwritten():
    train(quick(), 32, out="run")
    for name in ("checkpoint.safetensors", "metrics.jsonl"):
        Path("run", name).unlink()
    with pytest.raises(ValueError, match="is missing"):
        train(quick(), 64, out="run", resume=True)
    assert PPO.load("run").steps == 32


def test_the_same_agent_resumes_towards_the_runs_total():
    agent = quick()
    agent.learn(160, out="run", callback=stop_at(64), progress=False)
    assert agent.learn(out="run", resume=True, progress=False).steps == 160

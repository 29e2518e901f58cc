import inspect
import sys
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import Counter, OldCounter, Sampled, Slow, bits, half_way, quick, rows_in, state_of, train

from paceline import PPO, make, span
from paceline.ppo import evaluation, progress


def test_learns_cartpole_and_the_policy_holds_up():
    agent = PPO("CartPole-v1", seed=0)
    assert agent.learn(40_000, progress=False).mean_return > 200
    assert agent.evaluate(5).mean_return > 400
    assert not list(Path().iterdir())


class Target(gym.Env):
    """Pays for acting out the observation, in a choice and in a number at once."""

    observation_space = spaces.Dict(
        choice=spaces.Discrete(3, start=5), number=spaces.Box(-1, 1, ())
    )
    action_space = observation_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = {
            "number": self.np_random.uniform(-1, 1),
            "choice": self.np_random.integers(5, 8),
        }
        return self.goal, {}

    def step(self, action):
        reward = (action["choice"] == self.goal["choice"]) - abs(
            action["number"] - self.goal["number"]
        )
        return self.goal, reward, True, False, {}


def test_learns_mixed_actions_from_dict_observations():
    agent = PPO(Target, seed=0, n_steps=256, learning_rate=2e-3, lr_schedule="linear")
    train(agent, 15_000)
    action, state = agent.predict({"choice": 6, "number": 0.5})
    assert (action["choice"], state) == (6, None)
    assert action["number"] == pytest.approx(0.5, abs=0.1)
    actions, _ = agent.predict({"choice": np.array([7, 5]), "number": np.array([-0.5, 0.0])})
    assert actions["choice"].tolist() == [7, 5]
    assert actions["number"] == pytest.approx([-0.5, 0], abs=0.1)


def test_predict_samples_only_when_asked():
    agent, batch = quick("Pendulum-v1", log_std_init=-1), np.zeros((4000, 3))
    assert agent.predict(batch)[0].std() == 0
    assert agent.predict(batch, deterministic=False)[0].std() == pytest.approx(np.exp(-1), rel=0.05)
    assert quick().predict(np.zeros((4000, 4)), deterministic=False)[0].mean() == pytest.approx(
        0.5, abs=0.03
    )


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        (0.5, r"shape \(\), but its space has shape \(4,\)"),
        (np.zeros((2, 3)), r"shape \(2, 3\)"),
        ("text", "numbers of shape"),
    ],
)
def test_predict_refuses_the_wrong_shape(observation, message):
    with pytest.raises(ValueError, match=message):
        quick().predict(observation)


def test_predict_refuses_nan():
    with pytest.raises(FloatingPointError, match=r"observation\[2\] is nan"):
        quick().predict([0, 0, np.nan, 0])


def test_callbacks_add_keys_and_stop_training():
    def add(agent, metrics):
        metrics["double"] = np.float32(2 * agent.steps)

    result = quick().learn(
        1000, callback=[lambda _, row: np.bool_(row["steps"] < 96), add], out="run"
    )
    assert result.steps == PPO.load("run").steps == 96
    assert [row["double"] for row in rows_in("run")] == [64, 128, 192]


def test_a_callback_that_raises_loses_neither_the_iteration_nor_its_row():
    with pytest.raises(ZeroDivisionError):
        quick().learn(1000, callback=lambda _, row: 1 / (row["steps"] - 64), out="run")
    assert PPO.load("run").steps == rows_in("run")[-1]["steps"] == 64


def test_a_metric_that_cannot_be_logged_is_named():
    with pytest.raises(ValueError, match=r"metrics\['thing'\]"):
        quick().learn(64, callback=lambda _, row: row.update(thing=object()), out="run")
    assert [row["steps"] for row in rows_in("run")] == [32]


def test_metrics_have_the_names_that_sb3_users_know():
    row = train(quick("Pendulum-v1"), 224)[-1]
    names = "mean_return mean_length policy_loss value_loss entropy approx_kl"
    names += " clip_fraction explained_variance std"
    assert all(np.isfinite(row[name]) for name in names.split())


@pytest.mark.parametrize(
    ("settings", "name", "expected"),
    [
        ({}, "learning_rate", [3e-4] * 4),
        ({"lr_schedule": "linear", "learning_rate": 4e-3}, "learning_rate", [3e-3, 2e-3, 1e-3, 0]),
        ({"clip_schedule": "linear"}, "clip_range", [0.15, 0.1, 0.05, 0]),
        ({"ent_schedule": "linear", "ent_coef": 4}, "ent_coef", [3, 2, 1, 0]),
        (
            {"learning_rate": lambda p: p / 100, "lr_schedule": "linear"},
            "learning_rate",
            [0.0075, 0.005, 0.0025, 0],
        ),
        ({"lr_schedule": half_way}, "learning_rate", [8.75e-4, 7.5e-4, 6.25e-4, 5e-4]),
        ({"clip_range_vf": "toys:half_way"}, "clip_range_vf", [8.75e-4, 7.5e-4, 6.25e-4, 5e-4]),
    ],
)
def test_schedules(settings, name, expected):
    assert [row[name] for row in train(quick(**settings), 128)] == pytest.approx(expected)


def test_the_schedule_reaches_the_learner():
    agent = quick(recipe="sb3", learning_rate=lambda remaining: 0.0)
    before = bits(agent)
    train(agent, 64)
    assert bits(agent) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PPO("CartPol-v1"), "Did you mean 'CartPole-v1'"),
        (lambda: PPO(), "Name an environment"),
        (lambda: PPO(42), "is not an environment"),
        (lambda: PPO(lambda: None), "<lambda> returned None"),
        (lambda: quick(n_timesteps=9), "Did you mean 'steps'"),
        (lambda: quick(n_step=4), "Did you mean 'n_steps'"),
        (lambda: quick(recipe="clasic"), "Did you mean 'classic'"),
        (lambda: quick(device="tpu"), "auto, cpu"),
        (
            lambda: quick(Counter(), n_envs=4),
            "n_envs=4 needs 4 environments, but env is one instance",
        ),
        (lambda: quick(gym.make_vec("CartPole-v1", 3), n_envs=4), "env is a vector of 3"),
        (lambda: quick(lambda env=OldCounter(): env, n_envs=2), "the same environment twice"),  # noqa: B008
        (lambda: quick(n_steps="1e12"), "GB of memory"),
        (lambda: quick(net_arch=[65536] * 30), "GB of memory"),
        (lambda: quick(step_timeout=3), "needs workers"),
        (lambda: quick(lr_schedule=half_way, learning_rate=half_way), "both functions"),
        (lambda: quick(learning_rate=lambda p: -p).learn(64), r"learning_rate\(0.5\)=-0.5"),
        (lambda: quick().learn(2.5), "whole number"),
        (lambda: quick().learn(10, resume=True), "needs out="),
        (lambda: quick().learn(10, callback=3), "must be a function"),
        (
            lambda: quick().learn(10, callback=lambda agent, _: agent.learn(1)),
            "while the agent is learning",
        ),
        (
            lambda: quick().evaluate(env="Acrobot-v1"),
            r"observation was Box\(4,\) and is now Box\(6,\)",
        ),
        (lambda: quick().env_method("stepp"), "Did you mean 'step'"),
        (lambda: quick().save("."), "is a folder"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_later_layers_win():
    Path("mine.yaml").write_text(
        "env: CartPole-v1\nrecipe: classic\nsteps: 512\nn_epochs: 1\ngamma: 0.9"
    )
    agent = PPO(config="mine.yaml", gamma=0.8)
    assert [agent.settings[name] for name in ("n_envs", "n_epochs", "gamma")] == [4, 1, 0.8]
    assert agent.learn(progress=False).steps == 512
    assert PPO(config="mine.yaml", recipe="sb3").settings["n_envs"] == 1


def test_the_default_recipe_normalises_observations_only_for_continuous_actions():
    assert [quick(env).settings["normalize_obs"] for env in ("CartPole-v1", "Pendulum-v1")] == [
        False,
        True,
    ]


def test_every_setting_shows_in_the_signature():
    assert list(inspect.signature(PPO).parameters) == [
        *("env", "recipe", "config", "behavior", "ray"),
        *quick().settings,
    ]


def test_load_gives_the_same_policy_and_can_go_on():
    agent = quick(
        "Pendulum-v1", net_arch={"pi": [5], "vf": [6, 7]}, n_envs=2, env_kwargs={"g": 1.0}
    )
    train(agent, 128, out="run")
    observations = np.random.default_rng(0).normal(size=(9, 3))
    assert (PPO.load("run").predict(observations)[0] == agent.predict(observations)[0]).all()
    with pytest.raises(ValueError, match="Pass env="):
        PPO.load("run").learn(10)
    with pytest.raises(ValueError, match="net_arch was"):
        PPO.load("run", net_arch=[3])
    more = PPO.load("run", env="Pendulum-v1", learning_rate=1e-5)
    assert train(more, 64)[0]["learning_rate"] == 1e-5
    assert (more.steps, state_of(more).adam.steps) == (192, 12)
    assert more.env_method("get_wrapper_attr", "g") == [1.0, 1.0]
    assert (
        PPO.load("run/policy.safetensors", env=gym.make("Pendulum-v1"))
        .learn(32, progress=False)
        .steps
        == 160
    )


def test_a_policy_matches_dict_keys_by_name_in_an_environment_with_another_order():
    def env(*keys):
        sizes = {"a": 2, "b": 3}
        space = spaces.Dict([(key, spaces.Discrete(sizes[key])) for key in keys])
        return Sampled(space, space)

    quick(env("a", "b")).save("policy.safetensors")
    assert PPO.load("policy.safetensors", env=env("b", "a")).learn(64, progress=False).steps == 64


def test_load_imports_nothing_that_the_file_names(monkeypatch):
    Path("planted.py").write_text(
        "from toys import Counter as Base\nclass Env(Base): ...\ndef rate(p): return 1e-3"
    )
    monkeypatch.setattr(sys, "path", list(sys.path))
    quick("planted:Env", learning_rate="planted:rate").save("policy.safetensors")
    del sys.modules["planted"]
    agent = PPO.load("policy.safetensors")
    agent.predict([0, 0])
    assert "planted" not in sys.modules
    assert agent.evaluate(1).mean_return == 5
    del sys.modules["planted"]


def test_evaluation_gives_each_environment_of_a_vector_its_share():
    env = gym.vector.SyncVectorEnv([lambda: Counter(2), lambda: Counter(100)])
    result = quick(Counter).evaluate(4, env=env)
    assert (sorted(result.returns), result.std_return, result.mean_length) == (
        [2, 2, 100, 100],
        49,
        51,
    )


def test_evaluation_cuts_off_an_endless_episode(monkeypatch):
    monkeypatch.setattr(evaluation, "_MAX_EPISODE_STEPS", 130)
    with pytest.warns(UserWarning, match="had not ended after 130 steps"):
        assert quick(lambda: Counter(10**9)).evaluate(2).returns == (130, 130)
    assert quick(lambda: Counter(10**9)).evaluate(1, max_episode_steps=200).returns == (200,)


def test_evaluating_on_the_training_instance_does_not_spoil_its_returns():
    agent = quick(Counter())
    train(agent, 32)
    agent.evaluate(1)
    assert train(agent, 32)[0]["mean_return"] == 5
    with pytest.raises(ValueError, match="Pass env= another one"):
        agent.learn(32, callback=lambda *_: agent.evaluate(1))


def test_frame_settings_are_applied_once_to_an_environment_that_make_has_wrapped():
    frames = {"frame_skip": 4, "frame_stack": 2}
    agent = quick("Pendulum-v1", **frames)
    for env in ("Pendulum-v1", make("Pendulum-v1", **frames)):
        assert agent.evaluate(1, env=env).mean_length == 50
    with pytest.raises(ValueError, match="already has frame_skip=2"):
        agent.evaluate(1, env=make("Pendulum-v1", frame_skip=2))


def test_a_setting_cannot_be_assigned():
    with pytest.raises(AttributeError, match="would do nothing"):
        quick().learning_rate = 0.1


def test_the_account_adds_up_and_counts_exactly():
    class Spanned(Slow):
        @span("physics")
        def step(self, action):
            return super().step(action)

    account = quick(lambda: Spanned(0.002, 0.004), n_envs=2).learn(128, progress=False).profile
    phases, spans = account.phases, account.spans
    assert [phases[name].count for name in ("env_step", "env_reset", "policy", "update")] == [
        128,
        24,
        64,
        2,
    ]
    assert (spans["physics"].count, spans["minibatch"].count, len(account.minibatches.means_s)) == (
        128,
        8,
        8,
    )
    assert phases["env_step"].total_s >= spans["physics"].total_s >= 128 * 0.002
    assert phases["env_reset"].total_s >= 24 * 0.004
    assert phases["update"].total_s > spans["minibatch"].total_s
    assert account.steps_per_s == 128 / (account.wall_s - phases["setup"].total_s)
    assert [moment.steps for moment in account.timeline] == [64, 128]


def test_progress_moves_within_a_rollout_and_starts_no_thread(capsys, monkeypatch):
    monkeypatch.setattr(progress._Lines, "interval_s", 0.02)
    threads = []
    quick(Slow()).learn(32, callback=lambda *_: threads.extend(threading.enumerate()))
    lines = [line for line in capsys.readouterr().err.splitlines() if "steps/s" in line]
    assert len({line.split("/")[0] for line in lines}) > 5
    assert threads == threading.enumerate()


def test_learns_silently_off_the_main_thread(capfd):
    agents = [quick(), quick()]
    threads = [
        threading.Thread(target=train, args=(each, 640), kwargs={"out": f"run{n}"})
        for n, each in enumerate(agents)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert bits(agents[0]) == bits(agents[1])
    assert (agents[0].steps, capfd.readouterr()) == (640, ("", ""))

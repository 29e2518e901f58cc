"""The commands with each algorithm."""

import json
import shlex
from pathlib import Path

import pytest
import yaml

import paceline
from paceline.runs.tensorboard import tagged

SMALL = ("--steps=200", "--net-arch=8", "--batch-size=8", "--seed=1", "--max-episode-steps=20")
OFF_POLICY = (*SMALL, "--learning-starts=50", "--buffer-size=1000")


def config_of(run):
    return yaml.safe_load(Path(run, "config.yaml").read_text())


def refusal(cli, *arguments):
    code, output, errors = cli("train", *arguments)
    assert (code, output) == (2, "")
    return errors


@pytest.mark.parametrize(
    ("algo", "env", "tags"),
    [
        (
            "sac",
            "Pendulum-v1",
            "train/actor_loss train/critic_loss train/ent_coef train/ent_coef_loss",
        ),
        ("td3", "Pendulum-v1", "train/actor_loss train/critic_loss"),
        ("dqn", "CartPole-v1", "train/loss rollout/exploration_rate"),
    ],
)
def test_train_report_resume_and_eval(cli, algo, env, tags):
    code, output, _ = cli("train", env, "--algo", algo, *OFF_POLICY, "--out=run")
    assert code == 0
    assert f"{env} with {algo.upper()}: 200 steps" in output
    assert all(f"{tag.partition('/')[2]} " in output for tag in [*tags.split()[:2], "/n_updates"])

    summary = json.loads(cli("train", "--out=run", "--resume", "--steps=300", "--json")[1])
    assert (summary["algo"], summary["steps"]) == (algo, 300)
    logged = tagged(summary["metrics"])
    assert logged.keys() >= {*tags.split(), "train/learning_rate", "train/n_updates"}
    assert all("/" in tag for tag in logged)
    assert cli("eval", "run", "--episodes=1")[0] == 0
    assert type(paceline.load("run")).__name__ == algo.upper()


def test_the_flag_overrides_the_files_algorithm(cli):
    Path("mine.yaml").write_text("env: Pendulum-v1\nalgo: sac\ntau: 0.5")
    assert cli("train", "--config=mine.yaml", *OFF_POLICY, "--out=a")[0] == 0
    flags = ("--algo=TD3", "--save-replay-buffer", "false")
    assert cli("train", "--config=mine.yaml", *flags, *OFF_POLICY, "--out=b")[0] == 0
    assert cli("train", "--config=b/config.yaml", "--out=c")[0] == 0
    assert [config_of(run)["algo"] for run in "abc"] == ["sac", "td3", "td3"]
    assert (config_of("c")["tau"], config_of("c")["save_replay_buffer"]) == (0.5, False)

    assert "A trains SAC and B trains TD3" in cli("compare", "a", "b")[1]
    assert "trains" not in cli("compare", "b", "c")[1]
    assert "algo was sac and is now ppo. Leave --algo out" in refusal(
        cli, "--algo=ppo", "--out=a", "--resume"
    )
    assert "algo was td3 and is now sac. Leave --config out" in refusal(
        cli, "--config=mine.yaml", "--out=b", "--resume"
    )
    with pytest.raises(ValueError, match=r"Use SAC \(--algo sac\) for that run"):
        paceline.PPO("Pendulum-v1").learn(64, out="a", resume=True, progress=False)


def test_the_printed_resume_command_goes_on_with_the_algorithm(cli):
    Path("sim.py").write_text(
        "import pathlib, gymnasium\n"
        "class Sim(gymnasium.Wrapper):\n"
        "    def __init__(self):\n"
        "        super().__init__(gymnasium.make('CartPole-v1'))\n"
        "        self.steps = 0\n"
        "    def step(self, action):\n"
        "        self.steps += 1\n"
        "        if self.steps == 170:\n"
        "            raise KeyboardInterrupt\n"
        "        return super().step(action)\n"
    )
    code, _, errors = cli("train", "sim.py:Sim", "--algo=dqn", *OFF_POLICY, "--normalize-obs")
    assert code == 130
    _, *command = shlex.split(errors.splitlines()[-1])
    code, output, _ = cli(*command)
    unwrapped = " ".join(output.split())  # The line begins with a path, so it may wrap anywhere.
    assert (code, "with DQN: 200 steps" in unwrapped) == (0, True)


def test_what_another_algorithm_has_is_refused_by_name(cli):
    assert "Only SAC, TD3 and DQN have it" in refusal(cli, "Pendulum-v1", "--tau=0.1")
    assert "Only DQN has it" in refusal(cli, "Pendulum-v1", "--algo=sac", "--no-double-q")
    assert "Only PPO has LSTMs" in refusal(cli, "x", "--algo=sac", "--lstm-hidden-size=8")
    assert "Only PPO has that one" in refusal(cli, "x", "--algo=sac", "--recipe=atari")
    assert "Did you mean --buffer-size?" in refusal(cli, "x", "--algo=sac", "--bufer-size=9")
    assert "Did you mean 'sac'?" in refusal(cli, "x", "--algo=sacc")
    Path("ball.yaml").write_text("behaviors: {Ball: {trainer_type: ppo}}")
    assert "SAC cannot follow. Use PPO" in refusal(cli, "x", "--algo=sac", "--config=ball.yaml")
    assert not Path("runs").exists()

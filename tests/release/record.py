"""Write down the release's interface, and have it store the samples in `samples/v1/release`.

This was run once, on release 0.1.0, as `PYTHONPATH=tests python -m release.record`. Its output must
never be made again by later code, since the tests would then compare that code with itself.
"""

import contextlib
import gzip
import inspect
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy
import yaml
from release import support
from release.support import INTERFACE, SAMPLES, TINY

import paceline
from paceline import PPO, Stream
from paceline.bench import bench
from paceline.report import compare, report

FUNCTIONS = """
    PPO.load PPO.learn PPO.predict PPO.value PPO.action_probs PPO.evaluate PPO.env_method PPO.save
    PPO.export PPO.close Stream Stream.send Stream.send_static Stream.mark_episode Stream.close
    Timer make profile race rollout span watch report.report report.compare bench.bench
"""
COMMANDS = "train eval export profile report compare race watch bench --install-completion"
RECIPES = "default-discrete default-continuous sb3 classic continuous atari ml-agents"
SUITES = "classic mujoco dmc atari atari5 atari-rllib"

RUNS = {
    "masked": {"env": "release.simulators:Board", "activation": "relu"},
    "dict": {
        "env": "release.simulators:Arm",
        "n_envs": 2,
        "workers": 2,
        "activation": "silu",
        "normalize_obs": True,
        "learning_rate": "release.simulators:halving",
    },
    "image": {
        "env": "paceline/Goal1DImage-v0",
        "encoder": [[2, 4, 4], [2, 3, 1, 1]],
        "features_dim": 4,
        "shared": "all",
    },
    "lstm": {
        "env": "paceline/Goal1DMemory-v0",
        "lstm_hidden_size": 3,
        "sequence_length": 4,
        "shared": "none",
    },
    "own-encoder": {"env": "CartPole-v1", "encoder": "release.simulators:encoder"},
}

SUITE_FILE = """\
envs: [CartPole-v1]
steps: 64
seeds: 1
recipe: sb3
settings: {n_steps: 32, batch_size: 32, n_epochs: 1, net_arch: [2], max_episode_steps: 25}
variants:
  base: {}
  quick: {learning_rate: 1e-2}
references:
  CartPole-v1: {published: 20, published_std: 2}
scale: [0, 25]
notes: [A sample.]
"""

PROGRAM = """\
import sys
import time

import gymnasium as gym

from paceline import span


class Slow(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        time.sleep(float(sys.argv[1]))
        return 0, {}

    def step(self, action):
        with span("physics"):
            time.sleep(0.002)
        return 0, 0.0, False, False, {}


env = Slow()
for episode in range(20):
    env.reset()
    for step in range(10):
        env.step(0)
"""


def command(*arguments):
    line = [sys.executable, "-m", "paceline", *arguments]
    return subprocess.run(line, capture_output=True, text=True, check=True).stdout


def write_interface(name, data, comment, flow_style=None):
    text = yaml.safe_dump(data, sort_keys=False, default_flow_style=flow_style, width=96)
    (INTERFACE / f"{name}.yaml").write_text(f"# {comment}\n{text}")


def differences(settings, defaults):
    return {name: value for name, value in settings.items() if value != defaults[name]}


def record_interface():
    defaults = PPO("CartPole-v1", recipe="sb3", seed=1).settings
    recipes = {}
    for recipe in RECIPES.split():
        recipes[recipe] = differences(PPO("CartPole-v1", recipe=recipe, seed=1).settings, defaults)
    chosen = {}
    for env in ("CartPole-v1", "Pendulum-v1", "paceline/Goal1DImage-v0", "ALE/Pong-v5"):
        chosen[env] = differences(PPO(env, seed=1).settings, defaults)
    data = {"defaults": {**defaults, "seed": None}, "recipes": recipes, "without_a_recipe": chosen}
    comment = "Every setting's default, and where each recipe differs from those."
    write_interface("settings", data, comment, flow_style=False)

    signatures = {"PPO": [each for each in support.parameters("PPO") if each.name not in defaults]}
    signatures |= {name: support.parameters(name) for name in FUNCTIONS.split()}
    data = {name: str(inspect.Signature(each)) for name, each in signatures.items()}
    comment = "Every public function and class. PPO also takes each setting by keyword."
    write_interface("signatures", data, comment, flow_style=False)

    data = {name: support.flags_in(command(name, "--help")) for name in COMMANDS.split()}
    write_interface("flags", data, "Every command's flags. bench also takes those of the settings.")

    data = {}
    for suite in SUITES.split():
        listing = bench(suite, dry_run=True).to_dict()
        seeds = max(run["seed"] for run in listing["runs"])
        data[suite] = {"steps": listing["steps"], "seeds": seeds, "envs": list(listing["envs"])}
    write_interface("suites", data, "The built-in suites.")


def interrupt_at_128_steps(agent, metrics):
    metrics["own"] = agent.steps / 2
    if agent.steps == 128:
        raise KeyboardInterrupt


def store_runs():
    """The MLP's run is interrupted half way, and the others finish."""
    agent = PPO(
        "Pendulum-v1",
        **TINY,
        n_envs=2,
        env_kwargs={"g": 9.81},
        max_episode_steps=20,
        learning_rate=0.01,
        lr_schedule="linear",
        eval_every=64,
        eval_episodes=1,
        save_every=64,
    )
    with contextlib.suppress(KeyboardInterrupt):
        agent.learn(256, out="runs/mlp", callback=interrupt_at_128_steps, progress=False)
    for name, settings in RUNS.items():
        common = {"learning_rate": 0.01, "ortho_init": False, "max_episode_steps": 12}
        PPO(**{**TINY, **common, **settings}).learn(64, out=f"runs/{name}", progress=False)


def store_encoder(name):
    """These networks are large, so each tensor repeats 31 random values, which compress well."""
    size = len(support.OBSERVATIONS[name][0])
    path = Path(f"{name}.safetensors")
    settings = {"env_kwargs": {"image_size": size}, "encoder": name, "features_dim": 4}
    PPO("paceline/Goal1DDiscrete-v0", **TINY, **settings).save(path)
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
    rng = np.random.default_rng(0)
    tensors = safetensors.numpy.load_file(path)
    for key, tensor in sorted(tensors.items()):
        if key.startswith("obs."):
            continue
        values = rng.uniform(-2, 2, 31) / np.sqrt(np.prod(tensor.shape[1:]))
        tensors[key] = np.resize(values - values.mean(), tensor.shape).astype(np.float32)
    path.unlink()
    Path("encoders").mkdir(exist_ok=True)
    packed = gzip.compress(safetensors.numpy.save(tensors, metadata), mtime=0)
    Path(f"encoders/{path}.gz").write_bytes(packed)


def store_recording():
    with Stream("recording", fps=10) as stream:
        stream.send_static({"lines": [[(0, 0), (9, 0)]]})
        for number in range(4):
            if number == 2:
                stream.mark_episode()
            stream.send({"n": number, "cars": {"x": np.arange(2.0) + number, "y": np.ones(2)}})


def store_profiles():
    Path("program.py").write_text(PROGRAM)
    command("profile", "--out", "profiles/before", "program.py", "0")
    command("profile", "--out", "profiles/after", "program.py", "0.015")
    Path("program.py").unlink()


def remove_traces_of_this_machine():
    for path in Path().rglob("status.json"):
        status = {**support.read_json(path), "host": "example"}
        path.write_text(json.dumps(status, separators=(",", ":")) + "\n")
    for path in Path("profiles").rglob("profile.json"):
        text = path.read_text().replace(f"{Path.cwd()}/", "/project/")
        path.write_text(re.sub(r'"/[^"]*/(lib/python3[^/]*|src)/', '"/python/', text))
    for path in [*Path().rglob(".lock"), *Path().rglob("log.txt")]:
        path.unlink()


def record_expectations():
    expected = {"policies": {}, "more_policies": {}}
    for name in support.OBSERVATIONS:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            agent = support.load(name, support.policy_path(name))
        expected["policies"][name] = support.answers(name, agent)
    for file in ("best.safetensors", "policies/policy-64.safetensors"):
        expected["more_policies"][file] = support.answers("mlp", PPO.load(f"runs/mlp/{file}"))
    expected["suite"] = report("suite").to_dict()
    comparison = compare("profiles/before", "profiles/after").to_dict()
    expected["comparison"] = {key: comparison[key] for key in comparison if key not in ("a", "b")}
    Path("expected.json").write_text(json.dumps(expected, indent=1) + "\n")


def main():
    if paceline.__version__ != "0.1.0" or SAMPLES.exists():
        sys.exit(f"Only release 0.1.0 may write {SAMPLES}, and only once.")
    SAMPLES.mkdir()
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])
    os.chdir(SAMPLES)
    record_interface()
    store_runs()
    for name in support.BUILT_IN_ENCODERS:
        store_encoder(name)
    Path("sample.yaml").write_text(SUITE_FILE)
    bench("sample.yaml", out="suite", jobs=1, progress=False)
    store_recording()
    store_profiles()
    remove_traces_of_this_machine()
    record_expectations()


if __name__ == "__main__":
    main()

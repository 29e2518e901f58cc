"""Hold the stand-in player and paceline's side of the protocol to ML-Agents and to Unity's files.

It needs the two variables that `unity.py` describes.
"""

import contextlib
import io
import json
import pickle
import statistics
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import verdict
from benchmarks.unity import given_path, in_mlagents, learn_in_mlagents
from tests.unity_player import build

_PLAYED = {
    "balance": ["balance", "--max-decisions", 30],
    "balance, protocol 1.0": ["balance", "--protocol", "1.0.0"],
    "couriers": ["couriers", "--scouts-from", 50],
    "cameras": ["cameras"],
}
_PARAMETERS = """{
    gravity: {sampler_type: uniform, sampler_parameters: {min_value: 7, max_value: 12, seed: 1}},
    scale: {sampler_type: multirangeuniform,
            sampler_parameters: {intervals: [[0.7, 0.8], [1, 2]], seed: 2}},
    wind: {sampler_type: gaussian, sampler_parameters: {mean: 1, st_dev: 2, seed: 3}},
    mass: 2.5}"""
_COURIERS = """
default_settings:
  trainer_type: ppo
  hyperparameters: {batch_size: 64, buffer_size: 1024}
  network_settings: {hidden_units: 32}
  max_steps: 30000
  summary_freq: 5000
behaviors: {Courier: {}}
"""
_OUTCOMES = ("running", "terminated", "truncated")
_DEMO_HEADER_BYTES = 33
_LEAST_FILES = 21


def _largest_error(ours, theirs):
    """Compare two entries. Return the largest difference between their observations."""
    (*our_facts, observations, our_mask), (*their_facts, recorded, their_mask) = ours, theirs
    if their_mask is not None and all(their_mask):
        our_mask = our_mask or their_mask
    if (our_facts, our_mask) != (their_facts, their_mask):
        raise AssertionError(f"We have {our_facts, our_mask}, and they {their_facts, their_mask}.")
    errors = [0.0]
    for array, (shape, data) in zip(observations, recorded, strict=True):
        scaled = array.astype(np.float32) / 255 if array.dtype == np.uint8 else array
        assert scaled.shape == shape, (scaled.shape, shape)
        errors.append(np.abs(scaled.ravel() - np.frombuffer(data, np.float32)).max(initial=0))
    return max(errors)


def _comparable(observation, info):
    mask = info["action_mask"].tolist() if info else None
    return (observation if isinstance(observation, tuple) else (observation,)), mask


def _report(title, errors):
    """A grey pixel is the mean of three colours, which paceline rounds to a byte."""
    text = f"  {title}: {len(errors):,} entries agree, observations to within {max(errors):.2g}"
    return verdict(text, max(errors) <= 0.5 / 255)


def _as_action(continuous, discrete):
    if continuous and discrete:
        return {"continuous": continuous, "discrete": discrete}
    return continuous or discrete


def _same_play(title, game, folder):
    """ML-Agents plays at random. We then take the same actions, in a player with the same seed."""
    from paceline.envs.unity.opening import open_game
    from paceline.settings.unity.parameters import env_parameters

    player, result = build(folder, *game), folder / "played"
    in_mlagents("play", player, 500, result)
    record, their_statistics = pickle.loads(result.read_bytes())
    options = {"no_graphics": False, "env_args": ["-logFile", str(folder / "ours.log")]}
    game = open_game(f"unity:{player}", options, env_parameters(_PARAMETERS), 0, seed=7)
    errors = []
    with contextlib.closing(game):
        entries = game.reset(None)
        for step, (recorded, actions) in enumerate(record, 1):
            theirs = [(f"{name.split('?')[0]}?id={id_}", *rest) for name, id_, *rest in recorded]
            ours = [
                (agent, _OUTCOMES[outcome], reward, *_comparable(observation, info))
                for agent, observation, reward, outcome, info in entries
            ]
            pairs = zip(
                *(sorted(each, key=lambda e: e[:2]) for each in (ours, theirs)), strict=True
            )
            errors += [_largest_error(*pair) for pair in pairs]
            if step < len(record):
                entries = game.step(
                    {
                        f"{name.split('?')[0]}?id={id_}": _as_action(*action)
                        for (name, id_), action in actions.items()
                    }
                )
        our_statistics = game.take_statistics().aggregated()
    aggregate = {"AVERAGE": statistics.fmean, "SUM": sum, "MOST_RECENT": lambda each: each[-1]}
    assert set(our_statistics) == set(their_statistics)
    for name, (values, kind) in their_statistics.items():
        assert np.isclose(our_statistics[name], aggregate[kind](values)), name
    # Apart from its own arguments, the player must have been told the same by both.
    ours, theirs = (path.read_text() for path in (folder / "ours.log", folder / "played.log"))
    assert [json.loads(line) for line in ours.splitlines()[1:]] == [
        json.loads(line) for line in theirs.splitlines()[1:]
    ]
    return _report(title, errors)


def _demo_messages(path):
    """Yield the messages after a recording's header. Each follows its length, as a varint."""
    stream = io.BytesIO(path.read_bytes()[_DEMO_HEADER_BYTES:])
    while first := stream.read(1):
        digits = [first[0]]
        while digits[-1] >= 128:
            digits.append(stream.read(1)[0])
        yield stream.read(sum((digit & 127) << 7 * place for place, digit in enumerate(digits)))


def _same_demo(path, folder):
    from paceline.envs.spaces.actions import ActionPlan
    from paceline.envs.unity.behaviors import Behavior
    from paceline.envs.unity.messages import CLASSES

    in_mlagents("demo", path, folder / "demo")
    their_actions, recorded = pickle.loads((folder / "demo").read_bytes())
    parameters, *pairs = _demo_messages(path)
    # A pair has its agent's info in field 1, and so reads as a list of one.
    agents = [CLASSES["AgentInfos"].FromString(pair).agents[0] for pair in pairs[: len(recorded)]]
    behavior = Behavior(CLASSES["BrainParameters"].FromString(parameters), agents[0])
    plan = ActionPlan(behavior.spaces.action)
    assert (plan.n_gaussian, plan.heads) == their_actions
    errors = []
    for agent, theirs in zip(agents, recorded, strict=True):
        outcome = _OUTCOMES[agent.done and 1 + agent.max_step_reached]
        info = {} if agent.done else behavior.info_of(agent)
        seen = _comparable(behavior.observation_of(agent), info)
        ours = ("", agent.id, outcome, agent.reward + agent.group_reward, *seen)
        errors.append(_largest_error(ours, theirs))
    return _report(path.name, errors)


def _files_that_are_read(configs):
    from paceline.algorithms.table import schema_of
    from paceline.base.errors import InputError
    from paceline.settings.config import read_config

    files = sorted(configs.glob("*/*.yaml"))
    n_read = 0
    for file in files:
        try:
            read_config(file, schema_of, env="unity:editor")
            n_read += 1
        except InputError as error:
            print(f"    {str(error).removeprefix(f'{configs}/')[:110]}")
    return verdict(f"  {n_read} of {len(files)} trainer files are read", n_read >= _LEAST_FILES)


def _interface_of(path):
    import onnx

    model = onnx.load(path)
    ports = {
        port.name: (
            port.type.tensor_type.elem_type,
            [each.dim_value for each in port.type.tensor_type.shape.dim[1:]],
        )
        for port in (*model.graph.input, *model.graph.output)
    }
    constants = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "Identity" and node.input[0] in constants:
            constants[node.output[0]] = constants[node.input[0]]
    values = {name: constants[name].tolist() for name in ports if name in constants}
    return model.opset_import[0].version, ports, values


def _same_interface(path, folder):
    """Export an untrained policy for the real model's spaces."""
    import gymnasium as gym

    from paceline import PPO

    opset, ports, constants = _interface_of(path)
    sensors = [gym.spaces.Box(-1, 1, ports[name][1]) for name in ports if name.startswith("obs_")]
    env = gym.Env()
    env.observation_space = gym.spaces.Tuple(sensors)
    if "action_masks" in ports:
        env.action_space = gym.spaces.Discrete(*ports["action_masks"][1])
    else:
        env.action_space = gym.spaces.Box(-1, 1, ports["continuous_actions"][1])
    memory = int(constants["memory_size"][0]) // 2 or None
    PPO(env, lstm_hidden_size=memory).export(folder / "ours.onnx", unity=True)
    our_opset, our_ports, our_constants = _interface_of(folder / "ours.onnx")
    # The oldest of the models has no deterministic outputs.
    added = [name for name in our_ports if name not in ports and "deterministic" not in name]
    is_same = (opset, constants) == (our_opset, our_constants) and not added
    is_same &= all(our_ports.get(name) == port for name, port in ports.items())
    return verdict(f"  {path.name}: the same opset, inputs, outputs and constants", is_same)


def _they_learn_couriers(folder):
    (folder / "couriers.yaml").write_text(_COURIERS)
    player = build(folder, "couriers")
    first, *_, last = learn_in_mlagents("couriers.yaml", player, "--seed=0", folder=folder)
    return verdict(f"  mlagents-learn on couriers: from {first} to {last}", last > 1.5 * first)


def run(only, _rounds):
    files = given_path("MLAGENTS_FILES")
    checks = {title: (_same_play, title, game) for title, game in _PLAYED.items()}
    checks |= {path.name: (_same_demo, path) for path in sorted(files.glob("demos/*.demo"))}
    checks |= {path.name: (_same_interface, path) for path in sorted(files.glob("models/*.onnx"))}
    checks["learning"] = (_they_learn_couriers,)
    print("\nUnity: against ML-Agents' own packages and files")
    for title, (check, *arguments) in checks.items():
        if only in title:
            with tempfile.TemporaryDirectory() as folder:
                yield check(*arguments, Path(folder))
    if only in "trainer files":
        yield _files_that_are_read(files / "config")

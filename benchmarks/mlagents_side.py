"""Runs in ML-Agents' own Python, which has no paceline: mlagents_side.py COMMAND ARGUMENTS...

Results are pickled as plain values and bytes, since the two sides have different NumPys.
"""

import itertools
import pickle
import sys
from pathlib import Path

import grpc._server
import numpy as np


def keep_to_loopback():
    """ML-Agents listens on every interface. Its workers are forks, and so inherit this."""
    add_port = grpc._server._Server.add_insecure_port
    grpc._server._Server.add_insecure_port = lambda server, address: add_port(
        server, address.replace("[::]", "127.0.0.1")
    )


def plain(array):
    array = np.asarray(array, np.float32)
    return array.shape, array.tobytes()


def learn(*arguments):
    from mlagents.trainers import learn

    learn.run_cli(learn.parse_command_line(list(arguments)))


def demo(path, result):
    from mlagents.trainers.demo_loader import load_demonstration
    from mlagents_envs.rpc_utils import steps_from_proto

    spec, pairs, _ = load_demonstration(path)
    # These packages refuse a recording from before images had their channels first. So they are
    # told the newer shape, and their result is turned back.
    images = [n for n, each in enumerate(spec.observation_specs) if each.shape[2:] == (3,)]
    for index in images:
        sensor = spec.observation_specs[index]
        spec.observation_specs[index] = sensor._replace(shape=(3, *sensor.shape[:2]))
    records = []
    for pair in pairs:
        for index in images:
            pair.agent_info.observations[index].shape[:] = spec.observation_specs[index].shape
        both_steps = steps_from_proto([pair.agent_info], spec)
        for steps, index in itertools.product(both_steps, images):
            steps.obs[index] = np.moveaxis(steps.obs[index], 1, 3)
        records += entries_of("", *both_steps)
    actions = (spec.action_spec.continuous_size, tuple(spec.action_spec.discrete_branches))
    Path(result).write_bytes(pickle.dumps((actions, records)))


def entries_of(behavior, decisions, terminals):
    """Each entry is a behaviour, an id, an outcome, a reward, observations and a mask."""
    entries = []
    for steps in (terminals, decisions):
        for row, agent in enumerate(steps.agent_id.tolist()):
            outcome, legal = "running", None
            if steps is terminals:
                outcome = "truncated" if steps.interrupted[row] else "terminated"
            elif steps.action_mask is not None:
                legal = np.concatenate([~branch[row] for branch in steps.action_mask]).tolist()
            reward = float(steps.reward[row]) + float(steps.group_reward[row])
            observations = [plain(each[row]) for each in steps.obs]
            entries.append((behavior, agent, outcome, reward, observations, legal))
    return entries


def play(build, steps, result):
    """Act at random, and record the entries that lead to each step and the actions taken in it."""
    from mlagents_envs.base_env import ActionTuple
    from mlagents_envs.environment import UnityEnvironment
    from mlagents_envs.side_channel.engine_configuration_channel import (
        EngineConfig,
        EngineConfigurationChannel,
    )
    from mlagents_envs.side_channel.environment_parameters_channel import (
        EnvironmentParametersChannel,
    )
    from mlagents_envs.side_channel.stats_side_channel import StatsSideChannel

    engine, parameters = EngineConfigurationChannel(), EnvironmentParametersChannel()
    statistics = StatsSideChannel()
    engine.set_configuration(EngineConfig(84, 84, 5, 20, -1, 60))
    parameters.set_uniform_sampler_parameters("gravity", 7, 12, 1)
    parameters.set_multirangeuniform_sampler_parameters("scale", [(0.7, 0.8), (1, 2)], 2)
    parameters.set_gaussian_sampler_parameters("wind", 1, 2, 3)
    parameters.set_float_parameter("mass", 2.5)
    env = UnityEnvironment(
        build,
        seed=7,
        side_channels=[engine, parameters, statistics],
        additional_args=["-logFile", f"{result}.log"],
    )
    rng = np.random.default_rng(0)
    env.reset()
    record, entries = [], []
    while True:
        actions = {}
        for name, spec in env.behavior_specs.items():
            decisions, terminals = env.get_steps(name)
            entries += entries_of(name, decisions, terminals)
            n_agents, sizes = len(decisions), spec.action_spec
            continuous = rng.uniform(-1, 1, (n_agents, sizes.continuous_size)).astype(np.float32)
            discrete = np.zeros((n_agents, sizes.discrete_size), np.int32)
            for branch, forbidden in enumerate(decisions.action_mask or ()):
                discrete[:, branch] = np.where(forbidden, 0, rng.random(forbidden.shape)).argmax(1)
            env.set_actions(name, ActionTuple(continuous, discrete))
            for row, agent in enumerate(decisions.agent_id.tolist()):
                actions[name, agent] = (continuous[row].tolist(), discrete[row].tolist())
        if actions:
            record.append((entries, actions))
            entries = []
        if len(record) == int(steps):
            break
        env.step()
    env.close()
    values = {
        name: ([value for value, _ in each], each[0][1].name)
        for name, each in statistics.get_and_reset_stats().items()
    }
    Path(result).write_bytes(pickle.dumps((record, values)))


if __name__ == "__main__":
    keep_to_loopback()
    {"learn": learn, "demo": demo, "play": play}[sys.argv[1]](*sys.argv[2:])

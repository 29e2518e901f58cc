"""The stored runs of SAC and DQN can be loaded, and go on with their replay buffers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from toys import rows_in, train

from paceline import DQN, SAC

SAMPLES = Path(__file__).parents[2] / "samples/v1/replay"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())


@pytest.mark.filterwarnings("error:The replay buffer")
@pytest.mark.parametrize(
    ("name", "agent_type", "env"), [("sac", SAC, "Pendulum-v1"), ("dqn", DQN, "CartPole-v1")]
)
def test_version_1_run_with_a_replay_buffer(name, agent_type, env):
    expected = EXPECTED[name]
    run = shutil.copytree(SAMPLES / name, "run")
    action, _ = agent_type.load(run).predict(expected["observation"])
    assert action == pytest.approx(expected["action"], abs=1e-6)

    agent = agent_type(env)
    assert train(agent, 120, out=run, resume=True) == []
    buffer = agent._session._replay
    assert (buffer.first, buffer.end) == (56, 120)
    sums = buffer.records[:, : buffer.layout.next_mask].sum(0, dtype=np.float64)
    assert sums == pytest.approx(expected["column_sums"])
    assert buffer.successors.sum() == expected["links"]
    updates = agent._session.state.trainer_state.adam_steps

    train(agent, 160, out=run, resume=True)
    assert rows_in(run)[-1]["steps"] == 160
    assert agent._session.state.trainer_state.adam_steps > updates > 0

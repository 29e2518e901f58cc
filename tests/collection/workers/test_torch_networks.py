"""Workers that act with a PyTorch network."""

import numpy as np
import pytest
from toys import quick, state_of, train

pytestmark = [pytest.mark.slow, pytest.mark.extras]

IMAGES_WITH_AN_LSTM = {
    "env": "paceline/Goal1DImage-v0",
    "lstm_hidden_size": 4,
    "features_dim": 8,
    "n_envs": 3,
    "threads": 1,
    "max_episode_steps": 9,
}


def state_after_training(**settings):
    with quick(**IMAGES_WITH_AN_LSTM, **settings) as agent:
        train(agent, 192)
    return state_of(agent)


@pytest.fixture
def torch_state_restored():
    """Workers in threads share PyTorch's global state, and restore it in no particular order."""
    import torch

    count = torch.get_num_threads()
    with torch.random.fork_rng(devices=[]):
        yield
    torch.set_num_threads(count)


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.usefixtures("threads", "torch_state_restored")
def test_workers_change_what_is_learned_only_by_rounding(overlap):
    # Overlapping always needs a worker, and starts one if none is asked for.
    expected = state_after_training(workers=0, overlap=overlap)
    found = state_after_training(workers=2, overlap=overlap)
    assert found.trainer_state.adam_steps == expected.trainer_state.adam_steps
    for name, weight in expected.policy.weights.items():
        np.testing.assert_allclose(found.policy.weights[name], weight, atol=5e-6, err_msg=name)

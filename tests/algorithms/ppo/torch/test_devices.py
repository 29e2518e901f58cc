"""Devices and threads. Without a GPU, PyTorch's `meta` device stands in: reading from it raises."""

import math

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from toys import mixed_env, quick, state_of, train

from paceline.algorithms.ppo.settings import ScheduledValues
from paceline.algorithms.ppo.torch.learner import TorchLearner
from paceline.networks.compute import Compute

IMAGES = "paceline/Goal1DImage-v0"
SCHEDULED = ScheduledValues(1e-2, 0.2, 0.2, 0.01)


def compute(env="CartPole-v1", **settings):
    return quick(env, **settings)._session.resolved.compute


class Uploads(TorchDispatchMode):
    """Records each tensor that is copied from the CPU."""

    def __init__(self):
        super().__init__()
        self.arrays = []

    def __torch_dispatch__(self, function, _types, arguments=(), options=None):
        if function is torch.ops.aten._to_copy.default and arguments[0].is_cpu:
            self.arrays.append(arguments[0])
        return function(*arguments, **(options or {}))


@pytest.mark.slow
def test_images_are_uploaded_once_as_bytes_and_the_minibatch_loop_transfers_nothing(torch_batches):
    """Like MPS, `meta` has no `foreach` kernels, so this also shows that none is demanded."""
    agent = quick(mixed_env(), lstm_hidden_size=4, batch_size=8, target_kl=0.1)
    train(agent, 32)
    learner = TorchLearner(
        state_of(agent).policy, None, agent._session.settings, Compute("torch", "meta", 1)
    )
    with Uploads() as upload:
        samples = learner._upload(torch_batches[0])
    assert [each.dtype for each in upload.arrays if each.numel() >= 32 * 1200] == [torch.uint8]
    assert samples.images[0].dtype == torch.uint8
    minibatches = learner._shuffle(samples, torch_batches[0], np.random.default_rng(0))
    with Uploads() as loop:
        table = learner._epoch(samples, minibatches, SCHEDULED, lambda: None)
    assert len(table) == 4
    assert table.is_meta
    assert loop.arrays == []


def test_cancelling_steps_on_the_device_gives_the_same_update_as_stopping(torch_batches):
    agent = quick(learner="torch", batch_size=4, n_epochs=9, target_kl=0.002)
    state = state_of(agent)
    resolved = agent._session.resolved
    train(agent, 32)
    updates = []
    for reads_kl_flag in (True, False):
        learner = TorchLearner(state.policy, None, resolved.settings, resolved.compute)
        learner._reads_kl_flag = reads_kl_flag
        updates.append(
            learner.update(
                torch_batches[0], SCHEDULED, np.random.default_rng(0), lambda _: math.inf
            )
        )
    stopped, cancelled = updates
    assert len(stopped.minibatch_s) < len(cancelled.minibatch_s)
    assert stopped.losses == cancelled.losses
    assert stopped.adam.steps == cancelled.adam.steps
    np.testing.assert_equal(dict(stopped.weights), dict(cancelled.weights))


@pytest.mark.parametrize("gpu", ["cuda", "mps"])
def test_auto_takes_a_gpu_for_images_only(monkeypatch, gpu):
    for name in ("cuda", "mps"):
        monkeypatch.setattr(f"torch.{name}.is_available", lambda name=name: name == gpu)
    assert compute(IMAGES).device == gpu
    assert compute(IMAGES, dtype="float64").device == {"cuda": "cuda", "mps": "cpu"}[gpu]
    assert compute(IMAGES, device="cpu").device == "cpu"
    assert compute()[:2] == ("fused", "cpu")
    assert compute(learner="torch").device == compute(lstm_hidden_size=8).device == "cpu"


@pytest.mark.parametrize("device", ["cuda", "cuda:1", "mps"])
def test_an_absent_device_is_refused_before_anything_is_written(cli, monkeypatch, tmp_path, device):
    for name in ("cuda", "mps"):
        monkeypatch.setattr(f"torch.{name}.is_available", lambda: False)
    code, _, errors = cli("train", "CartPole-v1", "--device", device)
    assert code == 2
    assert list(tmp_path.iterdir()) == []
    assert f"device={device} is not available" in errors


def test_pytorchs_thread_count_is_set_during_training_and_then_restored():
    counts = set()

    class Counting(torch.nn.Module):
        def forward(self, x):
            # Building the network passes three rows through it, to find the features' shape.
            if len(x) != 3:
                counts.add(torch.get_num_threads())
            return x

    before = torch.get_num_threads()
    agent = quick(encoder=Counting, threads=before + 1)
    counts.clear()
    train(agent, 32)
    assert counts == {before + 1}
    assert torch.get_num_threads() == before

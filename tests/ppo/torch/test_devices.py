"""Devices and threads. Without a GPU, PyTorch's `meta` device stands in: reading from it raises."""

import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.utils._python_dispatch import TorchDispatchMode
from toys import Sampled, quick, state_of, train

from paceline.ppo.compute import Compute
from paceline.ppo.torch.learner import TorchLearner
from paceline.settings.schedules import Rates

IMAGES = "paceline/Goal1DImage-v0"
RATES = Rates(1e-2, 0.2, 0.2, 0.01)


def everything():
    observations = spaces.Dict(
        eye=spaces.Box(0, 255, (20, 20, 3), np.uint8), gear=spaces.Discrete(3)
    )
    return Sampled(observations, spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.Box(-1, 1)]))


def compute(env="CartPole-v1", **settings):
    return quick(env, **settings)._session.setup.compute


class Crossings(TorchDispatchMode):
    """Notes each CPU array that an operation is given."""

    def __init__(self):
        super().__init__()
        self.arrays = []

    def __torch_dispatch__(self, function, _types, arguments=(), options=None):
        if function is torch.ops.aten._to_copy.default and arguments[0].is_cpu:
            self.arrays.append(arguments[0])
        return function(*arguments, **(options or {}))


def test_images_cross_once_as_bytes_and_the_minibatch_loop_neither_reads_nor_sends(batches):
    """Like MPS, `meta` has no `foreach` kernels, so this also shows that none is demanded."""
    agent = quick(everything(), lstm_hidden_size=4, batch_size=8, target_kl=0.1)
    train(agent, 32)
    learner = TorchLearner(
        state_of(agent), agent._session.setup.settings, Compute("torch", "meta", 1)
    )
    with Crossings() as upload:
        samples = learner._upload(batches[0])
    assert [each.dtype for each in upload.arrays if each.numel() >= 32 * 1200] == [torch.uint8]
    assert samples.images[0].dtype == torch.uint8
    minibatches = learner._shuffle(samples, batches[0], np.random.default_rng(0))
    with Crossings() as loop:
        table = learner._epoch(samples, minibatches, RATES, lambda: None)
    assert (len(table), table.is_meta, loop.arrays) == (4, True, [])


def test_cancelling_steps_on_the_device_equals_stopping(batches):
    agent = quick(learner="torch", batch_size=4, n_epochs=9, target_kl=0.002)
    state, setup = state_of(agent), agent._session.setup
    train(agent, 32)
    updates = []
    for may_read_back in (True, False):
        learner = TorchLearner(state, setup.settings, setup.compute)
        learner._may_read_back = may_read_back
        updates.append(
            learner.update(batches[0], RATES, np.random.default_rng(0), lambda _: math.inf)
        )
    stopped, cancelled = updates
    assert len(stopped.minibatch_s) < len(cancelled.minibatch_s)
    assert (stopped.losses, stopped.adam.steps) == (cancelled.losses, cancelled.adam.steps)
    np.testing.assert_equal(stopped.weights, cancelled.weights)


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
    assert (code, list(tmp_path.iterdir())) == (2, [])
    assert f"device={device} is not available" in errors


def test_threads_are_limited_while_it_works_and_restored():
    counts = set()

    class Counting(torch.nn.Module):
        def forward(self, x):
            if len(x) != 3:  # Three rows find the shape of the features, as the network is built.
                counts.add(torch.get_num_threads())
            return x

    before = torch.get_num_threads()
    agent = quick(encoder=Counting, threads=before + 1)
    counts.clear()
    train(agent, 32)
    assert (counts, torch.get_num_threads()) == ({before + 1}, before)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_learns_what_the_cpu_does():
    agents = [
        quick(everything(), lstm_hidden_size=4, device=device, dtype="float64", target_kl=0.1)
        for device in ("cpu", "cuda")
    ]
    for agent in agents:
        train(agent, 32)
    for name, weight in state_of(agents[0]).policy.weights.items():
        np.testing.assert_allclose(state_of(agents[1]).policy.weights[name], weight, atol=1e-4)

"""`make test-gpu` runs these on CUDA. `make test` runs most of them on the CPU too."""

import numpy as np
import pytest
import torch
from toys import mixed_env, quick, state_of, train

import paceline
from paceline.bench import bench
from paceline.networks.torch.transfer import Snapshot, upload

IMAGES = "paceline/Goal1DImage-v0"
N_GPUS = torch.cuda.device_count()
pytestmark = pytest.mark.slow


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")  # For the processes that a test starts.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield request.param


def assert_close(first, second, tolerance=2e-4):
    for name, weight in state_of(first).policy.weights.items():
        other = state_of(second).policy.weights[name]
        np.testing.assert_allclose(other, weight, atol=tolerance, err_msg=name)


def test_an_upload_is_not_changed_by_reusing_its_array(device):
    array = np.zeros(2**20, np.float32)
    tensors = []
    for number in range(20):
        array[:] = number
        tensors.append(upload(array, torch.device(device), torch.float64))
    assert [tensor.unique().tolist() for tensor in tensors] == [[each] for each in range(20)]


@pytest.mark.parametrize(
    "settings",
    [
        {"lstm_hidden_size": 4},
        {"encoder": "small", "target_kl": 0.1},
        {"encoder": "impala", "shared": "none"},
        {"encoder": [[16, 4, 2, 1], [16, 3, 1, 1]], "shared": "all"},
    ],
    ids=str,
)
def test_float32_on_the_device_learns_what_float64_does_on_the_cpu(device, settings):
    exact = quick(mixed_env, features_dim=8, device="cpu", dtype="float64", **settings)
    agent = quick(mixed_env, features_dim=8, device=device, **settings)
    expected, found = train(exact, 32)[0], train(agent, 32)[0]
    assert_close(exact, agent)
    assert found["grad_norm"] == pytest.approx(expected["grad_norm"], rel=1e-2)


def test_weights_and_moments_stay_on_the_device_until_they_are_saved(device, monkeypatch):
    downloaded = []
    download = Snapshot.__getitem__
    monkeypatch.setattr(
        Snapshot, "__getitem__", lambda self, name: downloaded.append(name) or download(self, name)
    )
    seen = []

    def check(agent, _):
        assert set(downloaded) <= {"log_std"}
        weights = state_of(agent).policy.weights
        seen.append((weights, weights.tensors["actor.0.weight"].clone()))

    agent = quick(IMAGES, device=device)
    agent.learn(96, callback=check, progress=False)
    (earlier, before), _, _ = seen
    assert before.device.type == device
    np.testing.assert_array_equal(earlier["actor.0.weight"], before.cpu())
    assert not np.array_equal(state_of(agent).policy.weights["actor.0.weight"], before.cpu())
    assert type(state_of(agent).policy.weights) is dict


def test_a_run_with_workers_moves_between_the_device_and_the_cpu(device):
    with quick(IMAGES, device=device, n_envs=2, workers=1, overlap=True) as agent:
        train(agent, 128, out="run")
    assert_close(agent, paceline.load("run"), tolerance=0)
    for steps, name in ((192, "cpu"), (256, device)):
        with quick(IMAGES, device=name, workers=0, overlap=False) as resumed:
            train(resumed, steps, out="run", resume=True)
        assert state_of(resumed).trainer_state.adam_steps == steps // 16
    assert len(paceline.load("run").evaluate(episodes=2).returns) == 2


@pytest.mark.gpu
def test_images_are_learned_on_the_gpu():
    agent = paceline.PPO(IMAGES, device="cuda", n_envs=8, n_steps=64, seed=1)
    assert train(agent, 10_000)[-1]["mean_return"] > 0.8


@pytest.mark.gpu
@pytest.mark.skipif(N_GPUS < 2, reason="needs a GPU for each of two learners")
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_two_learners_on_two_gpus_learn_what_one_does(device):
    with (
        quick(mixed_env, device=device) as one,
        quick(mixed_env, device=device, n_learners=2) as two,
    ):
        train(one, 32)
        train(two, 32)
    assert_close(one, two)


@pytest.mark.gpu
def test_a_suite_runs_on_the_gpus():
    result = bench("classic", env="CartPole", seeds=2, steps=1024, device="cuda", progress=False)
    assert not result.failed

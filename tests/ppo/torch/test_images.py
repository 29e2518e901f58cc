"""Images: how they are stored, and the fast convolutions held to plain ones."""

import copy
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import assume, given
from hypothesis import strategies as st
from torch.nn import functional
from toys import Faulty, Sampled, quick, replacing, state_of, train

from paceline import PPO
from paceline.ppo.body import smallest_side
from paceline.ppo.torch.convolutions import Impala, Stack
from paceline.ppo.torch.runtime import using_threads
from paceline.settings.structures import Convolution


def image(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


def showing(space):
    return Sampled(space, spaces.Discrete(2))


def assert_same_function(encoder, plain, images):
    """In outputs and in gradients. `plain` works on scaled floats with channels first."""
    expected = plain(images.double() / 255)
    theirs = torch.autograd.grad(expected.square().sum(), list(encoder.parameters()))
    encoder.to(memory_format=torch.channels_last)
    arranged = encoder.arrange(images)
    found = encoder(arranged)
    assert arranged.dtype == torch.uint8
    torch.testing.assert_close(found, expected)
    ours = torch.autograd.grad(found.square().sum(), list(encoder.parameters()))
    torch.testing.assert_close(ours, theirs)


convolutions = st.builds(
    Convolution,
    st.integers(1, 5),
    st.sampled_from([1, 2, 3, 4, 6, 8]),
    st.integers(1, 4),
    st.sampled_from([0, 0, 1]),
)


@given(
    st.tuples(st.integers(1, 4), st.integers(20, 45), st.integers(20, 45)),
    st.lists(convolutions, min_size=1, max_size=3),
    st.booleans(),
)
def test_space_to_depth_with_channels_last_is_the_plain_convolution(shape, layers, leaky):
    assume(min(shape[1:]) >= smallest_side(layers))
    torch.manual_seed(0)
    encoder = Stack(shape, layers, 7, leaky).double()
    activate = functional.leaky_relu if leaky else functional.relu

    def plain(x):
        for convolution in encoder.convolutions:
            x = activate(convolution(x))
        return activate(encoder.linear(x.flatten(1)))

    assert_same_function(encoder, plain, torch.randint(256, (3, *shape), dtype=torch.uint8))


@pytest.mark.parametrize("offset", [0, 1])
def test_so_is_a_batch_of_atari_frames_that_moves_as_words_and_runs_in_pieces(offset):
    torch.manual_seed(0)
    encoder = Stack((4, 84, 84), (Convolution(3, 8, 4),), 7, leaky=False).double()

    def plain(x):
        return encoder.linear(encoder.convolutions[0](x).relu().flatten(1)).relu()

    frames = torch.randint(256, (offset + 70 * 4 * 84 * 84,), dtype=torch.uint8)
    assert_same_function(encoder, plain, frames[offset:].view(70, 4, 84, 84))


@given(
    st.tuples(st.integers(1, 70), st.integers(1, 4), st.integers(20, 33), st.integers(20, 33)),
    st.lists(convolutions, min_size=1, max_size=3),
    st.booleans(),
    st.integers(1, 3),
)
def test_our_own_kernels_are_the_plain_convolution_on_any_threads(shape, layers, leaky, threads):
    layers = [Convolution(32 * (1 + each.channels % 2), *each[1:3]) for each in layers]
    assume(min(shape[2:]) >= smallest_side(layers))
    torch.manual_seed(0)
    ours, images = Stack(shape[1:], layers, 7, leaky), torch.randint(256, shape, dtype=torch.uint8)
    is_changed = torch.rand(shape) < [1, 0.02, 0.002][threads - 1]  # Most is background, or none.
    images = images.where(is_changed, images[:1])
    plain, weights = copy.deepcopy(ours), torch.randn(len(images), 7)
    with mock.patch("paceline.ppo.torch.direct.is_faster", return_value=True):
        ours.use_own_kernels()
    assert ours._direct is not None

    def results(encoder):
        output = encoder(encoder.arrange(images))
        return output, *torch.autograd.grad((output * weights).sum(), list(encoder.parameters()))

    with using_threads(threads):
        actual = results(ours)
    for own, expected in zip(actual, results(plain.double()), strict=True):
        # Rounding may put one unit on the other side of its kink.
        assert (own - expected).norm() <= 2e-3 * expected.norm() + 1e-7
    torch.testing.assert_close(actual[0], results(plain)[0].float())


def test_impala_with_channels_last_is_the_plain_resnet():
    torch.manual_seed(0)
    encoder = Impala((3, 21, 30), 7).double()

    def plain(x):
        for convolution, _, *blocks in encoder.stages:
            x = functional.max_pool2d(convolution(x), 3, 2, 1)
            for block in blocks:
                x = x + block.second(block.first(x.relu()).relu())
        return encoder.linear(x.relu().flatten(1)).relu()

    assert_same_function(encoder, plain, torch.randint(256, (2, 3, 21, 30), dtype=torch.uint8))


@given(st.lists(convolutions, min_size=1, max_size=3))
def test_the_smallest_side_is_exact(layers):
    def fits(side):
        x = torch.zeros(1, 1, side, side)
        for _, kernel, stride, padding in layers:
            if x.shape[2] + 2 * padding < kernel:
                return False
            x = functional.avg_pool2d(functional.pad(x, [padding] * 4), kernel, stride)
        return True

    side = smallest_side(layers)
    assert fits(side)
    assert side == 1 or not fits(side - 1)


class Recording(torch.nn.Module):
    seen = None

    def forward(self, observation):
        Recording.seen = observation
        return observation.flatten(1)[:, :2]


@pytest.mark.parametrize(
    ("shape", "as_planes"),
    [
        ((3, 20, 24), lambda x: x),
        ((20, 24, 3), lambda x: x.transpose(2, 0, 1)),
        ((20, 24), lambda x: x[None]),
        ((2, 3, 20, 24), np.concatenate),
        ((2, 20, 24, 3), lambda x: np.concatenate(x.transpose(0, 3, 1, 2))),
    ],
)
def test_every_layout_is_stored_as_bytes_and_scaled_once(batches, shape, as_planes):
    agent = quick(showing(image(*shape)), encoder=Recording, normalize_obs=True)
    train(agent, 64)
    assert (batches[1].pixels.dtype, batches[1].pixels.max()) == (np.uint8, 255)
    assert batches[1].inputs.size == 0
    observation = image(*shape).sample()
    agent.predict(observation)
    np.testing.assert_allclose(Recording.seen[0], as_planes(observation) / 255, rtol=1e-6)


@pytest.mark.parametrize(
    "space",
    [
        image(19, 40, 3),
        image(128),
        spaces.Box(0, 1, (3, 20, 20), np.uint8),
        spaces.Box(0, 255, (3, 20, 20)),
    ],
)
def test_what_is_no_image_stays_a_vector(space):
    assert quick(showing(space))._session.setup.compute.learner == "fused"


def test_only_the_vector_of_a_dict_is_normalised(batches):
    space = spaces.Dict(
        eye=image(20, 20, 1), speed=spaces.Box(90, 110, (2,)), rear=image(3, 40, 36)
    )
    agent = quick(showing(space), normalize_obs=True)
    train(agent, 64)
    assert np.abs(batches[1].inputs).max() < 4
    assert batches[1].pixels.shape == (32, 20 * 20 + 3 * 40 * 36)
    weights = state_of(agent).policy.weights
    assert [len(weights[f"encoders.0.images.{n}.convolutions.0.bias"]) for n in (0, 1)] == [16, 32]


@pytest.mark.parametrize("mode", gym.vector.AutoresetMode)
def test_a_time_limit_bootstraps_from_the_true_last_image(batches, mode):
    def make():
        counter = Faulty(None, at=0, length=3, terminated=False, truncated=True)
        return gym.wrappers.TransformObservation(
            counter, lambda seen: np.full((20, 20), 80 * seen[0], np.uint8), image(20, 20)
        )

    env = gym.vector.SyncVectorEnv([make], autoreset_mode=mode)
    agent = quick(env, recipe="sb3", gamma=0.5, n_steps=8, batch_size=1)
    policy = state_of(agent).policy
    last = policy.plan.observations.flatten(np.full((1, 20, 20), 240), (1,))
    _, (value,), _ = policy._inference.run(last, np.zeros((1, 0), np.float32))
    train(agent, 6)
    assert abs(value) > 0.01
    assert batches[0].returns[2] == pytest.approx(1 + 0.5 * value, abs=1e-5)


@pytest.mark.parametrize(
    ("encoder", "side"),
    [("simple", 20), ("nature", 36), ("impala", 20), ([[8, 4, 2], [8, 3, 1, 1]], 20)],
    ids=str,
)
def test_the_image_variant_is_solved_with_each_encoder(encoder, side):
    agent = PPO(
        "paceline/Goal1DImage-v0",
        env_kwargs={"image_size": side},
        encoder=encoder,
        features_dim=32,
        n_envs=8,
        n_steps=32,
        n_epochs=3,
        threads=1,
        seed=1,
    )
    agent.learn(20_000, progress=False, callback=lambda _, row: (row["mean_return"] or 0) < 0.95)
    assert agent.steps < 20_000
    assert min(agent.evaluate(10).returns) > 0.9


@pytest.mark.parametrize(
    ("space", "settings", "message"),
    [
        (
            image(20, 50, 3),
            {"encoder": "nature"},
            "20x50 image, but encoder=nature needs 36x36.*simple",
        ),
        (
            spaces.Dict(eye=image(20, 20)),
            {"encoder": "[[8, 21, 1]]"},
            r"\['eye'\] is a 20x20.*21x21",
        ),
        (image(4), {"encoder": [[8, 3, 1]]}, "hold no image"),
        (image(20, 20), {"encoder": "natur"}, "Did you mean 'nature'"),
        (image(20, 20), {"encoder": [[8, 3]]}, r"\[\[channels, kernel, stride\]"),
        (image(20, 20), {"learner": "fused"}, "has images. Use learner=auto or torch"),
        (image(4), {"learner": "fused", "lstm_hidden_size": 8}, "has an LSTM. Use"),
        (image(4), {"shared": True, "net_arch": "pi=8 vf=4"}, "Give one list"),
        (image(3, 900, 900), {"n_steps": 10**6}, "rollout of n_steps=1,000,000.*GB"),
        (image(900, 900), {"encoder": [[4096, 1, 1]]}, "The network, with about.*GB"),
    ],
)
def test_bad_input(space, settings, message):
    with pytest.raises(ValueError, match=message):
        quick(showing(space), **settings)


@pytest.mark.parametrize("space", [image(16, 16), spaces.Box(0, 1, (3, 40, 40))])
def test_an_encoder_for_what_is_too_small_or_not_bytes_is_not_dropped_silently(space):
    with pytest.warns(UserWarning, match=r"encoder=nature is not used.*uint8.*at least 20"):
        quick(showing(space), encoder="nature")


def test_an_image_that_is_already_scaled_is_refused_and_whole_numbers_are_not():
    class Camera(Faulty):
        observation_space = image(20, 20)

        def observe(self):
            return np.full((20, 20), 7.0)

    with pytest.raises(ValueError, match=r"step 3: observation runs from 0\.5 to 0\.5.*0 to 255"):
        train(quick(Camera(replacing(0, np.full((20, 20), 0.5)))), 32)

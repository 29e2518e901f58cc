"""Image observations: how they are recognised, stored and learned from."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from toys import Counter, Faulty, Sampled, quick, replacing, state_of, train

from paceline import PPO
from paceline.networks.torch import convolutions, network, runtime


def image(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


def env_observing(space):
    return Sampled(space, spaces.Discrete(2))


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
def test_every_layout_is_stored_as_bytes_and_scaled_once(torch_batches, shape, as_planes):
    agent = quick(env_observing(image(*shape)), encoder=Recording, normalize_obs=True)
    train(agent, 64)
    assert torch_batches[1].pixels.dtype == np.uint8
    assert torch_batches[1].pixels.max() == 255
    assert torch_batches[1].inputs.size == 0
    observation = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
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
def test_a_space_that_is_not_an_image_stays_a_vector(space):
    assert quick(env_observing(space))._session.resolved.compute.learner == "fused"


def test_only_the_vector_of_a_dict_is_normalised(torch_batches):
    space = spaces.Dict(
        eye=image(20, 20, 1), speed=spaces.Box(90, 110, (2,)), rear=image(3, 40, 36)
    )
    agent = quick(env_observing(space), normalize_obs=True)
    train(agent, 64)
    assert np.abs(torch_batches[1].inputs).max() < 4
    assert torch_batches[1].pixels.shape == (32, 20 * 20 + 3 * 40 * 36)
    weights = state_of(agent).policy.weights
    assert [len(weights[f"encoders.0.images.{n}.convolutions.0.bias"]) for n in (0, 1)] == [16, 32]


@pytest.mark.parametrize("mode", gym.vector.AutoresetMode)
def test_a_time_limit_bootstraps_from_the_true_last_image(torch_batches, mode):
    def make():
        counter = Counter(length=3, terminated=False, truncated=True)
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
    assert torch_batches[0].returns[2] == pytest.approx(1 + 0.5 * value, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("encoder", "side"),
    [
        ("simple", 20),
        ("nature", 36),
        ("impala", 20),
        ([[8, 4, 2], [8, 3, 1, 1]], 20),
    ],
    ids=str,
)
def test_each_encoder_solves_goal1d_from_images(encoder, side):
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
def test_bad_input_is_refused_with_its_cause(space, settings, message):
    with pytest.raises(ValueError, match=message):
        quick(env_observing(space), **settings)


@pytest.mark.parametrize("space", [image(16, 16), spaces.Box(0, 1, (3, 40, 40))])
def test_an_encoder_that_is_not_used_gives_a_warning(space):
    with pytest.warns(UserWarning, match=r"encoder=nature is not used.*uint8.*at least 20"):
        quick(env_observing(space), encoder="nature")


def test_an_image_that_is_already_scaled_is_refused_and_whole_numbers_are_not():
    class Camera(Faulty):
        observation_space = image(20, 20)

        def observe(self):
            return np.full((20, 20), 7.0)

    with pytest.raises(ValueError, match=r"step 3: observation runs from 0\.5 to 0\.5.*0 to 255"):
        train(quick(Camera(replacing(0, np.full((20, 20), 0.5)))), 32)


@pytest.mark.parametrize("encoder", ["nature", "impala"])
def test_the_layout_for_mps_gives_the_same_values(monkeypatch, encoder):
    space = image(4, 40, 40)
    observation = np.random.default_rng(0).integers(0, 256, (3, *space.shape), np.uint8)
    expected = quick(env_observing(space), encoder=encoder).value(observation)
    layout = runtime.image_layout(torch.device("mps"))
    for module in (convolutions, network):
        monkeypatch.setattr(module, "image_layout", lambda _: layout)
    convolve, contiguous = torch.nn.functional.conv2d, []

    def spy(images, weight, *rest):
        contiguous.append(images.is_contiguous() and weight.is_contiguous())
        return convolve(images, weight, *rest)

    monkeypatch.setattr(torch.nn.functional, "conv2d", spy)
    values = quick(env_observing(space), encoder=encoder).value(observation)
    assert set(contiguous) == {True}
    np.testing.assert_allclose(values, expected, atol=1e-4)


class Dot(gym.Env):
    """One faint pixel lies on a background of any brightness. The action says in which half."""

    observation_space = gym.spaces.Box(0, 255, (1, 28, 28), np.uint8)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = self.np_random.integers(2)
        self.image = np.full((1, 28, 28), self.np_random.integers(200), np.uint8)
        self.image[0, self.np_random.integers(12, 16), 7 + 13 * self.side] += 50
        return self.image, {}

    def step(self, action):
        return self.image, float(action == self.side), True, False, {}


@pytest.mark.slow
def test_the_recipe_for_atari_soon_learns_to_see_a_single_pixel():
    agent = PPO(Dot, recipe="atari-fast", n_steps=16, seed=1)
    assert agent.learn(6000, progress=False).mean_return > 0.9

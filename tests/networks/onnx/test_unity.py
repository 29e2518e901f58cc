"""A model for Unity has the interface of ML-Agents' models, and acts as `predict` does."""

import dataclasses

import numpy as np
import onnx
import onnxruntime
import pytest
from gymnasium import spaces
from toys import Sampled, quick, state_of, train
from unity_player import build

from paceline import DQN, PPO, SAC, TD3
from paceline.base.errors import InputError

pytestmark = pytest.mark.slow
# These are among the operators that the manual of Unity's Sentis lists.
UNITYS_OPERATORS = {
    *("Abs", "Add", "ArgMax", "Clip", "Concat", "Conv", "Div", "Elu", "Erf", "Exp", "Flatten"),
    *("Floor", "Gather", "Gemm", "Identity", "LeakyRelu", "Log", "Max", "MaxPool", "Min", "Mul"),
    *("Multinomial", "RandomNormalLike", "Relu", "Reshape", "Sigmoid", "Slice", "Softmax", "Sub"),
    "Tanh",
}
RNG = np.random.default_rng(0)


def shaken(agent):
    """Give each policy weights that are large enough for its actions to differ."""

    def shake(state):
        weights = {
            name: each + RNG.normal(0, 0.3 * (name[:6] == "actor."), each.shape).astype(np.float32)
            for name, each in state.policy.weights.items()
        }
        return dataclasses.replace(state, policy=dataclasses.replace(state.policy, weights=weights))

    state = state_of(agent)
    if hasattr(state, "states"):
        states = {name: shake(own) for name, own in state.states.items()}
        agent._session.state = dataclasses.replace(state, states=states)
    else:
        agent._session.state = shake(state)
    return agent


def exported(agent, /, **options):
    """Return a function from the model's inputs to its outputs, both by name."""
    agent.export("model.onnx", unity=True, **options)
    model = onnx.load("model.onnx")
    assert [(each.domain, each.version) for each in model.opset_import] == [("", 9)]
    assert {node.op_type for node in model.graph.node} <= UNITYS_OPERATORS
    session = onnxruntime.InferenceSession("model.onnx")

    def run(**inputs):
        assert list(inputs) == [each.name for each in session.get_inputs()]
        feed = {name: np.asarray(value, np.float32) for name, value in inputs.items()}
        names = [each.name for each in session.get_outputs()]
        return dict(zip(names, session.run(None, feed), strict=True))

    return run


def box(*shape):
    return spaces.Box(-5, 5, shape)


def test_the_behaviours_of_a_game_with_masks_several_sensors_and_mixed_actions():
    with quick(f"unity:{build('.', 'couriers', '--scouts-from=0')}", normalize_obs=True) as team:
        train(team, 500)
    doors, table = RNG.random((50, 4)), 30 * RNG.random((50, 2, 3))
    masks = np.ones((50, 6))
    masks[np.arange(50), RNG.integers(0, 6, 50)] = 0
    outputs = exported(shaken(team), agent="Courier")(obs_0=doors, obs_1=table, action_masks=masks)
    assert {name: (each.shape, each.dtype.kind) for name, each in outputs.items()} == {
        "version_number": ((1,), "f"),
        "memory_size": ((1,), "f"),
        "discrete_actions": ((50, 2), "i"),
        "discrete_action_output_shape": ((1, 2), "f"),
        "deterministic_discrete_actions": ((50, 2), "i"),
    }
    constants = ("version_number", "memory_size", "discrete_action_output_shape")
    assert [outputs[name].tolist() for name in constants] == [[3], [0], [[4, 2]]]
    expected, _ = team.predict((doors, table), action_masks=masks, agent="Courier")
    np.testing.assert_array_equal(outputs["deterministic_discrete_actions"], expected)
    assert np.take_along_axis(masks, outputs["discrete_actions"] + [0, 4], axis=1).all()

    run = exported(team, agent="Scout 2")
    numbers = np.linspace(-2, 2, 50)[:, None]
    outputs = run(obs_0=numbers, action_masks=np.ones((50, 2)))
    expected, _ = team.predict(numbers, agent="Scout 2")
    continuous = outputs["deterministic_continuous_actions"]
    np.testing.assert_allclose(continuous, expected["continuous"], atol=1e-5)
    np.testing.assert_array_equal(
        outputs["deterministic_discrete_actions"].T, [expected["discrete"]]
    )
    assert outputs["continuous_action_output_shape"].tolist() == [1]
    assert np.abs(outputs["continuous_actions"]).max() <= 1

    team.export("plain.onnx", agent="Scout 2")
    feed = {"observation": numbers.astype(np.float32)}
    (plain,) = onnxruntime.InferenceSession("plain.onnx").run(["action.continuous"], feed)
    np.testing.assert_allclose(plain, continuous, atol=1e-6)


@pytest.mark.parametrize("encoder", ["simple", "impala"])
def test_a_games_images_and_memory(encoder):
    game = f"unity:{build('.', 'cameras')}"
    options = {"env_kwargs": {"no_graphics": True}, "encoder": encoder, "features_dim": 8}
    with quick(game, lstm_hidden_size=4, **options) as agent:
        run = exported(shaken(agent))
    state, memory = None, np.zeros((20, 1, 8))
    for _ in range(3):
        images = [RNG.integers(0, 256, (20, channels, 20, 24), np.uint8) for channels in (3, 1, 4)]
        time = RNG.normal(size=(20, 1))
        sensors = {f"obs_{index}": image / 255 for index, image in enumerate(images)}
        outputs = run(**sensors, obs_3=time, action_masks=np.ones((20, 2)), recurrent_in=memory)
        expected, state = agent.predict((*images, time), state)
        memory = outputs["recurrent_out"]
        np.testing.assert_array_equal(outputs["deterministic_discrete_actions"].T, [expected])
        np.testing.assert_allclose(memory[:, 0], state[:, :8], atol=1e-4)
    assert outputs["memory_size"].tolist() == [8]


def test_sac_from_a_game():
    with SAC(f"unity:{build('.', 'balance')}") as agent:
        observations = RNG.normal(size=(30, 8))
        outputs = exported(shaken(agent))(obs_0=observations)
    expected, _ = agent.predict(observations)
    np.testing.assert_allclose(outputs["deterministic_continuous_actions"], expected, atol=1e-4)
    assert 0.5 < np.abs(expected).max() <= 1


@pytest.mark.parametrize(
    ("algorithm", "activation"), [(PPO, "gelu"), (PPO, "elu"), (SAC, "silu"), (TD3, "relu")]
)
def test_continuous_actions_from_gymnasium_are_sampled_as_predict_samples(algorithm, activation):
    agent = shaken(algorithm("Pendulum-v1", seed=0, net_arch=[8], activation=activation))
    observations = np.tile([0.3, -0.2, 0.5], (8000, 1))
    outputs = exported(agent)(obs_0=observations)
    likeliest, _ = agent.predict(observations)
    sampled, _ = agent.predict(observations, deterministic=False)
    np.testing.assert_allclose(outputs["deterministic_continuous_actions"], likeliest, atol=1e-5)
    quantiles = [
        np.quantile(each, [0.2, 0.5, 0.8]) for each in (outputs["continuous_actions"], sampled)
    ]
    np.testing.assert_allclose(*quantiles, atol=0.2)


@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_discrete_actions_have_the_policys_probabilities(algorithm):
    agent = shaken(algorithm(Sampled(box(2), spaces.Discrete(4)), seed=0, net_arch=[8]))
    mask = [1, 0, 1, 1]
    outputs = exported(agent)(obs_0=np.ones((8000, 2)), action_masks=[mask] * 8000)
    frequencies = np.bincount(outputs["discrete_actions"].ravel(), minlength=4) / 8000
    assert frequencies[1] == 0
    np.testing.assert_allclose(
        frequencies, agent.action_probs([1, 1], action_masks=mask), atol=0.04
    )


def test_every_kind_of_gymnasium_space_becomes_a_sensor_or_an_action(cli):
    observation = spaces.Dict(
        action_mask=spaces.MultiBinary(3),
        camera=spaces.Box(0, 255, (20, 22, 3), np.uint8),
        empty=box(0),
        gear=spaces.Discrete(3, start=1),
        speed=box(),
    )
    whole = spaces.Box(-2, 2, (2,), np.int64)
    action = spaces.Tuple([whole, spaces.Discrete(3, start=5), spaces.Box(-np.inf, np.inf, (1,))])
    agent = shaken(quick(Sampled(observation, action), features_dim=4))
    seen = {
        "action_mask": np.eye(3)[RNG.integers(0, 3, 40)] + np.eye(3)[0] > 0,
        "camera": RNG.integers(0, 256, (40, 20, 22, 3), np.uint8),
        "empty": np.zeros((40, 0)),
        "gear": RNG.integers(1, 4, 40),
        "speed": RNG.normal(0, 3, 40),
    }
    outputs = exported(agent)(
        obs_0=seen["action_mask"],
        obs_1=seen["camera"].transpose(0, 3, 1, 2) / 255,
        obs_2=seen["empty"],
        obs_3=np.eye(3)[seen["gear"] - 1],
        obs_4=seen["speed"][:, None],
        action_masks=np.ones((40, 3)),
    )
    (rounded, choices, free), _ = agent.predict(seen)
    continuous = outputs["deterministic_continuous_actions"]
    np.testing.assert_allclose(continuous, np.hstack([rounded, free]), atol=1e-4)
    np.testing.assert_array_equal(outputs["deterministic_discrete_actions"].T, [choices - 5])

    agent.save("policy.safetensors")
    _, _, errors = cli("export", "policy.safetensors", "model.onnx", "--unity")
    assert "obs_1: 3x20x22, for observation['camera']" in errors
    assert "obs_3: 3, one-hot, for observation['gear']" in errors


def test_your_own_encoder_is_refused():
    import torch

    agent = quick(encoder=lambda _space: torch.nn.Linear(4, 4))
    with pytest.raises(InputError, match="cannot hold your own encoder"):
        agent.export("model.onnx", unity=True)

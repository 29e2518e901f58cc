"""Sensors, masks, actions and side channels, in messages that the stand-in's classes encode."""

import io
import struct
import uuid

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from unity_player import protocol

from paceline.envs.agents.statistics import MAX_STATISTICS, Statistics
from paceline.envs.spaces.actions import ActionPlan
from paceline.envs.unity.behaviors import Behavior
from paceline.envs.unity.messages import Message, ProtocolError
from paceline.envs.unity.sensors import Sensor
from paceline.envs.unity.side_channels import SideChannels
from paceline.settings.unity.options import PlayerOptions

STATISTICS = uuid.UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520").bytes_le


def received(*observations, spec=None, **info):
    """Return the brain parameters and the agent's info, as paceline's classes read them."""
    sent = protocol.Message()
    sent.output.hello.brains.add(name="A?team=3", spec=spec or {"n_continuous": 1})
    sent.output.step.infos["A?team=3"].value.add(observations=observations, **info)
    output = Message.FromString(sent.SerializeToString()).output
    return output.initial.behaviors[0], output.step.behaviors[0].value.agents[0]


def read(**observation):
    (message,) = received(observation)[1].observations
    return Sensor(message).read(message)


def pngs(pixels):
    """Encode [height, width, channels] as Unity does, with three channels in each PNG."""
    padded = np.pad(pixels, ((0, 0), (0, 0), (0, -pixels.shape[2] % 3)))
    file = io.BytesIO()
    for start in range(0, padded.shape[2], 3):
        Image.fromarray(padded[:, :, start : start + 3]).save(file, "PNG")
    return file.getvalue()


def random_pixels(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


@given(arrays(np.float32, array_shapes(max_dims=3), elements=st.floats(allow_nan=False, width=32)))
def test_floats_arrive_as_they_were_sent(values):
    result = read(shape=values.shape, floats={"data": values.ravel().tolist()})
    np.testing.assert_array_equal(result, values, strict=True)


@pytest.mark.parametrize("n_channels", [2, 3, 7])
@pytest.mark.parametrize("is_channels_first", [True, False])
def test_pngs_give_bytes_in_the_sensors_own_layout(n_channels, is_channels_first):
    pixels = random_pixels(20, 30, n_channels)
    expected = np.moveaxis(pixels, 2, 0) if is_channels_first else pixels
    result = read(shape=expected.shape, compression=1, png=pngs(pixels))
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("mapping", [[], [0, 0, 0]])
def test_grey_is_the_mean_of_the_colours(mapping):
    pixels = random_pixels(20, 20, 3)
    (grey,) = read(shape=[1, 20, 20], compression=1, png=pngs(pixels), mapping=mapping)
    assert np.abs(grey - pixels.mean(axis=2)).max() < 0.5


def test_a_mapping_reorders_and_drops_channels():
    pixels = random_pixels(20, 20, 6)
    result = read(
        shape=[2, 20, 20], compression=1, png=pngs(pixels), mapping=[1, -1, -1, 0, -1, -1]
    )
    np.testing.assert_array_equal(result, [pixels[:, :, 3], pixels[:, :, 0]])


def test_a_grid_too_small_for_an_encoder_gives_floats_from_0_to_1():
    pixels = random_pixels(8, 9, 3)
    result = read(shape=[3, 8, 9], compression=1, png=pngs(pixels))
    np.testing.assert_allclose(result, np.moveaxis(pixels, 2, 0) / 255, rtol=1e-6)


def test_an_uncompressed_camera_gives_the_same_bytes():
    pixels = random_pixels(3, 20, 20)
    result = read(shape=pixels.shape, floats={"data": (pixels / 255).ravel().tolist()})
    np.testing.assert_array_equal(result, pixels, strict=True)


def test_a_grid_is_left_as_floats_if_asked_or_if_its_shape_would_mislead_an_encoder():
    grid = {"shape": [24, 40, 20], "floats": {"data": [7] * 19_200}}
    assert read(**grid, properties=[1, 2, 2]).dtype == np.float32
    (message,) = received(grid)[1].observations
    assert Sensor(message).space.is_image
    assert Sensor(message, flatten_images=True).read(message).max() == 7


def test_an_empty_sensor_is_read():
    assert read(shape=[0]).shape == (0,)


GOOD_PNG = pngs(random_pixels(20, 20, 3))
CAMERA = {"name": "Eye", "shape": [3, 20, 20], "compression": 1}


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({"name": "Eye", "shape": [3], "floats": {"data": [1, 2]}}, "sent 2 numbers"),
        ({"name": "Eye", "shape": [-1, 2]}, "has the shape"),
        ({"name": "Eye", "shape": [4096, 4096, 3]}, "up to 16,777,216 numbers"),
        ({"name": "Eye", "shape": [1, 20, 20], "floats": {"data": [7] * 400}}, "range 0 to 1"),
        ({**CAMERA, "compression": 2, "png": GOOD_PNG}, "compression that is unknown"),
        (CAMERA, "sent no PNG"),
        ({**CAMERA, "png": pngs(random_pixels(40, 40, 3))}, "other than a PNG of its shape"),
        ({**CAMERA, "png": GOOD_PNG[:100]}, "damaged PNG"),
        ({**CAMERA, "png": GOOD_PNG, "mapping": [0, 1, 5]}, "do not fit"),
        ({**CAMERA, "shape": [6, 20, 20], "png": GOOD_PNG}, "do not fit"),
    ],
)
def test_a_bad_observation_names_its_sensor(observation, message):
    with pytest.raises(ProtocolError, match=f"the sensor 'Eye' .*{message}"):
        read(**observation)


@given(st.integers(0, len(GOOD_PNG) - 1), st.binary(min_size=1, max_size=4))
def test_any_damage_to_a_png_is_harmless_or_refused(offset, damage):
    data = GOOD_PNG[:offset] + damage + GOOD_PNG[offset + len(damage) :]
    try:
        result = read(**CAMERA, png=data)
    except ProtocolError as error:
        assert "'Eye'" in str(error)  # noqa: PT017
    else:
        assert result.shape == (3, 20, 20)


NUMBER = {"shape": [1], "floats": {"data": [1]}}


def test_a_true_flag_forbids():
    parameters, agent = received(NUMBER, spec={"branches": [2, 3]}, mask=[0, 1, 1, 0, 0])
    behavior = Behavior(parameters, agent)
    assert behavior.name == "A"
    assert behavior.info_of(agent)["action_mask"].tolist() == [True, False, False, True, True]
    assert not behavior.info_of(received(NUMBER)[1])
    with pytest.raises(ProtocolError, match="5 options, but a mask of 2"):
        behavior.info_of(received(NUMBER, mask=[0, 1])[1])
    with pytest.raises(ProtocolError, match="with 1 and with 2 sensors"):
        behavior.observation_of(received(NUMBER, NUMBER)[1])


@pytest.mark.parametrize("spec", [{"branches": [0]}, {"n_continuous": -1}, {"branches": [10**6]}])
def test_impossible_actions_are_refused(spec):
    with pytest.raises(ProtocolError, match="the behaviour 'A' has"):
        Behavior(*received(NUMBER, spec=spec))


@pytest.mark.parametrize("branches", [[], [3], [3, 2]])
@pytest.mark.parametrize("samples", [[], [-4.5, 1.5]])
def test_a_policys_dimensions_are_clipped_to_3_and_divided_by_it(branches, samples):
    if not (branches or samples):
        samples = [0.75]
    spec = {"n_continuous": len(samples), "branches": branches}
    behavior = Behavior(*received(NUMBER, spec=spec))
    plan = ActionPlan(behavior.spaces.action)
    scores = np.arange(plan.n_logits, dtype=float)[None]
    (row,) = plan.choose(scores, None, np.array([samples]))
    message = Message()
    behavior.add_action(message.input.step.behaviors.add(key="A").value.agents, plan.reader(row)())
    (sent,) = protocol.Message.FromString(message.SerializeToString()).input.step.actions["A"].value
    assert sent.continuous == (np.clip(samples, -3, 3) / 3).tolist()
    assert sent.discrete == [count - 1 for count in branches]


def statistic(name, value, *aggregation):
    payload = struct.pack(
        f"<i{len(name)}sf{len(aggregation)}i", len(name), name, value, *aggregation
    )
    return STATISTICS + struct.pack("<i", len(payload)) + payload


def test_statistics_are_aggregated_as_they_ask_and_other_channels_are_skipped():
    channels = SideChannels(PlayerOptions(), seed=0)
    for value in (1, 2, float("nan"), 6):
        names = [b"mean", b"latest", b"sum", b"histogram"]
        channels.read(b"".join(statistic(name, value, code) for code, name in enumerate(names)))
        channels.read(bytes(16) + struct.pack("<i", 3) + b"abc" + statistic(b"old", value))
    expected = {"mean": 3, "latest": 6, "sum": 9, "histogram": 3, "old": 3}
    assert channels.statistics.take().aggregated() == expected
    assert channels.statistics.take().aggregated() == {}


def test_only_so_many_statistics_are_kept():
    statistics = Statistics()
    for number in range(2 * MAX_STATISTICS):
        statistics.add(f"{number}{'x' * 1000}", 1, "sum")
    names = statistics.aggregated()
    assert len(names) == MAX_STATISTICS
    assert max(map(len, names)) == 200


@given(st.integers(-5, 40), st.binary(max_size=40))
def test_any_side_channel_is_read_or_refused(length, payload):
    channels = SideChannels(PlayerOptions(), seed=0)
    try:
        channels.read(STATISTICS + struct.pack("<i", length) + payload)
    except ProtocolError as error:
        assert "cut off" in str(error) or "aggregation" in str(error)  # noqa: PT017
    else:
        assert 8 <= length <= len(payload)

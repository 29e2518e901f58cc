"""The fast forms of the image encoders give the outputs and gradients of the plain ones."""

import copy
from unittest import mock

import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torch.nn import functional

from paceline.networks.extractor import smallest_side
from paceline.networks.torch.convolutions import ConvolutionStack, Impala
from paceline.networks.torch.runtime import using_threads
from paceline.settings.structures import Convolution


def assert_same_function(encoder, plain, images):
    """Compare outputs and gradients. `plain` takes scaled floats, with channels first."""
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


@pytest.mark.slow
@given(
    st.tuples(st.integers(1, 4), st.integers(20, 45), st.integers(20, 45)),
    st.lists(convolutions, min_size=1, max_size=3),
    st.booleans(),
)
def test_space_to_depth_with_channels_last_is_the_plain_convolution(shape, layers, leaky):
    assume(min(shape[1:]) >= smallest_side(layers))
    torch.manual_seed(0)
    encoder = ConvolutionStack(shape, layers, 7, leaky).double()
    activate = functional.leaky_relu if leaky else functional.relu

    def plain(x):
        for convolution in encoder.convolutions:
            x = activate(convolution(x))
        return activate(encoder.linear(x.flatten(1)))

    assert_same_function(encoder, plain, torch.randint(256, (3, *shape), dtype=torch.uint8))


@pytest.mark.slow
@pytest.mark.parametrize("offset", [0, 1])
def test_a_large_batch_of_atari_frames_gives_the_plain_convolution_at_any_alignment(offset):
    """Such a batch is split into parts, and if it is aligned its bytes are moved as words."""
    torch.manual_seed(0)
    encoder = ConvolutionStack((4, 84, 84), (Convolution(3, 8, 4),), 7, leaky=False).double()

    def plain(x):
        return encoder.linear(encoder.convolutions[0](x).relu().flatten(1)).relu()

    frames = torch.randint(256, (offset + 70 * 4 * 84 * 84,), dtype=torch.uint8)
    assert_same_function(encoder, plain, frames[offset:].view(70, 4, 84, 84))


@pytest.mark.slow
@given(
    st.tuples(
        st.integers(1, 70) | st.just(130),
        st.integers(1, 4),
        st.integers(20, 33),
        st.integers(20, 33),
    ),
    st.lists(convolutions, min_size=1, max_size=3),
    st.booleans(),
    st.integers(1, 3),
)
def test_our_own_kernels_are_the_plain_convolution_on_any_threads(shape, layers, leaky, threads):
    layers = [each._replace(channels=16 * (1 + each.channels % 3)) for each in layers]
    assume(min(shape[2:]) >= smallest_side(layers))
    torch.manual_seed(0)
    ours = ConvolutionStack(shape[1:], layers, 7, leaky)
    images = torch.randint(256, shape, dtype=torch.uint8)
    # The kernels treat pixels that are the same as in the first image as background.
    is_changed = torch.rand(shape) < {1: 1, 2: 0.02, 3: 0.002}[threads]
    images = images.where(is_changed, images[:1])
    plain = copy.deepcopy(ours)
    weights = torch.randn(len(images), 7)
    with mock.patch("paceline.networks.torch.direct.is_faster", return_value=True):
        ours.use_own_kernels()
    assert ours._direct is not None

    def results(encoder):
        output = encoder(encoder.arrange(images))
        return output, *torch.autograd.grad((output * weights).sum(), list(encoder.parameters()))

    with using_threads(threads):
        actual = results(ours)
    exact = results(plain.double())
    for own, expected in zip(actual, exact, strict=True):
        # Rounding may put one unit on the other side of the ReLU's threshold.
        assert (own - expected).norm() <= 2e-3 * expected.norm() + 1e-7
    torch.testing.assert_close(actual[0], exact[0].float())


def test_the_small_encoder_is_its_plain_form_and_ignores_a_change_of_brightness():
    torch.manual_seed(0)
    layers = (Convolution(4, 8, 4), Convolution(6, 4, 2))
    encoder = ConvolutionStack((2, 28, 36), layers, 7, leaky=False, normalized=True).double()

    def plain(x):
        for layer, gain in zip(encoder.convolutions, (4, 1), strict=True):
            weight = gain * (layer.weight - layer.weight.mean((1, 2, 3), keepdim=True))
            x = functional.conv2d(x, weight, layer.bias, layer.stride).relu()
        return functional.layer_norm(encoder.linear(x.flatten(1)), [7]).relu()

    images = torch.randint(200, (3, 2, 28, 36), dtype=torch.uint8)
    assert_same_function(encoder, plain, images)
    brighter = encoder(encoder.arrange(images + 50))
    torch.testing.assert_close(brighter, encoder(encoder.arrange(images)))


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

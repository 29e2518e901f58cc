"""The feature extractor, described without PyTorch: encoders, an LSTM, and what is shared."""

from dataclasses import dataclass
from typing import Any

from paceline.base.errors import InputError
from paceline.base.warnings import warn
from paceline.envs.spaces.observations import ObservationPlan, Part
from paceline.settings.structures import Convolution, Encoder, is_custom

Convolutions = tuple[Convolution, ...]
# `nature` is from Mnih et al. (2015), and `simple` is ML-Agents' encoder of that name.
_NAMED_ENCODERS: dict[str, Convolutions] = {
    "nature": (Convolution(32, 8, 4), Convolution(64, 4, 2), Convolution(64, 3, 1)),
    "simple": (Convolution(16, 8, 4), Convolution(32, 4, 2)),
    "small": (Convolution(16, 8, 4), Convolution(32, 4, 2)),
}
IMPALA_CHANNELS = (16, 32, 32)
"""The channels of each stage of IMPALA's ResNet (Espeholt et al., 2018)."""
IMPALA_BLOCKS = 2
"""The number of residual blocks in each stage."""
LEAK = 0.01
"""The negative slope of the leaky ReLU in the encoder `simple`."""
LAYER_NORM_EPSILON = 1e-5
_FIRST_LAYER_GAIN = 4
# These shrink an image as IMPALA's ResNet does, which is enough to estimate its size.
_SHRINKING_LIKE_IMPALA = (Convolution(32, 3, 2, 1),) * 3
_WHAT_AN_IMAGE_IS = (
    "a Box of uint8 up to 255, at least 20 high and wide. For a smaller grid, list the "
    "convolutions, as in encoder='[[16, 2, 1], [32, 2, 1]]'. For other arrays, pass your own "
    "nn.Module"
)


@dataclass(frozen=True, eq=False)
class FeatureExtractor:
    """Everything in a network that goes beyond separate MLPs on the observation's vector."""

    encoder: Encoder
    features_dim: int
    lstm_size: int
    """The width of the LSTM, or 0 if there is none."""
    shared: str
    """What the actor and the critic share: `none`, `encoder` or `all`."""
    has_images: bool

    @classmethod
    def if_needed(
        cls, plan: ObservationPlan, encoder: Encoder, features_dim: int, lstm_size: int, shared: str
    ) -> "FeatureExtractor | None":
        """Check the settings against the observations. Returns None if separate MLPs will do."""
        if isinstance(encoder, tuple) and not plan.images:
            raise InputError(
                "encoder lists convolutions, but the observations hold no image: "
                "a Box of whole numbers from 0 to 255, with a height and a width. For other "
                "arrays, pass your own nn.Module."
            )
        extractor = cls(encoder, features_dim, lstm_size, shared, bool(plan.images))
        if not extractor.is_custom:
            for image in plan.images:
                extractor._require_large_enough(image)
        return None if extractor.description is None else extractor

    @property
    def is_custom(self) -> bool:
        """Whether the encoder is the user's own module."""
        return is_custom(self.encoder)

    @property
    def hidden_state_size(self) -> int:
        """The size of the actor's hidden and cell state, plus the critic's if it has its own."""
        n_lstms = 1 if self.shared == "all" else 2
        return 2 * self.lstm_size * n_lstms

    @property
    def description(self) -> str | None:
        """The first reason that the network needs an extractor, for messages."""
        if self.is_custom:
            return "a custom encoder"
        if self.has_images:
            return "images"
        if self.lstm_size:
            return "an LSTM"
        if self.shared == "all":
            return "shared layers"
        return None

    def encoder_for(self, image: Part) -> Encoder:
        """The image's encoder. `auto` is `nature`, unless the image is too small for that."""
        if self.encoder != "auto":
            return self.encoder
        fits = min(image.image_shape[1:]) >= smallest_side(_NAMED_ENCODERS["nature"])
        return "nature" if fits else "simple"

    def convolutions_for(self, image: Part) -> Convolutions:
        """The image's convolutions. It is empty for IMPALA's ResNet, which takes any size."""
        encoder = self.encoder_for(image)
        return encoder if isinstance(encoder, tuple) else _NAMED_ENCODERS.get(str(encoder), ())

    def estimate_parameters(self, plan: ObservationPlan, first_layer_units: int) -> int:
        """Roughly count the weights of the encoders, the LSTMs and the layers that read them.

        `first_layer_units` is the total width of the MLPs' first hidden layers. The count serves to
        refuse a network that cannot fit in memory, and leaves out the user's own module.
        """
        count = 0
        n_features = plan.size
        images = () if self.is_custom else plan.images
        for image in images:
            channels, height, width = image.image_shape
            for convolution in self.convolutions_for(image) or _SHRINKING_LIKE_IMPALA:
                count += channels * convolution.channels * convolution.kernel**2
                channels = convolution.channels
                height, width = side_after(convolution, height), side_after(convolution, width)
            count += channels * height * width * self.features_dim
            n_features += self.features_dim
        count += 2 * self.hidden_state_size * (n_features + self.lstm_size)
        return count + (self.lstm_size or n_features) * first_layer_units

    def _require_large_enough(self, image: Part) -> None:
        _, height, width = image.image_shape
        side = smallest_side(self.convolutions_for(image))
        if min(height, width) < side:
            name = f"encoder={self.encoder}" if isinstance(self.encoder, str) else "this encoder"
            raise InputError(
                f"{image.name} is a {height}x{width} image, but {name} needs {side}x{side} or "
                "more. Use encoder=simple or impala, smaller convolutions, or a larger image."
            )


def warn_of_unused_encoder(plan: ObservationPlan, encoder: Encoder) -> None:
    """Warn if an encoder was named, but an array that looks like an image will be flattened.

    Other observations get no warning, since every ML-Agents file names an encoder.
    """
    if plan.images or encoder == "auto" or is_custom(encoder):
        return
    for part in plan.parts:
        leaf = part.leaf
        dimensions_of_an_image = 2 if leaf.dtype == "uint8" else 3
        if len(leaf.shape) >= dimensions_of_an_image:
            warn(
                f"encoder={encoder} is not used, and {part.name} ({leaf.dtype}, {leaf.shape}) is "
                f"flattened. An image is {_WHAT_AN_IMAGE_IS}."
            )


def centered_filters(weight: Any, layer: int) -> Any:
    """The filters of a convolution in the encoder `small`, from its stored array or tensor.

    Each filter sums to 0, so a plain background of any brightness gives no response. Otherwise a
    large learning rate shifts all its weights together, which drowns the few pixels that move. The
    first layer's gain makes up for how few those are.
    """
    centered = weight - weight.mean(axis=(1, 2, 3), keepdims=True)
    return _FIRST_LAYER_GAIN * centered if layer == 0 else centered


def smallest_side(convolutions: Convolutions) -> int:
    """The smallest height and width of an image that leaves an output after `convolutions`."""
    side = 1
    for each in reversed(convolutions):
        side = max(1, (side - 1) * each.stride + each.kernel - 2 * each.padding)
    return side


def side_after(convolution: Convolution, side: int) -> int:
    """The height or width of a convolution's output, given that of its input."""
    return (side + 2 * convolution.padding - convolution.kernel) // convolution.stride + 1

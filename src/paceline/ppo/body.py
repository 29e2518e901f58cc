"""What comes before a network's hidden layers, described without PyTorch."""

import warnings
from dataclasses import dataclass

from paceline.base.errors import InputError
from paceline.envs.observations import ObservationPlan, Part
from paceline.settings.schema import Settings
from paceline.settings.structures import Convolution, Encoder, is_custom

Convolutions = tuple[Convolution, ...]
_NAMED: dict[str, Convolutions] = {
    "nature": (Convolution(32, 8, 4), Convolution(64, 4, 2), Convolution(64, 3, 1)),
    "simple": (Convolution(16, 8, 4), Convolution(32, 4, 2)),
}
IMPALA_CHANNELS, IMPALA_BLOCKS = (16, 32, 32), 2
"""Of each stage."""
LEAK = 0.01
"""The slope below 0 of the encoder `simple`."""
_LIKE_IMPALA = (Convolution(32, 3, 2, 1),) * 3
_AN_IMAGE = (
    "a Box of uint8 up to 255, at least 20 high and wide. For other arrays, pass your own nn.Module"
)


@dataclass(frozen=True, eq=False)
class Body:
    encoder: Encoder
    features_dim: int
    lstm_size: int
    """0 for no memory."""
    shared: str

    @classmethod
    def of(cls, plan: ObservationPlan, settings: Settings) -> "Body | None":
        """None for two separate MLPs."""
        body = cls(
            settings.encoder, settings.features_dim, settings.lstm_hidden_size or 0, settings.shared
        )
        if body.shared == "all" and len(set(settings.net_arch)) > 1:
            raise InputError(
                "shared=all gives the actor and the critic the same hidden layers, but net_arch "
                "gives them different ones. Give one list."
            )
        if isinstance(body.encoder, tuple) and not plan.images:
            raise InputError(
                f"encoder lists convolutions, but the observations hold no image: {_AN_IMAGE}."
            )
        for image in plan.images if not body.is_custom else ():
            body.check_fit(image)
        return body if body.feature(plan) else None

    @property
    def is_custom(self) -> bool:
        return is_custom(self.encoder)

    @property
    def memory_size(self) -> int:
        """The hidden and the cell state of the actor's LSTM, then of the critic's if it has one."""
        return self.lstm_size * (2 if self.shared == "all" else 4)

    def feature(self, plan: ObservationPlan) -> str | None:
        """The first thing that takes more than two MLPs."""
        features = {
            "a custom encoder": self.is_custom,
            "images": bool(plan.images),
            "an LSTM": bool(self.lstm_size),
            "shared layers": self.shared == "all",
        }
        return next(filter(features.get, features), None)

    def encoder_for(self, image: Part) -> Encoder:
        if self.encoder != "auto":
            return self.encoder
        fits = min(image.image_shape[1:]) >= smallest_side(_NAMED["nature"])
        return "nature" if fits else "simple"

    def convolutions_for(self, image: Part) -> Convolutions:
        """Empty for IMPALA's ResNet, which pads and so takes any size."""
        encoder = self.encoder_for(image)
        return encoder if isinstance(encoder, tuple) else _NAMED.get(str(encoder), ())

    def rough_parameters(self, plan: ObservationPlan, settings: Settings) -> int:
        """Enough to refuse a network that cannot fit. A custom module counts for nothing."""
        count, width = 0, plan.size
        for image in () if self.is_custom else plan.images:
            channels, *sides = image.image_shape
            for each in self.convolutions_for(image) or _LIKE_IMPALA:
                count += channels * each.channels * each.kernel**2
                channels, sides = each.channels, [side_after(each, side) for side in sides]
            count += channels * sides[0] * sides[1] * self.features_dim
            width += self.features_dim
        count += 2 * self.memory_size * (width + self.lstm_size)
        first_widths = sum(sum(widths[:1]) for widths in settings.net_arch)
        return count + (self.lstm_size or width) * first_widths

    def check_fit(self, image: Part) -> None:
        _, height, width = image.image_shape
        side = smallest_side(self.convolutions_for(image))
        if min(height, width) < side:
            name = f"encoder={self.encoder}" if isinstance(self.encoder, str) else "this encoder"
            raise InputError(
                f"{image.name} is a {height}x{width} image, but {name} needs {side}x{side} or "
                "more. Use encoder=simple or impala, smaller convolutions, or a larger image."
            )


def warn_of_unused_encoder(plan: ObservationPlan, encoder: Encoder) -> None:
    """Only for what looks like an image, since every ML-Agents file names an encoder."""
    if plan.images or encoder == "auto" or is_custom(encoder):
        return
    for part in plan.parts:
        leaf = part.leaf
        if len(leaf.shape) >= (2 if leaf.dtype == "uint8" else 3):
            warnings.warn(
                f"encoder={encoder} is not used, and {part.name} ({leaf.dtype}, {leaf.shape}) is "
                f"flattened. An image is {_AN_IMAGE}.",
                stacklevel=5,
            )


def smallest_side(convolutions: Convolutions) -> int:
    """The least height and width of which anything is left."""
    side = 1
    for each in reversed(convolutions):
        side = max(1, (side - 1) * each.stride + each.kernel - 2 * each.padding)
    return side


def side_after(convolution: Convolution, side: int) -> int:
    return (side + 2 * convolution.padding - convolution.kernel) // convolution.stride + 1

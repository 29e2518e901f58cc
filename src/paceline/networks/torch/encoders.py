"""Encoders, which turn a whole observation into a vector of features: built in, or the user's."""

import contextlib
import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from paceline.base.errors import InputError, short_repr
from paceline.envs.names import signature_of
from paceline.envs.spaces.layout import Leaf, Node, assemble, image_axes
from paceline.envs.spaces.observations import ObservationPlan, Part
from paceline.networks.extractor import FeatureExtractor
from paceline.networks.torch.convolutions import ConvolutionStack, Impala
from paceline.settings import references

_PROBE_ROWS = 3
"""The size of the dummy batch on which the user's module shows how many features it gives."""


def _channels_first(image: Part, pixels: Tensor) -> Tensor:
    """Pick one image out of `pixels` [n, n_pixels], as [n, channels, height, width]."""
    stored: Tensor = pixels[:, image.columns].unflatten(1, image.leaf.shape)
    axes = (1 + axis for axis in image_axes(image.leaf.shape))
    return stored.permute(0, *axes).reshape(len(pixels), *image.image_shape)


def _image_encoder(image: Part, extractor: FeatureExtractor) -> nn.Module:
    name = extractor.encoder_for(image)
    if name == "impala":
        return Impala(image.image_shape, extractor.features_dim)
    layers = extractor.convolutions_for(image)
    return ConvolutionStack(
        image.image_shape,
        layers,
        extractor.features_dim,
        leaky=name == "simple",
        divisor=image.divisor,
        normalized=name == "small",
    )


class BuiltInEncoder(nn.Module):
    """Encodes each image on its own, and appends the observation's vector to their features."""

    def __init__(self, plan: ObservationPlan, extractor: FeatureExtractor) -> None:
        super().__init__()
        self._parts = plan.images
        self.images: Any = nn.ModuleList()
        for image in plan.images:
            self.images.append(_image_encoder(image, extractor))
        self.size = len(plan.images) * extractor.features_dim + plan.size

    def arrange(self, pixels: Tensor) -> list[Tensor]:
        """Lay out [n, n_pixels] bytes for `forward`. They stay bytes."""
        pairs = zip(self.images, self._parts, strict=True)
        return [encoder.arrange(_channels_first(image, pixels)) for encoder, image in pairs]

    def forward(self, vectors: Tensor, images: Sequence[Tensor]) -> Tensor:
        features = [encoder(image) for encoder, image in zip(self.images, images, strict=True)]
        if vectors.shape[1]:
            features.append(vectors)
        return torch.cat(features, 1) if len(features) > 1 else features[0]


class CustomEncoder(nn.Module):
    """Gives the user's module what SB3 gives a features extractor, nested as the space is."""

    def __init__(self, plan: ObservationPlan, extractor: FeatureExtractor) -> None:
        super().__init__()
        self._plan = plan
        self.module = _make_module(extractor.encoder, plan)
        self.size: int | None = None
        """The number of features. It is None until the module has run once."""
        self.float().cpu().eval()
        vectors, pixels = map(torch.from_numpy, plan.empty(_PROBE_ROWS))
        with torch.no_grad():  # This also gives lazy layers their shapes.
            self.size = self(vectors, self.arrange(pixels)).shape[1]

    def arrange(self, pixels: Tensor) -> list[Tensor]:
        return [_channels_first(image, pixels).contiguous() for image in self._plan.images]

    def module_input(self, vectors: Tensor, images: Iterable[Tensor]) -> Any:
        """Rebuild the nested observation. The images are already scaled to run from 0 to 1."""
        remaining_images = iter(images)
        parts = (
            next(remaining_images) if part.leaf.is_image else _copy_part(part, vectors)
            for part in self._plan.parts
        )
        return assemble(self._plan.node, parts)

    def forward(self, vectors: Tensor, images: Sequence[Tensor]) -> Tensor:
        scaled = (image.to(vectors.dtype).div_(255) for image in images)
        with contextlib.ExitStack() as stack:
            # A last minibatch of one sample has no variance, so batch normalisation uses its
            # running statistics for it.
            if self.training and len(vectors) == 1:
                for layer in self.module.modules():
                    if isinstance(layer, _BatchNorm) and layer.training:
                        layer.eval()
                        stack.callback(layer.train)
            features = self.module(self.module_input(vectors, scaled))
        return self._check_features(features, len(vectors))

    def _check_features(self, features: object, n_rows: int) -> Tensor:
        """Return what the module returned, if that is a row of features for each observation."""
        if isinstance(features, Tensor):
            shape = tuple(features.shape)
            has_rows = len(shape) == 2 and shape[0] == n_rows and shape[1] > 0
            if has_rows and self.size in (None, shape[1]):
                return features
            got = f"shape {shape}"
        else:
            got = type(features).__name__
        raise InputError(
            f"The encoder {type(self.module).__name__} returned {got} for {n_rows} "
            f"observations, but must return a tensor of shape ({n_rows}, "
            f"{self.size or 'features'}): a row for each. Try ending it with nn.Flatten()."
        )


def _copy_part(part: Part, vectors: Tensor) -> Tensor:
    """Copy one part out of `vectors`, so that the module may change it. Choices stay one-hot."""
    columns = vectors[:, part.columns].clone()
    is_flat = part.leaf.kind == "choice" or not part.leaf.shape
    return columns if is_flat else columns.unflatten(1, part.leaf.shape)


def _make_module(encoder: Any, plan: ObservationPlan) -> nn.Module:
    """Build a module from the setting `encoder`: a module, a factory, or the name of either."""
    if references.is_not_repeatable(encoder):
        raise InputError(
            f"encoder was a module that could not be stored: {encoder}. Pass it again."
        )
    factory = references.find(encoder) if isinstance(encoder, str) else encoder
    if isinstance(factory, nn.Module):
        return _copy_module(factory)
    name = getattr(factory, "__name__", type(factory).__name__)
    arguments = _factory_arguments(factory, name, _observation_space(plan.node, iter(plan.parts)))
    module = factory(*arguments)
    if not isinstance(module, nn.Module):
        raise InputError(
            f"encoder={name} returned {short_repr(module)}, which is not an nn.Module."
        )
    # A factory may return the same backbone each time, but every network needs weights of its own.
    another = factory(*arguments)
    is_reused = not set(module.parameters()).isdisjoint(another.parameters())
    return _copy_module(module) if is_reused else module


def _copy_module(module: nn.Module) -> nn.Module:
    duplicate = copy.deepcopy(module)
    for parameter in duplicate.parameters():
        # The parameters of a copied TorchScript module are not leaves, and would get no gradient.
        if not parameter.is_leaf:
            parameter.detach_().requires_grad_()
    return duplicate


def _factory_arguments(factory: Any, name: str, space: spaces.Space[Any]) -> tuple[Any, ...]:
    """Return the observation space as the one argument, if `factory` has a parameter for it."""
    signature = signature_of(factory)
    parameters = [] if signature is None else list(signature.parameters.values())
    needed = [
        each.name
        for each in parameters
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    if len(needed) > 1:
        raise InputError(
            f"encoder={name} needs {', '.join(needed)}, but gets only the observation space. "
            "Give the others with functools.partial."
        )
    first_is_named_space = bool(parameters) and "space" in parameters[0].name
    return (space,) if needed or first_is_named_space else ()


def _observation_space(node: Node, parts: Iterator[Part]) -> spaces.Space[Any]:
    """Rebuild the observation space, with channels first. `parts` yields each leaf's `Part`.

    Boxes other than images are unbounded, because a policy file does not store their bounds.
    """
    if not isinstance(node, Leaf):
        children = [(key, _observation_space(child, parts)) for key, child in node.items]
        if node.kind == "dict":
            return spaces.Dict(children)  # type: ignore[arg-type]
        return spaces.Tuple(child for _, child in children)
    part = next(parts)
    if node.is_image:
        return spaces.Box(0, 255, part.image_shape, np.uint8)
    if node.kind == "box":
        return spaces.Box(-np.inf, np.inf, node.shape)
    if node.kind == "binary":
        return spaces.MultiBinary(node.shape)
    if not node.shape:
        return spaces.Discrete(node.options[0], start=node.starts[0])
    options = np.reshape(node.options, node.shape)
    starts = np.reshape(node.starts, node.shape)
    return spaces.MultiDiscrete(options, start=starts)

"""From a whole observation to one vector of features: built in, or by the user's own module."""

import contextlib
import copy
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from paceline.base.errors import InputError, brief
from paceline.envs.layout import Leaf, Node, assemble, image_axes
from paceline.envs.names import signature_of
from paceline.envs.observations import ObservationPlan, Part
from paceline.ppo.body import Body
from paceline.ppo.torch.convolutions import Impala, Stack
from paceline.settings import references

_PROBE_ROWS = 3


def _channels_first(image: Part, pixels: Tensor) -> Tensor:
    """One image's columns of [n, n_pixels], as [n, channels, height, width]."""
    stored: Tensor = pixels[:, image.columns].unflatten(1, image.leaf.shape)
    axes = (1 + axis for axis in image_axes(image.leaf.shape))
    return stored.permute(0, *axes).reshape(len(pixels), *image.image_shape)


class BuiltIn(nn.Module):
    """Each image's features, and then the vector."""

    def __init__(self, plan: ObservationPlan, body: Body) -> None:
        super().__init__()
        self._parts = plan.images
        self.images: Any = nn.ModuleList()
        for image in plan.images:
            name, shape = body.encoder_for(image), image.image_shape
            self.images.append(
                Impala(shape, body.features_dim)
                if name == "impala"
                else Stack(shape, body.convolutions_for(image), body.features_dim, name == "simple")
            )
        self.size = len(plan.images) * body.features_dim + plan.size

    def arrange(self, pixels: Tensor) -> list[Tensor]:
        """Lay out [n, n_pixels] bytes for `forward`. They stay bytes."""
        pairs = zip(self.images, self._parts, strict=True)
        return [encoder.arrange(_channels_first(image, pixels)) for encoder, image in pairs]

    def forward(self, vectors: Tensor, images: Sequence[Tensor]) -> Tensor:
        features = [encoder(image) for encoder, image in zip(self.images, images, strict=True)]
        if vectors.shape[1]:
            features.append(vectors)
        return torch.cat(features, 1) if len(features) > 1 else features[0]


class Custom(nn.Module):
    """Gives the user's module what SB3 gives a features extractor, nested as the space is."""

    def __init__(self, plan: ObservationPlan, body: Body) -> None:
        super().__init__()
        self._plan = plan
        self.module = _make_module(body.encoder, plan)
        self.size: int | None = None
        self.float().cpu().eval()
        vectors, pixels = map(torch.from_numpy, plan.empty(_PROBE_ROWS))
        with torch.no_grad():  # This also gives lazy layers their shapes.
            self.size = self(vectors, self.arrange(pixels)).shape[1]

    def arrange(self, pixels: Tensor) -> list[Tensor]:
        return [_channels_first(image, pixels).contiguous() for image in self._plan.images]

    def nested(self, vectors: Tensor, images: Iterable[Tensor]) -> Any:
        """What the module gets, from images that run from 0 to 1."""
        left = iter(images)
        parts = (
            next(left) if part.leaf.is_image else _leaf_of(part, vectors)
            for part in self._plan.parts
        )
        return assemble(self._plan.node, parts)

    def forward(self, vectors: Tensor, images: Sequence[Tensor]) -> Tensor:
        scaled = (image.to(vectors.dtype).div_(255) for image in images)
        with contextlib.ExitStack() as stack:
            if self.training and len(vectors) == 1:  # A last minibatch of one has no variance.
                for each in self.module.modules():
                    if isinstance(each, _BatchNorm) and each.training:
                        stack.callback(each.eval().train)
            features = self.module(self.nested(vectors, scaled))
        shape = tuple(features.shape) if isinstance(features, Tensor) else ()
        if len(shape) != 2 or shape != (len(vectors), self.size or shape[1] or 1):
            got = f"shape {shape}" if isinstance(features, Tensor) else type(features).__name__
            raise InputError(
                f"The encoder {type(self.module).__name__} returned {got} for {len(vectors)} "
                f"observations, but must return a tensor of shape ({len(vectors)}, "
                f"{self.size or 'features'}): a row for each. Try ending it with nn.Flatten()."
            )
        return features  # type: ignore[no-any-return]


def _leaf_of(part: Part, vectors: Tensor) -> Tensor:
    """A copy, which the module may change. Choices stay one-hot."""
    columns = vectors[:, part.columns].clone()
    is_flat = part.leaf.kind == "choice" or not part.leaf.shape
    return columns if is_flat else columns.unflatten(1, part.leaf.shape)


def _make_module(encoder: Any, plan: ObservationPlan) -> nn.Module:
    if references.is_not_repeatable(encoder):
        raise InputError(
            f"encoder was a module that could not be stored: {encoder}. Pass it again."
        )
    maker = references.find(encoder) if isinstance(encoder, str) else encoder
    if isinstance(maker, nn.Module):
        return _copied(maker)
    name = getattr(maker, "__name__", type(maker).__name__)
    arguments = _arguments(maker, name, _space(plan.node, iter(plan.parts)))
    made = maker(*arguments)
    if not isinstance(made, nn.Module):
        raise InputError(f"encoder={name} returned {brief(made)}, which is not an nn.Module.")
    # A maker may hand out the same backbone each time, but every network needs weights of its own.
    is_reused = not set(made.parameters()).isdisjoint(maker(*arguments).parameters())
    return _copied(made) if is_reused else made


def _copied(module: nn.Module) -> nn.Module:
    own = copy.deepcopy(module)
    for each in own.parameters():
        if not each.is_leaf:  # Those of a TorchScript module, which would then get no gradient.
            each.detach_().requires_grad_()
    return own


def _arguments(maker: Any, name: str, space: spaces.Space[Any]) -> tuple[Any, ...]:
    """The space, if `maker` has a parameter for it."""
    signature = signature_of(maker)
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
    return (space,) if needed or (parameters and "space" in parameters[0].name) else ()


def _space(node: Node, parts: Any) -> spaces.Space[Any]:
    """The observation space with channels first. A policy file keeps no bounds of boxes."""
    if not isinstance(node, Leaf):
        children = [(key, _space(child, parts)) for key, child in node.items]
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
    options, starts = (np.reshape(each, node.shape) for each in (node.options, node.starts))
    return spaces.MultiDiscrete(options, start=starts)

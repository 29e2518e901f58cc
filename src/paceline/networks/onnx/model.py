"""Deterministic `predict` as an ONNX graph, from raw observations to the likeliest legal action."""

from collections.abc import Mapping

import numpy as np

from paceline.envs.spaces.actions import ActionPlan
from paceline.envs.spaces.layout import KeyPath, Leaf, image_axes, leaves
from paceline.envs.spaces.observations import Part
from paceline.envs.spaces.plan import SpacePlan
from paceline.networks import backends
from paceline.networks.onnx.graph import Graph
from paceline.networks.onnx.network import Layers
from paceline.networks.policy import Policy
from paceline.networks.spec import DeterministicHead, SquashedGaussianHead


def onnx_model(policy: Policy, is_masked: bool, metadata: Mapping[str, str]) -> bytes:
    """Return the contents of an ONNX file.

    If `is_masked`, the model also takes `action_mask`, unless the observation holds the mask.
    """
    backends.ONNX.require(policy.spec)
    graph = Graph()
    layers = Layers(graph, policy)
    images, vector = _add_inputs(graph, policy)
    x = layers.features(images, vector)
    next_state = None
    if layers.state_size:
        x, next_state = layers.lstm(x, graph.input("state", np.float32, [layers.state_size]))
    outputs = layers.mlp(x)
    if isinstance(policy.spec.actor.heads[0], SquashedGaussianHead | DeterministicHead):
        outputs = layers.squash(graph.columns(outputs, 0, policy.plan.actions.n_gaussian))
    mask = None
    if vector is not None and policy.plan.mask_columns is not None:
        mask = _mask_in(graph, vector, policy.plan)
    elif is_masked:
        mask = graph.input("action_mask", np.bool_, [policy.plan.actions.n_logits])
    _add_actions(graph, outputs, policy.plan.actions, mask)
    if next_state is not None:
        graph.output("next_state", next_state, np.float32, [layers.state_size])
    return graph.to_bytes(metadata)


def _port_name(prefix: str, path: KeyPath) -> str:
    """The name of an input or an output, such as `observation.camera`."""
    return ".".join([prefix, *map(str, path)])


def _add_inputs(graph: Graph, policy: Policy) -> tuple[list[str], str | None]:
    """Add an input for each part that the actor sees. Return the images, and the raw vector."""
    plan = policy.plan.actor_observations
    images = []
    flat_parts = []
    for part in plan.parts:
        if part.leaf.is_image:
            images.append(_add_image_input(graph, part))
        else:
            flat_parts.append(_add_flat_input(graph, part))
    return images, graph.concatenate(flat_parts) if plan.size else None


def _add_image_input(graph: Graph, part: Part) -> str:
    """Add an input of bytes, and return the image with channels first, and scaled."""
    x = graph.input(_port_name("observation", part.path), np.uint8, part.leaf.shape)
    axes = [0, *(1 + axis for axis in image_axes(part.leaf.shape))]
    x = graph.op("Transpose", graph.cast(x, np.float32), perm=axes)
    return graph.op("Div", graph.reshape(x, part.image_shape), float(part.divisor))


def _add_flat_input(graph: Graph, part: Part) -> str:
    """Add an input that is not an image, and return it flattened, with choices as one-hot."""
    leaf = part.leaf
    is_choice = leaf.kind == "choice"
    dtype = np.int64 if is_choice else np.float32
    x = graph.input(_port_name("observation", part.path), dtype, leaf.shape)
    x = graph.op("Flatten", x)
    if not is_choice:
        return x
    elements, options = leaf.one_hot
    one_hot = graph.op("Equal", graph.op("Gather", x, elements, axis=1), options)
    return graph.cast(one_hot, np.float32)


def _mask_in(graph: Graph, vector: str, plan: SpacePlan) -> str:
    """Do as `SpacePlan.masks_in` does."""
    flags = graph.op("Abs", graph.op("Gather", vector, plan.mask_columns, axis=1))
    masks = []
    for head in plan.actions.head_columns:
        of_head = graph.columns(flags, head.start, head.stop - head.start)
        allows_none = graph.op("Equal", graph.op("ReduceMax", of_head, [1]), 0.0)
        masks.append(graph.op("Or", graph.cast(of_head, np.bool_), allows_none))
    return graph.concatenate(masks)


def _add_actions(graph: Graph, outputs: str, plan: ActionPlan, mask: str | None) -> None:
    """Add an output for each part of the action, from the actor's `outputs`."""
    logits = outputs
    if mask is not None:
        logits = graph.op("Where", mask, graph.columns(outputs, 0, plan.n_logits), -np.inf)
    remaining_heads = iter(plan.head_columns)
    dimension = 0
    for path, leaf in leaves(plan.node):
        is_float = leaf.kind == "box" and np.dtype(leaf.dtype).kind == "f"
        if leaf.kind == "box":
            low, high = plan.bounds[:, dimension : dimension + leaf.size]
            means = graph.columns(outputs, plan.n_logits + dimension, leaf.size)
            action = graph.op("Min", graph.op("Max", means, low), high)
            if leaf.divisor != 1:
                action = graph.op("Div", action, float(leaf.divisor))
            if not is_float:
                action = graph.cast(graph.op("Round", action), np.int64)
            dimension += leaf.size
        else:
            heads = [next(remaining_heads) for _ in range(leaf.size)]
            action = _likeliest_choices(graph, logits, leaf, heads)
        action = graph.reshape(action, leaf.shape)
        dtype = np.float32 if is_float else np.int64
        graph.output(_port_name("action", path), action, dtype, leaf.shape)


def _likeliest_choices(graph: Graph, logits: str, leaf: Leaf, heads: list[slice]) -> str:
    """Pick the largest logit of each categorical distribution. `heads` holds their columns."""
    indices = []
    for head in heads:
        head_logits = graph.columns(logits, head.start, head.stop - head.start)
        indices.append(graph.op("ArgMax", head_logits, axis=1))
    choices = graph.concatenate(indices)
    return graph.op("Add", choices, leaf.starts) if any(leaf.starts) else choices

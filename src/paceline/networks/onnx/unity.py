"""A policy as a model for an ML-Agents agent, with the inputs and outputs that Unity looks for.

Every input is of floats, as a sensor writes them. Each kind of action has a sampled output and a
deterministic one. Constant outputs tell Unity the model's sizes.
"""

from collections.abc import Mapping

import numpy as np

from paceline.base.errors import InputError
from paceline.base.text import printable
from paceline.envs.spaces.actions import ActionPlan
from paceline.envs.spaces.layout import leaves
from paceline.envs.spaces.observations import Part
from paceline.envs.spaces.plan import SpacePlan
from paceline.networks import backends
from paceline.networks.onnx.graph import UNITY_OPSET, Graph
from paceline.networks.onnx.network import Layers
from paceline.networks.policy import Policy
from paceline.networks.spec import LOG_STD_RANGE, DeterministicHead, QHead, SquashedGaussianHead

_MODEL_VERSION = 3
_FORBIDDEN = -1e8
"""The logit of an option that a mask forbids."""
_FLOAT, _INT64 = 1, 7
"""ONNX's codes for these types."""


def unity_model(policy: Policy, metadata: Mapping[str, str]) -> bytes:
    """Return the contents of an ONNX file."""
    backends.ONNX.require(policy.spec)
    if policy.spec.has_custom_encoder:
        raise InputError(
            "A model for Unity cannot hold your own encoder, since PyTorch converts that to "
            "operators that Unity may lack. Train with a built-in encoder, or leave --unity out."
        )
    graph = Graph(UNITY_OPSET)
    layers = Layers(graph, policy)
    actions = policy.plan.actions
    images, vector = _add_sensors(graph, policy)
    mask = _add_mask(graph, policy.plan, vector) if actions.heads else None
    x = layers.features(images, vector)
    memory = None
    if layers.state_size:
        state = graph.input("recurrent_in", np.float32, [1, layers.state_size])
        x, memory = layers.lstm(x, graph.reshape(state, [layers.state_size]))
    outputs = layers.mlp(x)

    graph.constant_output("version_number", [_MODEL_VERSION])
    graph.constant_output("memory_size", [layers.state_size])
    if actions.n_gaussian:
        _add_continuous_actions(graph, layers, policy, outputs)
    if mask is not None:
        _add_discrete_actions(graph, policy, outputs, mask)
    if memory is not None:
        shape = [1, layers.state_size]
        graph.output("recurrent_out", graph.reshape(memory, shape), np.float32, shape)
    return graph.to_bytes(metadata)


def describe_agent(policy: Policy) -> str:
    """Say what the agent in Unity must have for this policy's model."""
    lines = ["The agent needs these sensors, which Unity orders by their names, and these actions:"]
    for index, part in enumerate(policy.plan.actor_observations.parts):
        form = "x".join(map(str, _sensor_shape(part)))
        if part.leaf.kind == "choice":
            form += ", one-hot"
        lines.append(f"  obs_{index}: {form}, for {printable(part.name)}")
    actions = policy.plan.actions
    lines.append(f"  Continuous actions: {actions.n_gaussian}")
    lines.append(f"  Discrete branches: {', '.join(map(str, actions.heads)) or 'none'}")
    return "\n".join(lines)


def _sensor_shape(part: Part) -> tuple[int, ...]:
    """A sensor has one to three axes, and an image has its channels first."""
    if part.leaf.is_image:
        return part.image_shape
    if part.leaf.kind != "choice" and 1 <= len(part.leaf.shape) <= 3:
        return part.leaf.shape
    return (part.columns.stop - part.columns.start,)


def _add_sensors(graph: Graph, policy: Policy) -> tuple[list[str], str | None]:
    """Return the images, and the raw vector. Unity has already scaled pixels from 0 to 1."""
    images = []
    flat_parts = []
    for index, part in enumerate(policy.plan.actor_observations.parts):
        shape = _sensor_shape(part)
        x = graph.input(f"obs_{index}", np.float32, shape)
        if part.leaf.is_image:
            images.append(x)
        elif part.leaf.size:
            flat_parts.append(x if len(shape) == 1 else graph.reshape(x, [part.leaf.size]))
    return images, graph.concatenate(flat_parts) if flat_parts else None


def _add_mask(graph: Graph, plan: SpacePlan, vector: str | None) -> str:
    """Return 1 for each legal option. A mask in the observation forbids as `action_masks` does."""
    mask = graph.input("action_masks", np.float32, [plan.actions.n_logits])
    if vector is None or plan.mask_columns is None:
        return mask
    flags = graph.op("Gather", vector, plan.mask_columns, axis=1)
    return graph.op("Mul", mask, graph.clip(graph.op("Abs", flags), 1.0))


def _add_continuous_actions(graph: Graph, layers: Layers, policy: Policy, outputs: str) -> None:
    op = graph.op
    plan, head = policy.plan.actions, policy.spec.actor.heads[0]
    size = plan.n_gaussian
    means = graph.columns(outputs, plan.n_logits, size)
    samples = means
    if not isinstance(head, DeterministicHead):
        noise = op("RandomNormalLike", means, dtype=_FLOAT)
        if isinstance(head, SquashedGaussianHead):
            least, most = LOG_STD_RANGE
            log_stds = op("Max", graph.columns(outputs, size, size), float(least))
            noise = op("Mul", noise, op("Exp", op("Min", log_stds, float(most))))
        else:
            noise = op("Mul", noise, np.exp(policy.log_std))
        samples = op("Add", means, noise)
    if isinstance(head, SquashedGaussianHead | DeterministicHead):
        samples, means = layers.squash(samples), layers.squash(means)
    graph.output("continuous_actions", _as_actions(graph, samples, plan), np.float32, [size])
    graph.constant_output("continuous_action_output_shape", [size])
    likeliest = _as_actions(graph, means, plan)
    graph.output("deterministic_continuous_actions", likeliest, np.float32, [size])


def _as_actions(graph: Graph, values: str, plan: ActionPlan) -> str:
    """Clip, divide and round a policy's dimensions, as `predict` does."""
    op = graph.op
    largest = np.finfo(np.float32).max
    low, high = plan.bounds.clip(-largest, largest)
    values = op("Min", op("Max", values, low), high)
    parts = []
    start = 0
    for _, leaf in leaves(plan.node):
        if leaf.kind == "box":
            part = graph.columns(values, start, leaf.size)
            if leaf.divisor != 1:
                part = op("Div", part, float(leaf.divisor))
            if np.dtype(leaf.dtype).kind != "f":  # This version of ONNX has no Round.
                part = op("Floor", op("Add", part, 0.5))
            parts.append(part)
            start += leaf.size
    return graph.concatenate(parts)


def _add_discrete_actions(graph: Graph, policy: Policy, outputs: str, mask: str) -> None:
    op = graph.op
    plan = policy.plan.actions
    legal_logits = op("Mul", graph.columns(outputs, 0, plan.n_logits), mask)
    logits = op("Add", legal_logits, op("Mul", op("Sub", 1.0, mask), _FORBIDDEN))
    samples = []
    likeliest = []
    for head in plan.head_columns:
        own = graph.columns(logits, head.start, head.stop - head.start)
        likeliest.append(op("ArgMax", own, axis=1, keepdims=1))
        if isinstance(policy.spec.actor.heads[0], QHead):
            samples.append(likeliest[-1])
        else:
            log_probs = op("Log", op("Softmax", own, axis=1))
            samples.append(op("Multinomial", log_probs, dtype=_INT64, sample_size=1))
    shape = [len(plan.heads)]
    graph.output("discrete_actions", graph.concatenate(samples), np.int64, shape)
    graph.constant_output("discrete_action_output_shape", [plan.heads])
    graph.output("deterministic_discrete_actions", graph.concatenate(likeliest), np.int64, shape)

"""`predict` as a graph: raw observations in, the likeliest legal actions out."""

from collections.abc import Mapping

import numpy as np

from paceline.envs.actions import ActionPlan
from paceline.envs.layout import KeyPath, Leaf, image_axes, leaves
from paceline.envs.observations import Part
from paceline.ppo.onnx.graph import Graph
from paceline.ppo.onnx.network import Layers
from paceline.ppo.policy import Policy


def onnx_model(policy: Policy, is_masked: bool, notes: Mapping[str, str]) -> bytes:
    graph, body, plan = Graph(), policy.architecture.body, policy.plan.observations
    layers, images, columns = Layers(graph, policy), [], []
    for part in plan.parts:
        if part.leaf.is_image:
            images.append(_image(graph, part))
        else:
            columns.append(_columns(graph, part))
    vector = [_normalized(graph, graph.join(columns), policy)] if plan.size else []

    if body is None:
        features = vector
    elif body.is_custom:
        from paceline.ppo.onnx.custom import encoder_graph  # Loaded late: it brings PyTorch.

        features = [graph.include(encoder_graph(policy), [*images, *vector])]
    else:
        numbered = enumerate(zip(plan.images, images, strict=True))
        features = [*(layers.encoder(body, index, *each) for index, each in numbered), *vector]

    x, state = graph.join(features), None
    if body is not None and body.lstm_size:
        x, state = layers.lstm(x, body.lstm_size)
    _actions(graph, layers.mlp(x), policy.plan.actions, is_masked)
    if body is not None and state is not None:
        graph.output("next_state", state, np.float32, [2 * body.lstm_size])
    return graph.to_bytes(notes)


def _name(role: str, path: KeyPath) -> str:
    return ".".join([role, *map(str, path)])


def _image(graph: Graph, part: Part) -> str:
    x = graph.input(_name("observation", part.path), np.uint8, part.leaf.shape)
    axes = [0, *(1 + axis for axis in image_axes(part.leaf.shape))]
    x = graph.op("Transpose", graph.cast(x, np.float32), perm=axes)
    return graph.op("Div", graph.reshape(x, part.image_shape), 255.0)


def _columns(graph: Graph, part: Part) -> str:
    """Flat, and for choices one-hot."""
    leaf, is_choice = part.leaf, part.leaf.kind == "choice"
    x = graph.input(
        _name("observation", part.path), np.int64 if is_choice else np.float32, leaf.shape
    )
    x = graph.op("Flatten", x)
    if not is_choice:
        return x
    elements, options = leaf.one_hot
    hot = graph.op("Equal", graph.op("Gather", x, elements, axis=1), options)
    return graph.cast(hot, np.float32)


def _normalized(graph: Graph, vector: str, policy: Policy) -> str:
    if policy.normalizer is None:
        return vector
    shift, scale, limit = policy.scaling
    return graph.op("Clip", graph.op("Mul", graph.op("Sub", vector, shift), scale), -limit, limit)


def _actions(graph: Graph, outputs: str, plan: ActionPlan, is_masked: bool) -> None:
    logits, heads, dimension = outputs, iter(plan.head_columns), 0
    if is_masked:
        mask = graph.input("action_mask", np.bool_, [plan.n_logits])
        logits = graph.op("Where", mask, graph.columns(outputs, 0, plan.n_logits), -np.inf)
    for path, leaf in leaves(plan.node):
        is_float = leaf.kind == "box" and np.dtype(leaf.dtype).kind == "f"
        if leaf.kind == "box":
            low, high = plan.bounds[:, dimension : dimension + leaf.size]
            x = graph.columns(outputs, plan.n_logits + dimension, leaf.size)
            x, dimension = graph.op("Min", graph.op("Max", x, low), high), dimension + leaf.size
            x = x if is_float else graph.cast(graph.op("Round", x), np.int64)
        else:
            x = _choices(graph, logits, leaf, [next(heads) for _ in range(leaf.size)])
        dtype = np.float32 if is_float else np.int64
        graph.output(_name("action", path), graph.reshape(x, leaf.shape), dtype, leaf.shape)


def _choices(graph: Graph, logits: str, leaf: Leaf, heads: list[slice]) -> str:
    scores = (graph.columns(logits, each.start, each.stop - each.start) for each in heads)
    best = graph.join([graph.op("ArgMax", each, axis=1) for each in scores])
    return graph.op("Add", best, leaf.starts) if any(leaf.starts) else best

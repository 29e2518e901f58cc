"""Reduce any action space to K categorical heads, D Gaussian dimensions and one mask.

A policy's decision is a row of K + D float64 "controls": the index chosen by each head, then
each dimension's value, already clipped to its bounds.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline.base.errors import brief
from paceline.envs.layout import Group, Leaf, Node, assemble, leaves
from paceline.envs.results import MalformedResultError
from paceline.envs.writers import MALFORMED

Reader = Callable[[], Any]
Controls = NDArray[np.float64]


class ActionPlan:
    def __init__(self, node: Node) -> None:
        self.node = node
        self._leaves = [leaf for _, leaf in leaves(node)]
        boxes = [leaf for leaf in self._leaves if leaf.kind == "box"]
        self.heads = tuple(n for leaf in self._leaves if leaf.kind != "box" for n in leaf.options)
        self.n_logits = sum(self.heads)
        self.n_gaussian = sum(leaf.size for leaf in boxes)
        self.size = len(self.heads) + self.n_gaussian
        low = [-np.inf if each is None else each for leaf in boxes for each in leaf.low]
        high = [np.inf if each is None else each for leaf in boxes for each in leaf.high]
        self.bounds = np.array([low, high], np.float64).reshape(2, self.n_gaussian)
        ends = np.cumsum(self.heads).tolist()
        self.head_columns = [slice(end - n, end) for n, end in zip(self.heads, ends, strict=True)]

    def reader(self, controls: Controls) -> Reader:
        """Make a function that builds a fresh action from what `controls` holds when it is called.

        `controls` is [size], or [batch, size] for a vector environment's actions.
        """
        readers, next_head, next_dimension = [], 0, len(self.heads)
        for leaf in self._leaves:
            if leaf.kind == "box":
                start, next_dimension = next_dimension, next_dimension + leaf.size
            else:
                start, next_head = next_head, next_head + leaf.size
            columns = controls[..., start : start + leaf.size]
            readers.append(_leaf_reader(leaf, columns.reshape((*controls.shape[:-1], *leaf.shape))))
        if isinstance(self.node, Leaf):
            return readers[0]
        return lambda: assemble(self.node, (read() for read in readers))

    def flat_mask(self, mask: Any) -> NDArray[np.bool_]:
        """One environment's mask as `n_logits` flags. It may be flat, or nested as the space is."""
        try:
            flat = _flatten_mask(self.node, mask)
        except MALFORMED:
            flat = None
        if flat is None or flat.shape != (self.n_logits,):
            raise MalformedResultError(
                f"the action mask is {brief(mask)}, but {self.n_logits} flags of 0 or 1 were "
                "expected, one "
                f"for each option of each discrete action: {brief(list(self.heads))}"
            )
        return flat

    def nested_mask(self, flat: NDArray[np.bool_]) -> Any:
        """A flat mask under the space's keys, for a plan whose keys may be in another order."""
        sizes = [0 if leaf.kind == "box" else sum(leaf.options) for leaf in self._leaves]
        return assemble(self.node, iter(np.split(flat, np.cumsum(sizes)[:-1])))

    def mask_reader(self, source: Node) -> Callable[[Any], NDArray[np.bool_]]:
        """`flat_mask` for an environment whose action space is `source`."""
        if source == self.node:
            return self.flat_mask
        theirs = ActionPlan(source)
        return lambda mask: self.flat_mask(theirs.nested_mask(theirs.flat_mask(mask)))

    def without_legal_action(self, mask: NDArray[Any]) -> str | None:
        for head, columns in enumerate(self.head_columns):
            if not mask[columns].any():
                which = f" for discrete action {head}" if len(self.heads) > 1 else ""
                return f"the action mask leaves no legal action{which}"
        return None

    def masked(self, scores: NDArray[Any], masks: NDArray[Any] | None) -> NDArray[Any]:
        if masks is None:
            return scores
        for problem in filter(None, map(self.without_legal_action, masks)):
            raise MalformedResultError(problem)
        return np.where(masks, scores, -np.inf)

    def choose(
        self, scores: NDArray[Any], masks: NDArray[Any] | None, values: NDArray[Any]
    ) -> Controls:
        """The controls for each head's best legal option, and for `values` within their bounds.

        `scores` and `masks` are [n, n_logits], and `values` is [n, n_gaussian].
        """
        scores = self.masked(scores, masks)
        controls = np.empty((len(scores), self.size))
        for head, columns in enumerate(self.head_columns):
            controls[:, head] = scores[:, columns].argmax(axis=1)
        if self.n_gaussian:
            controls[:, len(self.heads) :] = np.minimum(
                np.maximum(values, self.bounds[0]), self.bounds[1]
            )
        return controls


def _leaf_reader(leaf: Leaf, view: Controls) -> Reader:
    dtype = np.dtype(leaf.dtype)
    if leaf.kind == "box":
        if dtype.kind == "f":
            return functools.partial(view.astype, dtype)
        return lambda: np.asarray(np.rint(view), dtype)
    if leaf.kind == "choice" and not view.shape:
        cell, start = view.reshape(1).data, leaf.starts[0]
        # A NumPy scalar of the space's type, as `sample` gives; making each anew is slower.
        option = functools.cache(lambda index: dtype.type(start + int(index)))
        return lambda: option(cell[0])
    starts = np.reshape(leaf.starts, leaf.shape)
    return lambda: np.asarray(view.astype(np.int64) + starts, dtype)


def _flags(mask: NDArray[Any]) -> NDArray[np.bool_]:
    """Refuses what other libraries call a mask: a list of legal indices, or 0 and -inf."""
    flags = mask.astype(bool)
    if mask.dtype.kind != "b" and (flags != mask).any():
        raise ValueError("neither 0 nor 1")
    return flags.ravel()


def _flatten_mask(node: Node | None, mask: Any) -> NDArray[np.bool_]:
    if isinstance(mask, np.ndarray) and mask.dtype.kind in "biuf":
        return _flags(mask)
    if not isinstance(mask, Mapping) and all(np.isscalar(each) for each in mask):
        return _flags(np.asarray(mask, np.float64))
    parts: list[tuple[Node | None, Any]]
    if isinstance(node, Group) and (isinstance(mask, Mapping) or node.kind == "tuple"):
        parts = [(child, mask[key]) for key, child in node.items if ActionPlan(child).heads]
    else:
        parts = [(None, each) for each in mask]
    return np.concatenate([_flatten_mask(child, each) for child, each in parts])

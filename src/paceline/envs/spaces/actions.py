"""Reduce any action space to K categorical heads, D Gaussian dimensions and one action mask.

A policy hands over each action as a row of K + D float64 numbers, called the environment actions:
first the index that each head chose, and then the value of each dimension, clipped to its bounds.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline.base.errors import short_repr
from paceline.envs.errors import CONVERSION_ERRORS, MalformedResultError
from paceline.envs.spaces.layout import Group, Leaf, Node, assemble, leaves

Reader = Callable[[], Any]
EnvActions = NDArray[np.float64]


class ActionPlan:
    """Converts between a policy's flat outputs and the actions and masks of an action space.

    Each element of a discrete leaf is a categorical head, and each element of a `Box` is a
    Gaussian dimension.

    Attributes:
        heads: The number of options of each head.
        n_logits: The number of options of all heads together, which is the length of a flat mask.
        n_gaussian: The number of Gaussian dimensions.
        size: The length of a row of environment actions.
        bounds: The lower and upper bound of each Gaussian dimension, as [2, n_gaussian]. They are
            the policy's: the space's, times its `divisor`.
        head_columns: Each head's slice of the logits, and of a flat mask.
    """

    def __init__(self, node: Node) -> None:
        self.node = node
        self._leaves = [leaf for _, leaf in leaves(node)]
        boxes = [leaf for leaf in self._leaves if leaf.kind == "box"]
        discrete = [leaf for leaf in self._leaves if leaf.kind != "box"]
        self.heads = tuple(count for leaf in discrete for count in leaf.options)
        self.n_logits = sum(self.heads)
        self.n_gaussian = sum(leaf.size for leaf in boxes)
        self.size = len(self.heads) + self.n_gaussian
        low = [-np.inf if each is None else each for leaf in boxes for each in leaf.low]
        high = [np.inf if each is None else each for leaf in boxes for each in leaf.high]
        divisors = [leaf.divisor for leaf in boxes for _ in leaf.low]
        self.bounds = np.array([low, high], np.float64).reshape(2, self.n_gaussian)
        self.bounds *= divisors
        ends = np.cumsum(self.heads).tolist()
        self.head_columns = [
            slice(end - count, end) for count, end in zip(self.heads, ends, strict=True)
        ]

    def reader(self, env_actions: EnvActions) -> Reader:
        """Make a function that builds an action of the space from what `env_actions` then holds.

        `env_actions` is [size], or [n_envs, size] for a vector environment. Each call returns new
        arrays, so the environment may keep or change them.
        """
        readers = []
        next_head = 0
        next_dimension = len(self.heads)
        for leaf in self._leaves:
            if leaf.kind == "box":
                start = next_dimension
                next_dimension += leaf.size
            else:
                start = next_head
                next_head += leaf.size
            columns = env_actions[..., start : start + leaf.size]
            view = columns.reshape((*env_actions.shape[:-1], *leaf.shape))
            readers.append(_leaf_reader(leaf, view))
        if isinstance(self.node, Leaf):
            return readers[0]
        return lambda: assemble(self.node, (read() for read in readers))

    def flat_mask(self, mask: Any) -> NDArray[np.bool_]:
        """Convert one environment's mask, flat or nested like the space, to `n_logits` flags."""
        try:
            flat = _flatten_mask(self.node, mask)
        except CONVERSION_ERRORS:
            flat = None
        if flat is None or flat.shape != (self.n_logits,):
            raise MalformedResultError(
                f"the action mask is {short_repr(mask)}, but {self.n_logits} flags of 0 or 1 were "
                "expected, one for each option of each discrete action: "
                f"{short_repr(list(self.heads))}"
            )
        return flat

    def nested_mask(self, flat: NDArray[np.bool_]) -> Any:
        """Nest a flat mask like the space, so that a plan with another key order can read it."""
        sizes = [0 if leaf.kind == "box" else sum(leaf.options) for leaf in self._leaves]
        return assemble(self.node, iter(np.split(flat, np.cumsum(sizes)[:-1])))

    def mask_reader(self, env_space: Node) -> Callable[[Any], NDArray[np.bool_]]:
        """Make a `flat_mask` for an environment whose action space may order its keys otherwise."""
        if env_space == self.node:
            return self.flat_mask
        env_plan = ActionPlan(env_space)
        return lambda mask: self.flat_mask(env_plan.nested_mask(env_plan.flat_mask(mask)))

    def explain_no_legal_action(self, mask: NDArray[Any]) -> str | None:
        """Say which head a flat mask leaves without a legal option. Return None if each has one."""
        for head, columns in enumerate(self.head_columns):
            if not mask[columns].any():
                which = f" for discrete action {head}" if len(self.heads) > 1 else ""
                return f"the action mask leaves no legal action{which}"
        return None

    def masked(self, scores: NDArray[Any], masks: NDArray[Any] | None) -> NDArray[Any]:
        """Return `scores` with -inf for each illegal option. Both arrays are [n, n_logits]."""
        if masks is None:
            return scores
        for mask in masks:
            if problem := self.explain_no_legal_action(mask):
                raise MalformedResultError(problem)
        return np.where(masks, scores, -np.inf)

    def unscale(self, scaled: NDArray[Any]) -> EnvActions:
        """Stretch [n, n_gaussian] values from the range -1 to 1 to the finite `bounds`."""
        low, high = self.bounds
        return np.clip(low + (scaled.astype(np.float64) + 1) * (0.5 * (high - low)), low, high)

    def choose(
        self, scores: NDArray[Any], masks: NDArray[Any] | None, values: NDArray[Any]
    ) -> EnvActions:
        """Return environment actions: each head's best legal option, then the clipped `values`.

        `scores` and `masks` are [n, n_logits], and `values` is [n, n_gaussian].
        """
        scores = self.masked(scores, masks)
        env_actions = np.empty((len(scores), self.size))
        for head, columns in enumerate(self.head_columns):
            env_actions[:, head] = scores[:, columns].argmax(axis=1)
        if self.n_gaussian:
            env_actions[:, len(self.heads) :] = np.minimum(
                np.maximum(values, self.bounds[0]), self.bounds[1]
            )
        return env_actions


def _leaf_reader(leaf: Leaf, view: EnvActions) -> Reader:
    """Make a function that converts the leaf's `view` of the environment actions to its dtype."""
    dtype = np.dtype(leaf.dtype)
    if leaf.kind == "box":
        if leaf.divisor != 1:
            return lambda: (view / leaf.divisor).astype(dtype)
        if dtype.kind == "f":
            return functools.partial(view.astype, dtype)
        return lambda: np.asarray(np.rint(view), dtype)
    if leaf.kind == "choice" and not view.shape:
        buffer = view.reshape(1).data
        start = leaf.starts[0]
        # The action is a NumPy scalar, as from `Discrete.sample`. Reusing one is faster than
        # making one.
        action_for = functools.cache(lambda index: dtype.type(start + int(index)))
        return lambda: action_for(buffer[0])
    starts = np.reshape(leaf.starts, leaf.shape)
    return lambda: np.asarray(view.astype(np.int64) + starts, dtype)


def _flatten_mask(node: Node | None, mask: Any) -> NDArray[np.bool_]:
    """Flatten the mask of the space `node`, or with None a part of a mask inside one leaf."""
    if isinstance(mask, np.ndarray) and mask.dtype.kind in "biuf":
        return _as_flags(mask)
    if not isinstance(mask, Mapping) and all(np.isscalar(each) for each in mask):
        return _as_flags(np.asarray(mask, np.float64))
    parts: list[tuple[Node | None, Any]]
    if isinstance(node, Group) and (isinstance(mask, Mapping) or node.kind == "tuple"):
        parts = [(child, mask[key]) for key, child in node.items if ActionPlan(child).heads]
    else:
        parts = [(None, each) for each in mask]
    return np.concatenate([_flatten_mask(child, each) for child, each in parts])


def _as_flags(mask: NDArray[Any]) -> NDArray[np.bool_]:
    """Convert an array of 0 and 1 to flat booleans.

    Any other value is refused. Some libraries give a mask as a list of legal indices, or as 0 and
    -inf, and those would be misread.
    """
    flags = mask.astype(bool)
    if mask.dtype.kind != "b" and (flags != mask).any():
        raise ValueError("neither 0 nor 1")
    return flags.ravel()

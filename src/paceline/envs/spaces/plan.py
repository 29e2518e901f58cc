"""How a policy uses an agent's spaces: what its actor sees, what its critic sees, and its mask."""

import functools
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from paceline.base.errors import InputError, did_you_mean, short_repr
from paceline.envs.spaces.actions import ActionPlan
from paceline.envs.spaces.comparing import fingerprint
from paceline.envs.spaces.layout import Group, Key, Node, Spaces, format_path, leaves
from paceline.envs.spaces.observations import FlatObservation, ObservationPlan, Part, is_under
from paceline.envs.spaces.writers import Writer

MASK_KEY = "action_mask"


class SpacePlan:
    """An agent's spaces, and how its observations and actions map to flat arrays.

    Attributes:
        observations: All that is stored of an observation. The critic sees all of it.
        actor_observations: What the actor sees, whose vector is the start of the whole one.
        state: The environment's `state()`, if the critic sees it. It ends the vector.
        mask_columns: The columns of the vector that hold the action mask, if any do.
    """

    def __init__(self, spaces: Spaces) -> None:
        self.spaces = spaces
        self.actions = ActionPlan(spaces.action)
        self.state = None if spaces.state is None else ObservationPlan(spaces.state)
        n_state = 0 if self.state is None else self.state.size
        self.observations = ObservationPlan(spaces.observation, spaces.critic_keys, n_state)
        self.actor_observations = self.observations
        if spaces.critic_keys or n_state:
            self.actor_observations = ObservationPlan(_without_critic_keys(spaces))
        self.mask_columns = None
        if spaces.has_mask:
            self.mask_columns = _mask_columns(self.observations)[-self.actions.n_logits :]

    @functools.cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.spaces)

    @property
    def n_critic_only(self) -> int:
        """The number of columns at the end of the vector that only the critic sees."""
        return self.observations.size - self.actor_observations.size

    def masks_in(self, vectors: NDArray[np.float32]) -> NDArray[np.bool_] | None:
        """Return the masks that [..., size] vectors hold, or None if they hold none.

        Where one allows no option, the environment has no use for that action, and any will do.
        """
        if self.mask_columns is None:
            return None
        masks = vectors.take(self.mask_columns, axis=-1).astype(bool)
        for columns in self.actions.head_columns:
            masks[..., columns] |= ~masks[..., columns].any(axis=-1, keepdims=True)
        return masks

    def state_writer(self, vectors: NDArray[np.float32]) -> Writer:
        """Make a function `write(index, state)` that fills the end of one of [n, size] vectors."""
        assert self.state is not None
        no_pixels = np.zeros((len(vectors), 0), np.uint8)
        return self.state.writer(FlatObservation(vectors[:, -self.state.size :], no_pixels))


def _without_critic_keys(spaces: Spaces) -> Node:
    node = spaces.observation
    if not isinstance(node, Group):
        return node
    return Group(node.kind, tuple(item for item in node.items if item[0] not in spaces.critic_keys))


def _mask_parts(plan: ObservationPlan) -> list[Part]:
    return [part for part in plan.parts if is_under(part.path, (MASK_KEY,))]


def _mask_columns(plan: ObservationPlan) -> NDArray[np.int64]:
    """The column of each flag under `action_mask`. It is empty if those cannot be flags."""
    columns: list[int] = []
    for _, leaf, where in _mask_parts(plan):
        is_one_hot = leaf.kind == "choice"
        if leaf.is_image or (is_one_hot and (any(leaf.starts) or set(leaf.options) != {2})):
            return np.zeros(0, np.int64)
        span = range(where.start, where.stop)
        columns += span[1::2] if is_one_hot else span
    return np.array(columns, np.int64)


def plan_for_new_policy(spaces: Spaces, critic_keys: Sequence[str], frame_stack: int) -> SpacePlan:
    """Find the mask in the observation, and set aside what only the critic is to see.

    An `action_mask` counts if it has a flag for each option of the actions. Of stacked frames, the
    last one's counts.
    """
    observations = ObservationPlan(spaces.observation)
    n_logits = ActionPlan(spaces.action).n_logits
    is_stackable = frame_stack == 1 or len(_mask_parts(observations)) == 1
    has_mask = is_stackable and 0 < len(_mask_columns(observations)) == n_logits * frame_stack
    keys = _find_keys(spaces.observation, critic_keys)
    planned = msgspec.structs.replace(spaces, critic_keys=keys, has_mask=has_mask)
    if problem := explain_unusable(planned):
        raise InputError(f"{problem}.")
    return SpacePlan(planned)


def _find_keys(node: Node, names: Sequence[str]) -> tuple[Key, ...]:
    if not names:
        return ()
    if not isinstance(node, Group) or node.kind != "dict":
        raise InputError(
            "critic_keys picks from a Dict observation, and this is not one. Leave critic_keys out."
        )
    keys = {str(key): key for key, _ in node.items}
    for name in names:
        if name not in keys:
            raise InputError(
                f"critic_keys names {short_repr(name)}, but the observation's keys are "
                f"{short_repr(list(keys))}.{did_you_mean(name, keys)}"
            )
    return tuple(key for name, key in keys.items() if name in names)


def explain_unusable(spaces: Spaces) -> str | None:
    """Say why no policy can use the spaces in the way that they describe. None means one can."""
    observed = list(leaves(spaces.observation))
    critics = [(path, leaf) for path, leaf in observed if is_under(path, spaces.critic_keys)]
    for path, leaf in critics:
        if leaf.is_image:
            return (
                f"{format_path('observation', path)} is an image, and critic_keys takes only what "
                "can be flattened. Leave that key out of critic_keys"
            )
    if spaces.state is not None and any(leaf.is_image for _, leaf in leaves(spaces.state)):
        return (
            "state() is an image, and central_critic takes only what can be flattened. Have it "
            "return a vector, or leave central_critic out"
        )
    if critics and len(critics) == len(observed):
        return "critic_keys names every key of the observation. Leave one for the actor"
    if spaces.has_mask:
        if MASK_KEY in spaces.critic_keys:
            return f"critic_keys names {MASK_KEY!r}, which acting needs. Leave that key out"
        n_flags = len(_mask_columns(ObservationPlan(spaces.observation)))
        if not 0 < ActionPlan(spaces.action).n_logits <= n_flags:
            return "the observation holds no mask that fits the actions"
    return None

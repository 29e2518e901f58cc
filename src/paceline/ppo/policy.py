"""A policy: all that acting needs, frozen at one moment."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paceline.base.errors import InputError, NonFiniteError, brief
from paceline.envs.actions import Controls
from paceline.envs.transitions import Plan
from paceline.ppo.network import Architecture, Floats, Weights
from paceline.ppo.normalizer import CLIP, Moments


class Scaling(NamedTuple):
    """The networks' input is `clip((observation - shift) * scale, -limit, limit)`."""

    shift: Floats
    scale: Floats
    limit: float


@dataclass(frozen=True, eq=False)
class Policy:
    plan: Plan
    architecture: Architecture
    weights: Weights
    normalizer: Moments | None

    @functools.cached_property
    def scaling(self) -> Scaling:
        size = self.plan.observations.size
        shift, scale = np.zeros(size, np.float32), np.ones(size, np.float32)
        if self.normalizer is not None:
            shift[:], scale[:] = self.normalizer.mean, 1 / self.normalizer.std
        for columns in self.plan.observations.image_columns:
            shift[columns], scale[columns] = 0, 1 / 255
        return Scaling(shift, scale, np.inf if self.normalizer is None else CLIP)

    def inputs(self, observations: Floats) -> Floats:
        """Flat observations as the networks see them."""
        if self.normalizer is None and not self.plan.observations.image_columns:
            return observations
        shift, scale, limit = self.scaling
        scaled = (observations - shift) * scale
        return np.minimum(np.maximum(scaled, -limit, out=scaled), limit, out=scaled)

    def decide(
        self, observations: Floats, masks: NDArray[np.bool_] | None, rng: np.random.Generator | None
    ) -> Controls:
        """The controls for [n, size] flat observations: sampled, or without `rng` the likeliest."""
        if not np.isfinite(observations).all():
            problem = next(filter(None, map(self.plan.observations.non_finite, observations)))
            raise NonFiniteError(f"Cannot act: {problem}.")
        outputs = self.architecture.forward(self.weights, "actor", self.inputs(observations))
        actions = self.plan.actions
        scores: NDArray[Any] = outputs[:, : actions.n_logits]
        values: NDArray[Any] = outputs[:, actions.n_logits :]
        if rng is not None:
            scores = scores + rng.gumbel(size=scores.shape)
            values = values + np.exp(self.weights["log_std"]) * rng.standard_normal(values.shape)
        return actions.choose(scores, masks, values)

    def predict(self, observation: Any, action_masks: Any, rng: np.random.Generator | None) -> Any:
        """The action for one observation, or the actions for a batch, in the space's own form."""
        observations, actions = self.plan.observations, self.plan.actions
        batch = observations.batch_shape(observation)
        flat = observations.flatten(observation, batch).reshape(-1, observations.size)
        masks = None
        if action_masks is not None and actions.heads:
            each_mask = action_masks if batch else [action_masks]
            if not hasattr(each_mask, "__len__") or len(each_mask) != len(flat):
                raise InputError(
                    f"action_masks={brief(action_masks)} must hold a mask for each of the "
                    f"{len(flat)} observations."
                )
            masks = np.array([actions.flat_mask(mask) for mask in each_mask])
        return actions.reader(self.decide(flat, masks, rng).reshape(*batch, actions.size))()

"""A policy: all that acting needs, frozen at one moment."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paceline.base.errors import InputError, NonFiniteError, brief, require_extra
from paceline.envs.actions import Controls
from paceline.envs.observations import Observed
from paceline.envs.transitions import Plan
from paceline.envs.writers import Shape
from paceline.ppo.network import Architecture, Floats, Weights
from paceline.ppo.normalizer import CLIP, Moments

if TYPE_CHECKING:
    from paceline.ppo.torch.inference import Inference


class Scaling(NamedTuple):
    """The networks' input is `clip((observation - shift) * scale, -limit, limit)`."""

    shift: Floats
    scale: Floats
    limit: float

    def apply(self, vectors: Floats) -> Floats:
        if self.limit == np.inf:  # There is no normaliser.
            return vectors
        scaled = (vectors - self.shift) * self.scale
        return np.minimum(np.maximum(scaled, -self.limit, out=scaled), self.limit, out=scaled)


@dataclass(frozen=True, eq=False)
class Policy:
    plan: Plan
    architecture: Architecture
    weights: Weights
    normalizer: Moments | None

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave out what is cached."""
        return Policy, (self.plan, self.architecture, self.weights, self.normalizer)

    @property
    def memory_size(self) -> int:
        body = self.architecture.body
        return 0 if body is None else body.memory_size

    @functools.cached_property
    def scaling(self) -> Scaling:
        size = self.plan.observations.size
        shift, scale = np.zeros(size, np.float32), np.ones(size, np.float32)
        if self.normalizer is not None:
            shift[:], scale[:] = self.normalizer.mean, 1 / self.normalizer.std
        return Scaling(shift, scale, np.inf if self.normalizer is None else CLIP)

    def inputs(self, vectors: Floats) -> Floats:
        """Observations' vectors as the networks see them."""
        return self.scaling.apply(vectors)

    @functools.cached_property
    def _inference(self) -> "Inference":
        require_extra("This policy's network", "torch", "torch")
        from paceline.ppo.torch.inference import Inference

        return Inference(self)

    def decide(
        self,
        observed: Observed,
        masks: NDArray[np.bool_] | None,
        memories: Floats,
        rng: np.random.Generator | None,
    ) -> tuple[Controls, Floats]:
        """The controls for n observations, sampled or without `rng` the likeliest, and the
        [n, memory_size] memories that follow."""
        outputs, memories = self._run("actor", observed, memories)
        actions = self.plan.actions
        scores: NDArray[Any] = outputs[:, : actions.n_logits]
        values: NDArray[Any] = outputs[:, actions.n_logits :]
        if rng is not None:
            scores = scores + rng.gumbel(size=scores.shape)
            values = values + np.exp(self.weights["log_std"]) * rng.standard_normal(values.shape)
        return actions.choose(scores, masks, values), memories

    def predict(
        self,
        observation: Any,
        action_masks: Any,
        state: Any,
        episode_start: Any,
        rng: np.random.Generator | None,
    ) -> tuple[Any, Floats | None]:
        """The action for one observation, or the actions for a batch, in the space's own form."""
        batch, observed, memories = self._read(observation, state, episode_start)
        actions, masks = self.plan.actions, self._masks(action_masks, batch)
        controls, memories = self.decide(observed, masks, memories, rng)
        action = actions.reader(controls.reshape(*batch, actions.size))()
        return action, memories if self.memory_size else None

    def value(self, observation: Any, state: Any, episode_start: Any) -> Any:
        batch, observed, memories = self._read(observation, state, episode_start)
        values = self._run("critic", observed, memories)[0].ravel()
        return values if batch else float(values[0])

    def probabilities(
        self, observation: Any, action_masks: Any, state: Any, episode_start: Any
    ) -> NDArray[np.float64]:
        actions = self.plan.actions
        if not actions.heads:
            raise InputError(
                "action_probs needs discrete actions. Continuous ones are normal, around what "
                "predict gives before it is clipped; the metric std is their spread."
            )
        batch, observed, memories = self._read(observation, state, episode_start)
        logits = self._run("actor", observed, memories)[0][:, : actions.n_logits]
        scores = actions.masked(logits.astype(np.float64), self._masks(action_masks, batch))
        for columns in actions.head_columns:
            weights = np.exp(scores[:, columns] - scores[:, columns].max(axis=1, keepdims=True))
            scores[:, columns] = weights / weights.sum(axis=1, keepdims=True)
        return scores.reshape(*batch, actions.n_logits)

    def _run(self, network: str, observed: Observed, memories: Floats) -> tuple[Floats, Floats]:
        """The outputs of the actor or the critic, and the memories that follow."""
        if not np.isfinite(observed.vectors).all():
            problem = next(filter(None, map(self.plan.observations.non_finite, observed.vectors)))
            raise NonFiniteError(f"Cannot act: {problem}.")
        if self.architecture.body is None:
            inputs = self.inputs(observed.vectors)
            return self.architecture.forward(self.weights, network, inputs), memories
        outputs, values, memories = self._inference.run(observed, memories)
        return outputs if network == "actor" else values, memories

    def _read(
        self, observation: Any, state: Any, episode_start: Any
    ) -> tuple[Shape, Observed, Floats]:
        """The batch's shape, which is empty for one observation, and the rest as a batch."""
        batch = self.plan.observations.batch_shape(observation)
        observed = self.plan.observations.flatten(observation, batch)
        observed = observed if batch else observed.at(np.newaxis)
        return batch, observed, self._recalled(state, episode_start, len(observed.vectors))

    def _masks(self, action_masks: Any, batch: Shape) -> NDArray[np.bool_] | None:
        if action_masks is None or not self.plan.actions.heads:
            return None
        each_mask, count = (action_masks, batch[0]) if batch else ([action_masks], 1)
        if not hasattr(each_mask, "__len__") or len(each_mask) != count:
            raise InputError(
                f"action_masks={brief(action_masks)} must hold a mask for each of the "
                f"{count} observations."
            )
        return np.array([self.plan.actions.flat_mask(mask) for mask in each_mask])

    def _recalled(self, state: Any, episode_start: Any, count: int) -> Floats:
        shape = (count, self.memory_size)
        if state is None or not self.memory_size:
            return np.zeros(shape, np.float32)
        if not isinstance(state, np.ndarray) or state.shape != shape:
            raise InputError(
                f"state must be None, or what predict returned last: an array of shape {shape}. "
                f"It is {f'of shape {state.shape}' if hasattr(state, 'shape') else brief(state)}."
            )
        starts = np.ravel(False if episode_start is None else episode_start).astype(bool)
        if len(starts) not in (1, count):
            raise InputError(
                f"episode_start has {len(starts)} flags, but there are {count} observations."
            )
        return np.where(starts[:, None], 0, state).astype(np.float32)

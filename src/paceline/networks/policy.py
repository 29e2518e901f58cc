"""A policy: everything that acting needs, frozen at one moment of training."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from paceline.base.errors import InputError, NonFiniteError, require_extra, short_repr
from paceline.envs.spaces.actions import EnvActions
from paceline.envs.spaces.observations import FlatObservation
from paceline.envs.spaces.plan import SpacePlan
from paceline.envs.spaces.writers import Shape
from paceline.networks import backends
from paceline.networks.normalizer import Moments, Scaling
from paceline.networks.spec import (
    LOG_STD_RANGE,
    TWIN_CRITICS,
    DeterministicHead,
    Floats,
    NetworkSpec,
    QHead,
    SquashedGaussianHead,
    Weights,
)
from paceline.settings.common import DEFAULT_LIMIT

if TYPE_CHECKING:
    from paceline.networks.torch.inference import Inference

_erf = np.vectorize(math.erf, otypes=[np.float32])
_ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, np.float32(0)),
    # sigmoid(x) = (1 + tanh(x / 2)) / 2, which cannot overflow.
    "silu": lambda x: x * (np.float32(0.5) + np.float32(0.5) * np.tanh(np.float32(0.5) * x)),
    "elu": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, np.float32(0)))),
    "gelu": lambda x: np.float32(0.5) * x * (1 + _erf(x * math.sqrt(0.5))),
}


@dataclass(frozen=True, eq=False)
class Policy:
    plan: SpacePlan
    spec: NetworkSpec
    weights: Weights
    normalizer: Moments | None
    """The moments of the observations' vector, if it is normalised."""
    clip_obs: float = DEFAULT_LIMIT
    """The limit to which the normalised vector is clipped."""

    @classmethod
    def initial(
        cls,
        plan: SpacePlan,
        spec: NetworkSpec,
        normalize_obs: bool,
        rng: np.random.Generator,
        clip_obs: float = DEFAULT_LIMIT,
    ) -> "Policy":
        if spec.extractor is None:
            weights = spec.initial_weights(rng)
        else:
            from paceline.networks.torch.network import initial_weights  # It imports PyTorch.

            weights = initial_weights(plan, spec, rng)
        normalizer = Moments.empty(plan.observations.size) if normalize_obs else None
        return cls(plan, spec, weights, normalizer, clip_obs)

    @classmethod
    def random(cls, plan: SpacePlan) -> "Policy":
        """A policy without a network, which stands for agents that play at random."""
        return cls(plan, NetworkSpec({}, activation=""), {}, None)

    @property
    def is_random(self) -> bool:
        return not self.spec.mlps

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the fields alone, without the cached properties."""
        return Policy, (self.plan, self.spec, self.weights, self.normalizer, self.clip_obs)

    @property
    def hidden_state_size(self) -> int:
        return self.spec.hidden_state_size

    @property
    def log_std(self) -> Floats:
        """The log standard deviations of the Gaussian head. It is empty without that head."""
        return self.weights["log_std"] if self.spec.n_gaussian else np.zeros(0, np.float32)

    @functools.cached_property
    def scaling(self) -> Scaling:
        return Scaling.of(self.normalizer, self.plan.observations.size, self.clip_obs)

    def inputs(self, vectors: Floats) -> Floats:
        """Normalise observations' vectors as the network expects them."""
        return self.scaling.apply(vectors)

    def forward(self, name: str, inputs: Floats) -> Floats:
        """Run one MLP in NumPy, from [n, inputs] to [n, outputs]. Tests hold kernels to this."""
        x = inputs[:, : self.spec.mlps[name].n_inputs]  # The critic may see more than the actor.
        for layer in range(self.spec.mlps[name].n_layers):
            if layer > 0:
                x = _ACTIVATIONS[self.spec.activation](x)
            x = x @ self.weights[f"{name}.{layer}.weight"].T + self.weights[f"{name}.{layer}.bias"]
        return x

    def decide(
        self,
        observed: FlatObservation,
        masks: NDArray[np.bool_] | None,
        hidden_states: Floats,
        rng: np.random.Generator | None,
    ) -> tuple[EnvActions, Floats]:
        """Return the environment actions for n observations, and the next hidden states.

        The actions are sampled with `rng`. Without it they are the likeliest. The policies of TD3
        and DQN are deterministic, so they ignore `rng`.
        """
        outputs, hidden_states = self._run("actor", observed, hidden_states)
        actions = self.plan.actions
        head = self.spec.actor.heads[0]
        if isinstance(head, SquashedGaussianHead | DeterministicHead):
            return actions.unscale(_scaled_actions(head, outputs, rng)), hidden_states
        logits: NDArray[Any] = outputs[:, : actions.n_logits]
        means: NDArray[Any] = outputs[:, actions.n_logits :]
        if rng is not None and not isinstance(head, QHead):
            # The largest logit after adding Gumbel noise is a sample from the softmax.
            logits = logits + rng.gumbel(size=logits.shape)
            means = means + np.exp(self.log_std) * rng.standard_normal(means.shape)
        return actions.choose(logits, masks, means), hidden_states

    def predict(
        self,
        observation: Any,
        action_masks: Any,
        state: Any,
        episode_start: Any,
        rng: np.random.Generator | None,
    ) -> tuple[Any, Floats | None]:
        """The action for one observation, or the actions for a batch, in the space's own form."""
        batch, observed, hidden_states = self._as_batch(observation, state, episode_start)
        masks = self._flat_masks(action_masks, batch, observed)
        env_actions, hidden_states = self.decide(observed, masks, hidden_states, rng)
        actions = self.plan.actions
        action = actions.reader(env_actions.reshape(*batch, actions.size))()
        return action, hidden_states if self.hidden_state_size else None

    def value(self, observation: Any, state: Any, episode_start: Any, env_state: Any = None) -> Any:
        batch, observed, hidden_states = self._as_batch(
            observation, state, episode_start, for_critic=True
        )
        state_plan = self.plan.state
        if state_plan is not None:
            if env_state is None:
                raise InputError(
                    "This policy's critic also sees the environment's state. Pass "
                    "env_state=env.state()."
                )
            flat_state = state_plan.flatten(env_state, state_plan.batch_shape(env_state), "state")
            if flat_state.vectors.shape[:-1] not in ((), batch):
                raise InputError("env_state must be one state, or one for each observation.")
            observed.vectors[:, -state_plan.size :] = flat_state.vectors
        values = self._values(observed, hidden_states)
        return values if batch else float(values[0])

    def _values(self, observed: FlatObservation, hidden_states: Floats) -> Floats:
        """With Q-functions, a state's value is that of the policy's likeliest action."""
        if "critic" in self.spec.mlps:
            return self._run("critic", observed, hidden_states)[0].ravel()
        outputs = self._run("actor", observed, hidden_states)[0]
        head = self.spec.actor.heads[0]
        if isinstance(head, QHead):
            return np.asarray(outputs.max(axis=1))
        if isinstance(head, SquashedGaussianHead | DeterministicHead):
            inputs = np.hstack(
                [self.inputs(observed.vectors), _scaled_actions(head, outputs, None)]
            )
            first, second = (self.forward(name, inputs).ravel() for name in TWIN_CRITICS)
            return np.minimum(first, second)
        raise InputError("This policy has no critic, so it gives no values.")

    def probabilities(
        self, observation: Any, action_masks: Any, state: Any, episode_start: Any
    ) -> NDArray[np.float64]:
        actions = self.plan.actions
        if not actions.heads:
            advice = "For continuous ones, call predict with deterministic=False."
            if self.spec.n_gaussian:
                advice = (
                    "Continuous ones are normal, around what predict gives before it is clipped; "
                    "the metric std is their spread."
                )
            raise InputError(f"action_probs needs discrete actions. {advice}")
        batch, observed, hidden_states = self._as_batch(observation, state, episode_start)
        logits = self._run("actor", observed, hidden_states)[0][:, : actions.n_logits]
        masks = self._flat_masks(action_masks, batch, observed)
        logits = actions.masked(logits.astype(np.float64), masks)
        is_greedy = isinstance(self.spec.actor.heads[0], QHead)
        probabilities = np.empty(logits.shape)
        for columns in actions.head_columns:
            scores = logits[:, columns]
            if is_greedy:
                odds = np.arange(scores.shape[1]) == scores.argmax(axis=1, keepdims=True)
            else:
                odds = np.exp(scores - scores.max(axis=1, keepdims=True))
            probabilities[:, columns] = odds / odds.sum(axis=1, keepdims=True)
        return probabilities.reshape(*batch, actions.n_logits)

    def _run(
        self, name: str, observed: FlatObservation, hidden_states: Floats
    ) -> tuple[Floats, Floats]:
        """Return the outputs of the actor or the critic, and the next hidden states."""
        if not np.isfinite(observed.vectors).all():
            problems = map(self.plan.observations.explain_non_finite, observed.vectors)
            problem = next(filter(None, problems), "the state is not finite")
            raise NonFiniteError(f"Cannot act: {problem}.")
        if self._runs_in_numpy:
            return self.forward(name, self.inputs(observed.vectors)), hidden_states
        outputs, values, hidden_states = self._inference.run(observed, hidden_states)
        return outputs if name == "actor" else values, hidden_states

    @functools.cached_property
    def _runs_in_numpy(self) -> bool:
        return backends.NUMPY.supports(self.spec)

    @functools.cached_property
    def _inference(self) -> "Inference":
        backends.TORCH.require(self.spec)
        require_extra("This policy's network", "torch", "torch")
        from paceline.networks.torch.inference import Inference

        inference = Inference(self.plan, self.spec)
        inference.load(self.weights, self.scaling)
        return inference

    def _as_batch(
        self, observation: Any, state: Any, episode_start: Any, for_critic: bool = False
    ) -> tuple[Shape, FlatObservation, Floats]:
        """Return the batch's shape, its observations and its hidden states.

        A single observation has an empty shape, and becomes a batch of one. Unless it is
        `for_critic`, it need not have what only the critic sees, and those columns are zero.
        """
        plan = self.plan.observations if for_critic else self.plan.actor_observations
        batch = plan.batch_shape(observation)
        observed = plan.flatten(observation, batch)
        if not batch:
            observed = observed.at(np.newaxis)
        if plan is not self.plan.observations:
            vectors = np.zeros((len(observed.vectors), self.plan.observations.size), np.float32)
            vectors[:, : plan.size] = observed.vectors
            observed = observed._replace(vectors=vectors)
        return batch, observed, self._hidden_states(state, episode_start, len(observed.vectors))

    def _flat_masks(
        self, action_masks: Any, batch: Shape, observed: FlatObservation
    ) -> NDArray[np.bool_] | None:
        if action_masks is None or not self.plan.actions.heads:
            return self.plan.masks_in(observed.vectors)
        masks = action_masks if batch else [action_masks]
        count = batch[0] if batch else 1
        if not hasattr(masks, "__len__") or len(masks) != count:
            raise InputError(
                f"action_masks={short_repr(action_masks)} must hold a mask for each of the "
                f"{count} observations."
            )
        return np.array([self.plan.actions.flat_mask(mask) for mask in masks])

    def _hidden_states(self, state: Any, episode_start: Any, count: int) -> Floats:
        """Check the `state` that the user passed, and clear it where an episode starts."""
        shape = (count, self.hidden_state_size)
        if state is None or not self.hidden_state_size:
            return np.zeros(shape, np.float32)
        if not isinstance(state, np.ndarray) or state.shape != shape:
            found = f"of shape {state.shape}" if hasattr(state, "shape") else short_repr(state)
            raise InputError(
                f"state must be None, or what predict returned last: an array of shape {shape}. "
                f"It is {found}."
            )
        starts = np.ravel(False if episode_start is None else episode_start).astype(bool)
        if len(starts) not in (1, count):
            raise InputError(
                f"episode_start has {len(starts)} flags, but there are {count} observations."
            )
        return np.where(starts[:, None], 0, state).astype(np.float32)


def _scaled_actions(
    head: SquashedGaussianHead | DeterministicHead, outputs: Floats, rng: np.random.Generator | None
) -> Floats:
    """The actions for an actor's [n, outputs], in the range -1 to 1."""
    means = outputs[:, : head.size]
    if rng is not None and isinstance(head, SquashedGaussianHead):
        return squashed_samples(outputs, rng.standard_normal(means.shape, np.float32))
    return np.tanh(means)


def squashed_samples(outputs: Floats, noise: Floats) -> Floats:
    """SAC's actions from -1 to 1, for its actor's outputs and standard normal noise."""
    means, log_stds = np.hsplit(outputs, 2)
    samples: Floats = means + np.exp(log_stds.clip(*LOG_STD_RANGE)) * noise
    return np.tanh(samples)

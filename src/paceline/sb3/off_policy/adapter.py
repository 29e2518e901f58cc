"""Present an off-policy model of SB3's to the fused actor and learner."""

import functools
from typing import Any

import numpy as np
import torch

from paceline.algorithms.table import agent_type
from paceline.base.errors import InputError, NonFiniteError
from paceline.envs.errors import CONVERSION_ERRORS
from paceline.envs.spaces.layout import describe_spaces
from paceline.envs.spaces.plan import SpacePlan
from paceline.envs.spaces.writers import explain_mismatch
from paceline.envs.stepping.transitions import Transitions
from paceline.kernels import mlp
from paceline.kernels.buffers import aligned_zeros, round_up
from paceline.kernels.functions import ACTIVATIONS
from paceline.kernels.jit import load_kernels
from paceline.kernels.off_policy import exploring
from paceline.kernels.simd import PANEL
from paceline.networks.policy import Policy
from paceline.networks.spec import LOG_STD_RANGE
from paceline.sb3.drop_in import DivergedError, notify, reshape_to_space
from paceline.sb3.networks import network_settings
from paceline.sb3.off_policy.minibatch import Minibatch
from paceline.sb3.off_policy.sharing import SharedTensors
from paceline.training.agent import algorithm_of
from paceline.training.off_policy.algorithm import threads_for
from paceline.training.state import TrainingState

_LAST_FLOAT32_COUNT = 2**24
_UPDATES_BETWEEN_RESTS = 2000
"""The second thread stops this often, so that one thread's pace is measured again."""
_MAX_STEPPING_RATIO = 3
"""SB3's own work for a step takes as long as a small update, and two threads still gain then."""


class ModelAdapter:
    """Adapts a model in which `support.unsupported_features` has found nothing."""

    def __init__(self, model: Any, algorithm_name: str, batch_size: int) -> None:
        self._model = model
        self.batch_size = batch_size
        algorithm: Any = algorithm_of(agent_type(algorithm_name))
        learner_type = algorithm.learner_type()
        load_kernels([learner_type.kernel, exploring.act], notify)
        # SB3's buffer gives each sample's whole discount, so the kernel's own gamma is 1.
        given = {"batch_size": batch_size, "gamma": 1.0, **network_settings(model.policy)}
        settings = algorithm.schema.settings_type(**algorithm.schema.parse(given))
        plan = SpacePlan(describe_spaces(model.observation_space, model.action_space))
        spec = algorithm.network_spec(plan, settings)
        zeros = {name: np.zeros(shape, np.float32) for name, shape in spec.shapes.items()}
        policy = Policy(plan, spec, zeros, None)

        self._minibatch = Minibatch(plan, model.observation_space, batch_size)
        threads = min(threads_for(spec, settings), torch.get_num_threads())
        # SB3 seeds PyTorch's global generator, and draws the noise of updates and actions from it.
        update_key, action_key = torch.randint(2**62, (2,), device="cpu").tolist()
        self.learner = learner_type(
            TrainingState(policy), settings, self._minibatch.buffer, (), threads, update_key
        )
        self.learner.take_whole_buffer_as_minibatch()
        self.learner.threads.max_stepping_ratio = _MAX_STEPPING_RATIO
        self.shared = SharedTensors(model, self.learner)
        self.actor = _Actor(model, policy, self.learner.actor_weights, action_key)

    def update(self, adam_steps: Any) -> None:
        """Sample SB3's buffer, do one update, and add it to the counts in `adam_steps`."""
        model, learner = self._model, self.learner
        self._minibatch.sample(model.replay_buffer, model._vec_normalize_env, model.gamma)
        # This count also keys the update's noise, so it must go on where PyTorch's stops.
        if adam_steps[0] < _LAST_FLOAT32_COUNT or learner.updates < _LAST_FLOAT32_COUNT:
            learner.updates = int(adam_steps[0])
        try:
            learner.update(1, _ignore_progress)
        except NonFiniteError as error:
            raise DivergedError(
                f"Training diverged at step {model.num_timesteps:,}: {error}."
            ) from None
        adam_steps += 1
        if len(learner.threads.calls) >= _UPDATES_BETWEEN_RESTS:
            learner.threads.calls.clear()
            self.rest()

    def rest(self) -> None:
        """Stop the second thread, which would otherwise spin while it waits for an update."""
        self.learner.threads.rest()
        self._minibatch.forget_source()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the model has tensors of its own, so its adapter is None until it is needed."""
        return type(None), ()


def _ignore_progress() -> None:
    """A single update is one call of the kernel, so there is no progress to show."""


class _Actor:
    """Gives what the policy's `predict` does in training. SB3 adds the exploration."""

    def __init__(self, model: Any, policy: Policy, weights: Any, key: int) -> None:
        self._model = model
        self._plan = plan = policy.plan
        self._key = key
        self.n_envs = n_envs = model.n_envs
        spec, actions = policy.spec, plan.actions
        transitions = Transitions.empty(plan, 1, n_envs)
        self._inputs = transitions.observations[0]
        self._write = plan.observations.writer(transitions.observed)
        env_actions = np.zeros((n_envs, actions.size))
        self._env_actions = env_actions.reshape(n_envs, *model.action_space.shape)
        self._dtype = np.result_type(np.float32, model.action_space.dtype)
        if actions.heads:
            self._dtype = np.dtype(np.int64)
        self._act = functools.partial(
            exploring.act.unchecked(),
            mlp.lay_out(spec.actor.widths, ACTIVATIONS[spec.activation], 0)[0],
            weights,
            aligned_zeros(3, round_up(max(spec.actor.widths), PANEL)),
            policy.scaling.as_array(),
            actions.bounds,
            np.zeros(1, np.float32),  # No action is random.
            np.zeros((n_envs, actions.n_gaussian)),
            transitions.observations,
            transitions.masks,
            transitions.outcomes,
            transitions.valid,
            np.zeros((1, n_envs, actions.size), np.float32),
            env_actions,
            0.0,  # There is no action noise, so its decay and its scale are 0.
            0.0,
            *LOG_STD_RANGE,
        )

    def act(self, observations: Any) -> Any:
        model, plan = self._model, self._plan.observations
        try:
            self._write(0, reshape_to_space(observations, model.observation_space, self.n_envs))
        except CONVERSION_ERRORS as error:
            problem = explain_mismatch(plan.node, observations, "observation", (self.n_envs,))
            raise InputError(f"At step {model.num_timesteps:,}: {problem or error}.") from None
        self._key += 1
        failure = self._act(self._key, 0, 0)
        if failure:
            problem = plan.explain_non_finite(self._inputs[failure - 1])
            raise DivergedError(
                f"In environment {failure - 1}, at step {model.num_timesteps:,}: "
                f"{problem or 'the action of the policy is not finite'}."
            )
        return self._env_actions.astype(self._dtype)

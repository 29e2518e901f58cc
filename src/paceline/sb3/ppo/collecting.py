"""Collect a rollout with the fused actor, filling SB3's buffer and calling SB3's callbacks."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import ConvertCallback

from paceline.algorithms.ppo.gae import advantages
from paceline.base.errors import InputError
from paceline.collection.fused_actor import FusedActor
from paceline.collection.protocols import Rollout
from paceline.envs.errors import CONVERSION_ERRORS
from paceline.envs.spaces.writers import explain_mismatch
from paceline.envs.stepping.transitions import Transitions
from paceline.sb3.drop_in import DivergedError, reshape_to_space
from paceline.sb3.ppo.adapter import ModelAdapter

_version_of = operator.attrgetter("_version")
"""PyTorch raises a tensor's version whenever the tensor is changed in place."""


class RolloutCollector:
    """Does the work of one call of `collect_rollouts`. A row of the buffer is one step."""

    def __init__(self, model: Any, env: Any, buffer: Any, n_steps: int) -> None:
        self._model = model
        self._env = env
        self._buffer = buffer
        self._n_steps = n_steps
        self._adapter = ModelAdapter(model)
        self._plan = self._adapter.plan
        actions = self._plan.actions
        # The noise comes from PyTorch's global generator, which SB3 seeds. The actions are either
        # all categorical, which take uniform noise, or all Gaussian.
        draw = torch.rand if actions.heads else torch.randn
        noise = draw((n_steps, env.num_envs, actions.size), dtype=torch.float32, device="cpu")
        transitions = Transitions.empty(self._plan, n_steps, env.num_envs)
        self._rollout = Rollout(transitions, noise.numpy(), buffer.log_probs)
        self._env_actions = np.zeros((env.num_envs, actions.size))
        self._parameters = list(self._adapter.parameters.values())
        self._log_std = self._adapter.policy().weights["log_std"]
        self._sb3_locals: dict[str, Any] = {
            "self": model,
            "env": env,
            "rollout_buffer": buffer,
            "n_rollout_steps": n_steps,
        }
        self._load_weights()

    def _weights_version(self) -> tuple[list[int], bytes]:
        """Return a value that changes when the policy's weights do.

        A tensor's version misses writes through `.data`. Since `log_std` is often set that way, its
        contents are included too.
        """
        return list(map(_version_of, self._parameters)), self._log_std.tobytes()

    def _load_weights(self) -> None:
        """Build the compiled actor and critic from the policy's current weights."""
        self._loaded_version = self._weights_version()
        learner = self._adapter.learner(with_adam=False)
        self._act = FusedActor().bind(self._adapter.policy(), self._rollout, self._env_actions)
        self._values_of = learner.values
        self._store_values = learner.bind_values(
            self._rollout.transitions.observations, self._buffer.values
        )

    def run(self, callback: Any) -> bool:
        """Fill the buffer. Return False if the callback stopped the training.

        A callback can read the local variables of SB3's `collect_rollouts`, which `sb3_locals`
        imitates. Without a callback those are skipped, and all values are computed at the end.
        """
        model = self._model
        buffer = self._buffer
        n_envs = self._env.num_envs
        inputs = self._rollout.transitions.observations
        write_observations = self._observation_writer()
        read_actions = self._action_reader()
        stored_actions = buffer.actions.reshape(self._n_steps, n_envs, *model.action_space.shape)
        # Where the user gives no callback, SB3 passes an empty `ConvertCallback`.
        has_callback = type(callback) is not ConvertCallback or callback.callback is not None
        if has_callback:
            # These views are made in advance, because after an environment's step PyTorch's code
            # has left the CPU's cache, and each call into it is slow.
            values = torch.from_numpy(buffer.values[..., None]).unbind()
            log_probs = torch.from_numpy(buffer.log_probs).unbind()
            as_tensor = self._observation_converter()
        sb3_locals = self._sb3_locals
        sb3_locals["callback"] = callback
        buffer.episode_starts[0] = model._last_episode_starts
        for row in range(self._n_steps):
            observations = model._last_obs
            write_observations(row, observations)
            failure = self._choose_actions(row)
            if failure:
                raise self._diverged_error(inputs[row, failure - 1], failure - 1)
            actions, clipped_actions = read_actions(row)
            if has_callback:
                self._store_values(row)
                sb3_locals["obs_tensor"] = as_tensor(row, observations)
            new_obs, rewards, dones, infos = self._env.step(clipped_actions)
            model.num_timesteps += n_envs
            if has_callback:
                sb3_locals.update(n_steps=row, actions=actions, clipped_actions=clipped_actions)
                sb3_locals.update(new_obs=new_obs, rewards=rewards, dones=dones, infos=infos)
                sb3_locals["values"] = values[row]
                sb3_locals["log_probs"] = log_probs[row]
                callback.update_locals(sb3_locals)
                if not callback.on_step():
                    return False
                if self._loaded_version != self._weights_version():
                    self._load_weights()  # The callback has changed them.
            model._update_info_buffer(infos, dones)
            if any(dones.tolist()):  # For a few flags, this is faster than NumPy's `any`.
                for index in dones.nonzero()[0]:
                    value = self._bootstrap_time_limit(rewards, infos[index], index)
                    if has_callback and value is not None:
                        final = infos[index]["terminal_observation"]
                        sb3_locals["terminal_obs"] = model.policy.obs_to_tensor(final)[0]
                        sb3_locals["terminal_value"] = torch.from_numpy(value)
                buffer.episode_starts[row + 1 : row + 2] = dones  # The last row has none after it.
            if has_callback:  # SB3's loop over `dones` leaves these for the next step to show.
                sb3_locals.update(idx=n_envs - 1, done=dones[-1])
            stored_actions[row] = actions
            buffer.rewards[row] = rewards
            buffer.pos = row + 1
            model._last_obs = new_obs
            model._last_episode_starts = dones
        write_observations(self._n_steps, new_obs)
        last_values = self._finish_buffer(dones, has_values=has_callback)
        if isinstance(model.action_space, spaces.Discrete):
            actions = actions.reshape(-1, 1)
        sb3_locals.update(n_steps=self._n_steps, values=last_values, actions=actions)
        callback.update_locals(sb3_locals)
        callback.on_rollout_end()
        return True

    def _choose_actions(self, row: int) -> int:
        """Return 0, or 1 + the index of an environment that has no finite action."""
        return self._act(row)

    def _action_reader(self) -> Callable[[int], tuple[Any, Any]]:
        """Make `read(row)`, which gives the sampled and the clipped actions in SB3's form."""
        space = self._model.action_space
        shape = (len(self._env_actions), *space.shape)
        env_actions = self._env_actions.reshape(shape)
        if isinstance(space, spaces.Box):
            sampled = self._rollout.actions.reshape(self._n_steps, *shape)
            dtype = np.result_type(np.float32, space.dtype)
            return lambda row: (sampled[row], env_actions.astype(dtype))

        def read_discrete(_row: int) -> tuple[Any, Any]:
            actions = env_actions.astype(np.int64)
            return actions, actions

        return read_discrete

    def _observation_writer(self) -> Callable[[int, Any], None]:
        """Make `write(row, observations)`, which fills the actor's inputs and SB3's buffer."""
        space = self._model.observation_space
        n_envs = self._env.num_envs
        write_inputs = self._plan.observations.writer(self._rollout.transitions.observed)
        stored = reshape_to_space(self._buffer.observations, space, self._n_steps, n_envs)
        is_dict = isinstance(stored, dict)
        expected_shape = None if is_dict else stored.shape[1:]

        def write(row: int, observations: Any) -> None:
            # A dict has no shape, and so is always reshaped.
            if getattr(observations, "shape", ()) != expected_shape:
                observations = reshape_to_space(observations, space, n_envs)
            try:
                write_inputs(row, observations)
            except CONVERSION_ERRORS as error:
                node = self._plan.observations.node
                problem = explain_mismatch(node, observations, "observation", (n_envs,)) or error
                raise InputError(f"At step {self._model.num_timesteps:,}: {problem}.") from None
            if row == self._n_steps:  # SB3's buffer has no row for what follows the last step.
                return
            if is_dict:
                for key, view in stored.items():
                    view[row] = observations[key]
            else:
                stored[row] = observations

        return write

    def _observation_converter(self) -> Callable[[int, Any], Any]:
        """Make `as_tensor(row, observations)`, which gives the `obs_tensor` of SB3's locals."""
        example = self._model._last_obs
        if isinstance(example, dict):
            return lambda _row, arrays: {key: torch.as_tensor(arrays[key]) for key in arrays}
        copies = np.empty((self._n_steps, *np.shape(example)), np.asarray(example).dtype)
        tensors = torch.from_numpy(copies).unbind()

        def as_tensor(row: int, observations: Any) -> torch.Tensor:
            copies[row] = observations
            return tensors[row]

        return as_tensor

    def _bootstrap_time_limit(self, rewards: Any, info: dict[str, Any], index: int) -> Any:
        """If a time limit ended the episode, add γ V(final observation) to its last reward.

        Returns that value in an array of shape (1,), or None if there was no time limit.
        """
        final = info.get("terminal_observation")
        if final is None or not info.get("TimeLimit.truncated", False):
            return None
        final = reshape_to_space(final, self._model.observation_space)
        value = self._values_of(self._plan.observations.flatten(final).vectors[None])
        rewards[index] += self._model.gamma * value[0]
        return value

    def _finish_buffer(self, dones: Any, has_values: bool) -> torch.Tensor:
        """Fill in the advantages and returns, and return the values of the last observations."""
        buffer = self._buffer
        inputs = self._rollout.transitions.observations
        if not has_values:
            values = self._values_of(inputs[:-1].reshape(-1, inputs.shape[2]))
            buffer.values[:] = values.reshape(buffer.values.shape)
        last_values = self._values_of(inputs[-1])
        ends = np.vstack([buffer.episode_starts[1:], dones]).astype(bool)
        next_values = np.where(ends, 0, np.vstack([buffer.values[1:], last_values]))
        rewards = buffer.rewards.astype(np.float64)
        buffer.advantages[:] = advantages(
            rewards, buffer.values, next_values, ends, buffer.gamma, buffer.gae_lambda
        )
        buffer.returns = buffer.advantages + buffer.values
        buffer.full = True
        return torch.from_numpy(last_values[:, None])

    def _diverged_error(self, observation: Any, env_index: int) -> DivergedError:
        problem = (
            self._plan.observations.explain_non_finite(observation)
            or "the policy's action is not finite"
        )
        return DivergedError(
            f"In environment {env_index}, at step {self._model.num_timesteps:,}: {problem}."
        )

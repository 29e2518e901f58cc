"""A rollout with fused acting, into SB3's buffer and past SB3's callbacks."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import ConvertCallback

from paceline.envs.transitions import Transitions
from paceline.ppo.fused.actor import FusedActor
from paceline.ppo.protocols import Rollout
from paceline.ppo.returns import advantages
from paceline.sb3.bridge import Bridge, DivergedError, shaped

_VERSION = operator.attrgetter("_version")


class Collection:
    """One call of `collect_rollouts`."""

    def __init__(self, model: Any, env: Any, buffer: Any, rows: int) -> None:
        self._model, self._env, self._buffer, self._rows = model, env, buffer, rows
        self._bridge = Bridge(model)
        self._plan = plan = self._bridge.plan
        n_heads, shape = len(plan.actions.heads), (rows, env.num_envs, plan.actions.size)
        noise = (torch.rand if n_heads else torch.randn)(shape, dtype=torch.float32, device="cpu")
        transitions = Transitions.empty(plan, rows, env.num_envs)
        self._rollout = Rollout(transitions, noise.numpy(), buffer.log_probs)
        self._controls = np.zeros(shape[1:])
        self._tensors = list(self._bridge.parameters.values())
        self._log_std = self._bridge.policy().weights["log_std"]
        self._take_weights()

    def _stamp(self) -> tuple[list[int], bytes]:
        """PyTorch does not count writes through `.data`, which is how `log_std` is often set."""
        return list(map(_VERSION, self._tensors)), self._log_std.tobytes()

    def _take_weights(self) -> None:
        self._taken, critic = self._stamp(), self._bridge.learner(with_adam=False)
        self._act = FusedActor().bind(self._bridge.policy(), self._rollout, self._controls)
        self._values = critic.values
        self._value = critic.valuing(self._rollout.transitions.observations, self._buffer.values)

    def run(self, callback: Any) -> bool:
        model, buffer, n_envs = self._model, self._buffer, self._env.num_envs
        inputs, write = self._rollout.transitions.observations, self._observation_writer()
        read_actions = self._action_reader()
        stored_actions = buffer.actions.reshape(self._rows, n_envs, *model.action_space.shape)
        is_heard = type(callback) is not ConvertCallback or callback.callback is not None
        values, log_probs, tensor_of = self._tensors_for_callbacks() if is_heard else ((), (), None)
        known = {"self": model, "env": self._env, "callback": callback, "rollout_buffer": buffer}
        known["n_rollout_steps"] = self._rows
        buffer.episode_starts[0] = model._last_episode_starts
        for row in range(self._rows):
            seen = model._last_obs
            write(row, seen)
            if failed := self._act(row):
                raise self._diverged(inputs[row, failed - 1], failed - 1)
            actions, clipped_actions = read_actions(row)
            if tensor_of:
                self._value(row)
                known["obs_tensor"] = tensor_of(row, seen)
            new_obs, rewards, dones, infos = self._env.step(clipped_actions)
            model.num_timesteps += n_envs
            if is_heard:
                known.update(n_steps=row, actions=actions, clipped_actions=clipped_actions)
                known.update(new_obs=new_obs, rewards=rewards, dones=dones, infos=infos)
                known["values"], known["log_probs"] = values[row], log_probs[row]
                callback.update_locals(known)
                if not callback.on_step():
                    return False
                if self._taken != self._stamp():
                    self._take_weights()  # A callback has set new ones.
            model._update_info_buffer(infos, dones)
            if any(dones.tolist()):
                for index in dones.nonzero()[0]:
                    self._bootstrap(rewards, infos[index], index)
                buffer.episode_starts[row + 1 : row + 2] = dones
            stored_actions[row], buffer.rewards[row], buffer.pos = actions, rewards, row + 1
            model._last_obs, model._last_episode_starts = new_obs, dones
        write(self._rows, new_obs)
        last_values = self._finish(dones, has_values=is_heard)
        callback.update_locals(known | {"n_steps": self._rows, "values": last_values})
        callback.on_rollout_end()
        return True

    def _action_reader(self) -> Callable[[int], tuple[Any, Any]]:
        """The sampled actions and those for the environment, as SB3 types and shapes them."""
        space, controls = self._model.action_space, self._controls
        shape = (len(controls), *space.shape)
        chosen = controls.reshape(shape)
        if not isinstance(space, spaces.Box):
            return lambda _: (chosen.astype(np.int64),) * 2
        drawn = self._rollout.actions.reshape(self._rows, *shape)
        dtype = np.result_type(np.float32, space.dtype)
        return lambda row: (drawn[row], chosen.astype(dtype))

    def _observation_writer(self) -> Callable[[int, Any], None]:
        """Into the actor's inputs, and SB3's buffer."""
        space, n_envs = self._model.observation_space, self._env.num_envs
        write = self._plan.observations.writer(self._rollout.transitions.observed)
        stored = shaped(self._buffer.observations, space, self._rows, n_envs)
        shape = None if isinstance(stored, dict) else stored.shape[1:]

        def write_both(row: int, observations: Any) -> None:
            if getattr(observations, "shape", ()) != shape:
                observations = shaped(observations, space, n_envs)
            write(row, observations)
            if row == self._rows:
                return
            if shape is None:
                for key, view in stored.items():
                    view[row] = observations[key]
            else:
                stored[row] = observations

        return write_both

    def _tensors_for_callbacks(self) -> tuple[Any, Any, Callable[[int, Any], Any]]:
        """What SB3's forward pass leaves in its locals: values, log-probabilities, observations.

        They are views, made now, since between two steps PyTorch's code is out of the cache.
        """
        buffer, first = self._buffer, self._model._last_obs
        values = torch.from_numpy(buffer.values[..., None]).unbind()
        log_probs = torch.from_numpy(buffer.log_probs).unbind()
        if isinstance(first, dict):
            return values, log_probs, lambda _, seen: {k: torch.as_tensor(seen[k]) for k in seen}
        copies = np.empty((self._rows, *np.shape(first)), np.asarray(first).dtype)
        tensors = torch.from_numpy(copies).unbind()

        def tensor_of(row: int, seen: Any) -> torch.Tensor:
            copies[row] = seen
            return tensors[row]

        return values, log_probs, tensor_of

    def _bootstrap(self, rewards: Any, info: dict[str, Any], index: int) -> None:
        final = info.get("terminal_observation")
        if final is not None and info.get("TimeLimit.truncated", False):
            inputs = self._plan.observations.flatten(shaped(final, self._model.observation_space))
            rewards[index] += self._model.gamma * self._values(inputs.vectors[None])[0]

    def _finish(self, dones: Any, has_values: bool) -> torch.Tensor:
        buffer, inputs = self._buffer, self._rollout.transitions.observations
        if not has_values:
            flat = self._values(inputs[:-1].reshape(-1, inputs.shape[2]))
            buffer.values[:] = flat.reshape(buffer.values.shape)
        last_values = self._values(inputs[-1])
        ends = np.vstack([buffer.episode_starts[1:], dones]).astype(bool)
        following = np.where(ends, 0, np.vstack([buffer.values[1:], last_values]))
        rewards = buffer.rewards.astype(np.float64)
        buffer.advantages[:] = advantages(
            rewards, buffer.values, following, ends, buffer.gamma, buffer.gae_lambda
        )
        buffer.returns, buffer.full = buffer.advantages + buffer.values, True
        return torch.from_numpy(last_values[:, None])

    def _diverged(self, observation: Any, env: int) -> DivergedError:
        problem = (
            self._plan.observations.non_finite(observation) or "the policy's action is not finite"
        )
        return DivergedError(
            f"In environment {env}, at step {self._model.num_timesteps:,}: {problem}."
        )

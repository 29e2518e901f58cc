"""Update the policy with the fused learner, reading SB3's buffer and writing to SB3's logger."""

import math
from typing import Any

import numpy as np
from stable_baselines3.common.utils import explained_variance

from paceline.algorithms.ppo.learner import KL_MARGIN, Batch, Update
from paceline.algorithms.ppo.settings import ScheduledValues
from paceline.base.errors import NonFiniteError
from paceline.envs.spaces.actions import ActionPlan
from paceline.envs.spaces.plan import SpacePlan
from paceline.sb3.drop_in import DivergedError, reshape_to_space
from paceline.sb3.ppo.adapter import ModelAdapter


def train(model: Any) -> None:
    """Do the work of SB3's `PPO.train`."""
    model.policy.set_training_mode(True)
    model._update_learning_rate(model.policy.optimizer)
    progress_remaining = model._current_progress_remaining
    adapter = ModelAdapter(model)
    scheduled = ScheduledValues(
        float(model.policy.optimizer.param_groups[0]["lr"]),
        model.clip_range(progress_remaining),
        None if model.clip_range_vf is None else model.clip_range_vf(progress_remaining),
        model.ent_coef,
    )
    batch = _read_batch(model.rollout_buffer, model.observation_space, adapter.plan)
    rng: Any = np.random  # SB3 seeds NumPy's global generator, and shuffles minibatches with it.
    learner = adapter.learner(with_adam=True)
    try:
        update = learner.update(batch, scheduled, rng, _ignore_progress)
    except NonFiniteError as error:
        raise DivergedError(
            f"Training diverged at step {model.num_timesteps:,}: {error}."
        ) from None
    adapter.write_back(update, learner.gradient())
    _log(model, batch, scheduled, update)


def _ignore_progress(_n_samples: int) -> float:
    """A `ProgressCallback` whose next call is never due."""
    return math.inf


def _flatten_buffer(buffer: Any) -> None:
    """Merge the axes of steps and environments, as SB3 does before it draws a minibatch."""
    flatten = buffer.swap_and_flatten
    if isinstance(buffer.observations, dict):
        buffer.observations = {key: flatten(array) for key, array in buffer.observations.items()}
    else:
        buffer.observations = flatten(buffer.observations)
    for name in ("actions", "returns", "values", "advantages", "log_probs", "action_masks"):
        if hasattr(buffer, name):  # Only the buffer of `MaskablePPO` has masks.
            setattr(buffer, name, flatten(getattr(buffer, name)))
    buffer.generator_ready = True


def _as_floats(array: Any) -> Any:
    """Flatten an array of the buffer, which a callback may have replaced with one of float64."""
    return np.asarray(array, np.float32).ravel()


def _read_batch(buffer: Any, space: Any, plan: SpacePlan) -> Batch:
    if not buffer.generator_ready:
        _flatten_buffer(buffer)
    size = buffer.buffer_size * buffer.n_envs
    observations = reshape_to_space(buffer.observations, space, size)
    inputs, pixels = plan.observations.flatten(observations, (size,))
    return Batch(
        inputs=inputs,
        returns=_as_floats(buffer.returns),
        values=_as_floats(buffer.values),
        advantages=_as_floats(buffer.advantages),
        log_probs=_as_floats(buffer.log_probs),
        actions=buffer.actions.astype(np.float32),
        masks=_read_masks(buffer, plan.actions, size),
        pixels=pixels,
        hidden_states=np.zeros((size, 0), np.float32),
        episodes=np.zeros(0, np.int64),
    )


def _read_masks(buffer: Any, actions: ActionPlan, size: int) -> Any:
    """Where no option was legal, the one taken is: its log-probability and gradient are then 0."""
    if not hasattr(buffer, "action_masks"):
        return np.ones((size, actions.n_logits), bool)
    masks = np.asarray(buffer.action_masks).reshape(size, actions.n_logits).astype(bool)
    for index, head in enumerate(actions.head_columns):
        rows = np.flatnonzero(~masks[:, head].any(axis=1))
        masks[rows, head.start + buffer.actions[rows, index].astype(np.int64)] = True
    return masks


def _log(model: Any, batch: Batch, scheduled: ScheduledValues, update: Update) -> None:
    """Record what SB3's `train` records, under the same keys."""
    size = len(batch.inputs)
    losses = update.losses
    last = update.last_losses
    minibatches_per_epoch = math.ceil(size / (model.batch_size or size))
    epochs = math.ceil(len(update.minibatch_s) / minibatches_per_epoch)
    model._n_updates += epochs
    if model.verbose >= 1 and last["approx_kl"] > KL_MARGIN * (model.target_kl or math.inf):
        print(f"The update ended in epoch {epochs}, at a KL of {last['approx_kl']:.2f}.")
    other_terms = model.vf_coef * last["value_loss"] - model.ent_coef * last["entropy"]
    log_std = update.weights["log_std"]
    metrics = {
        "entropy_loss": -losses["entropy"],
        "policy_gradient_loss": losses["policy_loss"],
        "value_loss": losses["value_loss"],
        "approx_kl": losses["approx_kl"],
        "clip_fraction": losses["clip_fraction"],
        "loss": last["policy_loss"] + other_terms,
        "explained_variance": explained_variance(batch.values, batch.returns),
        "std": float(np.exp(log_std).mean()) if log_std.size else None,
        "clip_range": scheduled.clip_range,
        "clip_range_vf": scheduled.clip_range_vf,
    }
    for name, value in metrics.items():
        if value is not None:
            model.logger.record(f"train/{name}", value)
    model.logger.record("train/n_updates", model._n_updates, exclude="tensorboard")

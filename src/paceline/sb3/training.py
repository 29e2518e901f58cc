"""An update with the fused learner, from SB3's buffer and into SB3's logger."""

import math
from typing import Any

import numpy as np
from stable_baselines3.common.utils import explained_variance

from paceline.base.errors import NonFiniteError
from paceline.envs.transitions import Plan
from paceline.ppo.protocols import Batch, Update
from paceline.sb3.bridge import Bridge, DivergedError, shaped
from paceline.settings.schedules import Rates

_TARGETS = ("returns", "values", "advantages", "log_probs")


def train(model: Any) -> None:
    model.policy.set_training_mode(True)
    model._update_learning_rate(model.policy.optimizer)
    remaining, bridge = model._current_progress_remaining, Bridge(model)
    rates = Rates(
        float(model.policy.optimizer.param_groups[0]["lr"]),
        model.clip_range(remaining),
        None if model.clip_range_vf is None else model.clip_range_vf(remaining),
        model.ent_coef,
    )
    batch = _batch(model.rollout_buffer, model.observation_space, bridge.plan)
    shuffler: Any = np.random  # SB3 seeds NumPy's global generator, and draws its minibatches so.
    learner = bridge.learner(with_adam=True)
    try:
        result = learner.update(batch, rates, shuffler, lambda _: math.inf)
    except NonFiniteError as error:
        raise DivergedError(
            f"Training diverged at step {model.num_timesteps:,}: {error}."
        ) from None
    bridge.keep(result, learner.gradient())
    _log(model, batch, rates, result)


def _batch(buffer: Any, space: Any, plan: Plan) -> Batch:
    size = buffer.buffer_size * buffer.n_envs

    if not buffer.generator_ready:  # As SB3 leaves it, once it has drawn a minibatch.
        flat, seen = buffer.swap_and_flatten, buffer.observations
        is_dict = isinstance(seen, dict)
        buffer.observations = {key: flat(seen[key]) for key in seen} if is_dict else flat(seen)
        for name in ("actions", *_TARGETS):
            setattr(buffer, name, flat(getattr(buffer, name)))
        buffer.generator_ready = True
    inputs, pixels = plan.observations.flatten(shaped(buffer.observations, space, size), (size,))
    returns, values, advantages, log_probs = (getattr(buffer, name).ravel() for name in _TARGETS)
    actions = buffer.actions.astype(np.float32)
    masks = np.ones((size, plan.actions.n_logits), bool)
    no_memory = np.zeros((size, 0), np.float32), np.zeros(0, np.int64)
    return Batch(inputs, returns, values, advantages, log_probs, actions, masks, pixels, *no_memory)


def _log(model: Any, batch: Batch, rates: Rates, result: Update) -> None:
    size, losses, last = len(batch.inputs), result.losses, result.last_losses
    epochs = math.ceil(len(result.minibatch_s) / math.ceil(size / (model.batch_size or size)))
    model._n_updates += epochs
    if model.verbose >= 1 and last["approx_kl"] > 1.5 * (model.target_kl or math.inf):
        print(f"The update ended in epoch {epochs}, at a KL of {last['approx_kl']:.2f}.")
    weighted = model.vf_coef * last["value_loss"] - model.ent_coef * last["entropy"]
    log_std = result.weights["log_std"]
    figures = {
        "entropy_loss": -losses["entropy"],
        "policy_gradient_loss": losses["policy_loss"],
        **{name: losses[name] for name in ("value_loss", "approx_kl", "clip_fraction")},
        "loss": last["policy_loss"] + weighted,
        "explained_variance": explained_variance(batch.values, batch.returns),
        "std": float(np.exp(log_std).mean()) if log_std.size else None,
        "clip_range": rates.clip_range,
        "clip_range_vf": rates.clip_range_vf,
    }
    for name, value in figures.items():
        if value is not None:
            model.logger.record(f"train/{name}", value)
    model.logger.record("train/n_updates", model._n_updates, exclude="tensorboard")

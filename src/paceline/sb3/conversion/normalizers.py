"""Carry the statistics and the limits of `VecNormalize`.

It normalises only `Box` observations, and of a `Dict` only some keys. paceline normalises the whole
flat vector, one-hot parts included.
"""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecNormalize

from paceline.base.errors import InputError
from paceline.envs.spaces.layout import KeyPath
from paceline.envs.spaces.observations import ObservationPlan, Part
from paceline.networks.normalizer import EPSILON, Moments
from paceline.networks.policy import Policy
from paceline.networks.spec import Weights
from paceline.settings.common import Settings
from paceline.training.state import TrainingState


def normalizer_settings(normalizer: VecNormalize) -> dict[str, Any]:
    return {
        "normalize_obs": bool(normalizer.norm_obs),
        "normalize_reward": bool(normalizer.norm_reward),
        "clip_obs": normalizer.clip_obs,
        "reward_limit": normalizer.clip_reward,
    }


def observation_moments(normalizer: Any, plan: ObservationPlan, space: Any) -> Moments | None:
    """A part that `VecNormalize` leaves alone gets a mean of 0 and a variance of 1."""
    if not normalizer.norm_obs:
        return None
    by_path: dict[KeyPath, Any] = {(): normalizer.obs_rms}
    if isinstance(normalizer.obs_rms, dict):
        by_path = {(key,): each for key, each in normalizer.obs_rms.items()}
    shapes = {part.path: part.leaf.shape for part in plan.parts if part.leaf.kind == "box"}
    if any(shapes.get(path) != each.mean.shape for path, each in by_path.items()):
        raise InputError(
            "The statistics of VecNormalize do not fit the model's observations. They are another "
            "model's, or there was a VecFrameStack around them, which cannot be converted."
        )
    mean, variance = np.zeros(plan.size), np.ones(plan.size) - EPSILON
    for part in plan.parts:
        statistics = by_path.get(part.path)
        if statistics is not None:
            mean[part.columns] = statistics.mean.ravel()
            variance[part.columns] = _with_our_epsilon(statistics.var.ravel(), normalizer)
        elif _largest_value(part, space) > normalizer.clip_obs:
            raise InputError(
                f"norm_obs_keys leaves {part.name} out, which cannot be converted: paceline clips "
                f"every part of an observation to clip_obs={normalizer.clip_obs:g}."
            )
    count = max((each.count for each in by_path.values()), default=0)
    return Moments(mean, variance, round(count))


def _largest_value(part: Part, space: Any) -> float:
    if part.leaf.kind != "box":
        return 1.0
    box = space[part.path[0]]
    return float(np.abs(np.array([box.low, box.high], np.float64)).max())


def _with_our_epsilon(variance: Any, normalizer: VecNormalize) -> Any:
    return np.maximum(variance + (normalizer.epsilon - EPSILON), 0)


def return_moments(normalizer: VecNormalize) -> Moments | None:
    if not normalizer.norm_reward:
        return None
    statistics = normalizer.ret_rms
    variance = _with_our_epsilon(np.reshape(statistics.var, 1), normalizer)
    return Moments(
        np.reshape(statistics.mean, 1).astype(np.float64), variance, round(statistics.count)
    )


def with_vec_normalize(venv: Any, state: TrainingState, settings: Settings) -> Any:
    """Wrap `venv` in a `VecNormalize` with the state's statistics, if it needs one."""
    moments, plan = state.policy.normalizer, state.policy.plan.observations
    boxes = [] if moments is None else [part for part in plan.parts if part.leaf.kind == "box"]
    if not boxes and not settings.normalize_reward:
        return venv
    normalizer: Any = VecNormalize(
        venv,
        norm_obs=bool(boxes),
        norm_reward=settings.normalize_reward,
        clip_obs=settings.clip_obs,
        clip_reward=settings.reward_limit,
        gamma=getattr(settings, "gamma"),  # noqa: B009 - Each algorithm declares its own.
        epsilon=EPSILON,
        norm_obs_keys=[str(part.path[0]) for part in boxes if part.path] or None,
    )
    for part in boxes:
        assert moments is not None
        statistics = normalizer.obs_rms[part.path[0]] if part.path else normalizer.obs_rms
        _write_moments(statistics, moments, part.columns)
    if state.return_moments is not None:
        _write_moments(normalizer.ret_rms, state.return_moments, slice(None))
    return normalizer


def _write_moments(statistics: Any, moments: Moments, columns: slice) -> None:
    shape = statistics.mean.shape
    statistics.mean = moments.mean[columns].reshape(shape).copy()
    statistics.var = moments.variance[columns].reshape(shape).copy()
    statistics.count += moments.count


def weights_for_raw_one_hots(policy: Policy) -> Weights:
    """Fold the normalisation of the inputs that are only ever 0 or 1 into the first layers.

    For such an input x, the normaliser f gives f(0) + (f(1) - f(0)) x exactly, clipping included.
    """
    plan = policy.plan.observations
    at_zero, at_one = policy.inputs(np.outer([0, 1], np.ones(plan.size)).astype(np.float32))
    weights = {name: weight.copy() for name, weight in policy.weights.items()}
    for columns in (part.columns for part in plan.parts if part.leaf.kind != "box"):
        for network in policy.spec.mlps:
            first_layer = weights[f"{network}.0.weight"]
            weights[f"{network}.0.bias"] += first_layer[:, columns] @ at_zero[columns]
            first_layer[:, columns] *= at_one[columns] - at_zero[columns]
    return weights

"""One policy's training state as a header and named arrays, and back again."""

from itertools import pairwise
from typing import Annotated, Any

import msgspec
import numpy as np

from paceline.envs.spaces.layout import Spaces, check_stored
from paceline.envs.spaces.plan import SpacePlan, explain_unusable
from paceline.networks.normalizer import Moments
from paceline.networks.policy import Policy
from paceline.networks.spec import NetworkSpec, Weights
from paceline.runs.tensors import Tensors
from paceline.settings.common import Settings
from paceline.timing.data.stats import Count
from paceline.training.algorithm import Algorithm
from paceline.training.state import (
    TRAINER_PREFIXES,
    AdaptedRate,
    EpisodeStatistics,
    TrainerState,
    TrainingState,
)

_NOT_WEIGHTS = ("obs.", "return.", *TRAINER_PREFIXES)
_Rate = Annotated[float, msgspec.Meta(ge=0)]


class PolicyHeader(msgspec.Struct, omit_defaults=True):
    """What is stored of a policy beside its arrays. The names are stored keys."""

    spaces: Spaces
    steps: Count
    iteration: Count
    episodes: EpisodeStatistics
    adam_steps: Count | None = None
    is_masked: bool = False
    counters: dict[str, Count] = {}
    adapted_rate: tuple[_Rate, _Rate] | None = None


def store(state: TrainingState, is_checkpoint: bool) -> tuple[PolicyHeader, Tensors]:
    """Only a checkpoint keeps the trainer's state."""
    header = PolicyHeader(
        spaces=state.policy.plan.spaces,
        steps=state.steps,
        iteration=state.iteration,
        episodes=state.episodes,
        is_masked=state.is_masked,
    )
    tensors: Tensors = dict(state.policy.weights)
    tensors |= _moments_as_tensors("obs", state.policy.normalizer)
    tensors |= _moments_as_tensors("return", state.return_moments)
    if is_checkpoint and state.trainer_state is not None:
        header.adam_steps = state.trainer_state.adam_steps
        header.counters = dict(state.trainer_state.counters)
        header.adapted_rate = state.trainer_state.adapted_rate
        tensors |= state.trainer_state.arrays
    return header, tensors


def _moments_as_tensors(prefix: str, moments: Moments | None) -> Tensors:
    if moments is None:
        return {}
    return {
        f"{prefix}.mean": moments.mean,
        f"{prefix}.variance": moments.variance,
        f"{prefix}.count": np.array([moments.count], np.int64),
    }


def restore(
    header: PolicyHeader, tensors: Tensors, algorithm: Algorithm[Any], settings: Settings | None
) -> TrainingState:
    """Raises `ValueError` if the tensors do not fit the header and the settings.

    Random play has no settings.
    """
    check_stored(header.spaces)
    if problem := explain_unusable(header.spaces):
        raise ValueError(problem)
    plan = SpacePlan(header.spaces)
    if settings is None:
        return TrainingState(Policy.random(plan), steps=header.steps, episodes=header.episodes)
    spec = algorithm.network_spec(plan, settings)
    _require_plausible_size(plan, spec, sum(tensor.size for tensor in tensors.values()))
    normalizer = None
    if settings.normalize_obs:
        normalizer = _read_moments(tensors, "obs", plan.observations.size)
    policy = Policy(plan, spec, _read_weights(tensors, spec), normalizer, settings.clip_obs)
    trainer_state = None
    if header.adam_steps is not None:
        arrays = _read_trainer_arrays(tensors, policy, algorithm)
        rate = None if header.adapted_rate is None else AdaptedRate(*header.adapted_rate)
        trainer_state = TrainerState(header.adam_steps, arrays, header.counters, rate)
    return TrainingState(
        policy,
        trainer_state,
        return_moments=_read_moments(tensors, "return", 1) if "return.mean" in tensors else None,
        steps=header.steps,
        iteration=header.iteration,
        episodes=header.episodes,
        is_masked=header.is_masked,
    )


def _require_plausible_size(plan: SpacePlan, spec: NetworkSpec, n_stored: int) -> None:
    """Refuse a network far larger than the file. It is built before its weights are checked."""
    extractor = spec.extractor
    if extractor is None:
        return
    observations = plan.observations
    if extractor.is_custom:  # Nothing is known of the user's module.
        needed, n_features = 0, 1
    else:
        needed = spec.estimate_extractor_parameters(observations)
        n_features = observations.size + len(observations.images) * extractor.features_dim
    needed += extractor.hidden_state_size * extractor.lstm_size
    for mlp in spec.mlps.values():
        widths = (extractor.lstm_size or n_features, *mlp.widths[1:])
        needed += sum(n_in * n_out for n_in, n_out in pairwise(widths))
    if needed > 8 * n_stored:  # A shared layer may have been counted four times.
        raise ValueError(f"its settings and spaces need far more than its {n_stored:,} weights")


def _read_weights(tensors: Tensors, spec: NetworkSpec) -> Weights:
    if spec.extractor is None:
        return {name: _read(tensors, name, shape) for name, shape in spec.shapes.items()}
    # Only building this network tells its layers' shapes, so they are checked then.
    shapes = {
        name: each.shape for name, each in tensors.items() if not name.startswith(_NOT_WEIGHTS)
    }
    shapes |= {name: each.shape for name, each in spec.actor.initial_head_weights().items()}
    weights = {}
    for name, shape in shapes.items():
        is_users = spec.has_custom_encoder and name.startswith("encoders.")
        # The user's module may hold any type and any value.
        weights[name] = tensors[name] if is_users else _read(tensors, name, shape)
    return weights


def _read_trainer_arrays(tensors: Tensors, policy: Policy, algorithm: Algorithm[Any]) -> Weights:
    weight_shapes = {name: weight.shape for name, weight in policy.weights.items()}
    shapes = algorithm.trainer_state_shapes(weight_shapes)
    arrays = {}
    for name, shape in shapes.items():
        # An encoder's weights may include buffers, such as a batch norm's, which are not trained.
        may_be_absent = ".encoders." in name
        if name in tensors or not may_be_absent:
            arrays[name] = _read(tensors, name, shape)
    return arrays


def _read_moments(tensors: Tensors, prefix: str, size: int) -> Moments:
    mean = _read(tensors, f"{prefix}.mean", (size,), np.float64)
    variance = _read(tensors, f"{prefix}.variance", (size,), np.float64)
    count = int(_read(tensors, f"{prefix}.count", (1,), np.int64)[0])
    if count < 0 or (variance < 0).any():
        raise ValueError(f"the count or a variance of {prefix} is negative")
    return Moments(mean, variance, count)


def _read(tensors: Tensors, name: str, shape: tuple[int, ...], dtype: type = np.float32) -> Any:
    array = tensors.get(name)
    if (
        array is None
        or (array.shape, array.dtype) != (shape, np.dtype(dtype))
        or not np.isfinite(array).all()
    ):
        raise ValueError(f"{name} should hold finite {dtype.__name__} of shape {shape}")
    return array

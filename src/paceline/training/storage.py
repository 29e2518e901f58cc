"""Policy files and checkpoints. A checkpoint adds the trainer's state and the time account."""

import functools
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from paceline.base.errors import InputError
from paceline.base.formats import damaged
from paceline.base.sb3_zips import refuse_sb3_zip
from paceline.envs.spaces.layout import Spaces, check_stored
from paceline.envs.stepping.transitions import SpacePlan
from paceline.networks.normalizer import Moments
from paceline.networks.policy import Policy
from paceline.networks.spec import NetworkSpec, Weights
from paceline.runs.folder import RunFolder
from paceline.runs.tensors import Tensors, read_tensors, write_tensors
from paceline.settings.common import Settings
from paceline.settings.config import Config, parse_config, run_config_text
from paceline.settings.schema import SchemaLookup
from paceline.timing.account import Account
from paceline.timing.data.stats import Count
from paceline.training.algorithm import Algorithm
from paceline.training.replay.segments import StoredReplay
from paceline.training.state import (
    TRAINER_PREFIXES,
    EpisodeStatistics,
    TrainerState,
    TrainingState,
)

_NOT_WEIGHTS = ("obs.", "return.", *TRAINER_PREFIXES)
_LOAD_ADVICE = "Use {agent}.load, or paceline.load, which takes the files of any algorithm."


class Saved(NamedTuple):
    """The contents of a policy file or a checkpoint."""

    config: Config
    state: TrainingState
    registered_id: str | None
    account: Account | None = None
    """Only a checkpoint has one."""
    eval_return: float | None = None
    """Only a run's best policy has one."""
    replay: StoredReplay | None = None
    """Only a checkpoint has one, if its run saves a replay buffer."""


class _Header(msgspec.Struct, omit_defaults=True):
    """What a file holds beside its arrays and its config. The names are stored keys."""

    spaces: Spaces
    steps: Count
    iteration: Count
    episodes: EpisodeStatistics
    registered_id: str | None = None
    adam_steps: Count | None = None
    account: Account | None = None
    eval_return: float | None = None
    is_masked: bool = False
    counters: dict[str, Count] = {}
    replay: StoredReplay | None = None


def write_saved(path: Path, saved: Saved) -> None:
    """Write a checkpoint if `saved` has an account, and otherwise a policy."""
    state = saved.state
    header = _Header(
        spaces=state.policy.plan.spaces,
        steps=state.steps,
        iteration=state.iteration,
        episodes=state.episodes,
        registered_id=saved.registered_id,
        account=saved.account,
        eval_return=saved.eval_return,
        is_masked=state.is_masked,
        replay=saved.replay,
    )
    tensors: Tensors = dict(state.policy.weights)
    tensors |= _moments_as_tensors("obs", state.policy.normalizer)
    tensors |= _moments_as_tensors("return", state.return_moments)
    if saved.account is not None and state.trainer_state is not None:
        header.adam_steps = state.trainer_state.adam_steps
        header.counters = dict(state.trainer_state.counters)
        tensors |= state.trainer_state.arrays
    texts = {
        "config": run_config_text(saved.config, {}),
        "state": msgspec.json.encode(header).decode(),
    }
    write_tensors(path, tensors, texts)


def _moments_as_tensors(prefix: str, moments: Moments | None) -> Tensors:
    if moments is None:
        return {}
    return {
        f"{prefix}.mean": moments.mean,
        f"{prefix}.variance": moments.variance,
        f"{prefix}.count": np.array([moments.count], np.int64),
    }


def find_saved(path: Path, *, prefer_checkpoint: bool = False) -> Path:
    """The file to load, for the path of a policy file or a run folder that a user gave."""
    if path.suffix.lower() == ".onnx":
        raise InputError(f"{path} is an export. Name its run folder or policy file instead.")
    refuse_sb3_zip(path)
    under_runs = "runs" / path
    if not path.exists() and under_runs.exists():
        raise InputError(f"There is no {path}. Did you mean {under_runs}?")
    if not path.is_dir():
        return path
    folder = RunFolder(path)
    folder.require_run()
    return folder.checkpoint if prefer_checkpoint and folder.checkpoint.exists() else folder.policy


def read_saved_config(path: Path, schemas: SchemaLookup) -> Config:
    """Read a file's config, which says whose file it is."""
    _, texts = read_tensors(path)
    return parse_config(texts.get("config", ""), path, schemas)


def read_saved(path: Path, algorithm: Algorithm[Any], *, is_loading: bool = False) -> Saved:
    """Read a file of this algorithm. Nothing that the file names is imported or run.

    With `is_loading`, the error for another algorithm's file says how to load that.
    """
    tensors, texts = read_tensors(path)
    schemas = algorithm.schema.require_own
    if is_loading:
        schemas = functools.partial(schemas, advice=_LOAD_ADVICE)
    config = parse_config(texts.get("config", ""), path, schemas)
    try:
        header = msgspec.json.decode(texts.get("state", ""), type=_Header)
        state = _restore(header, tensors, algorithm, config.all_settings())
        if header.replay is not None:
            header.replay.check(header.steps)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise damaged(path, error) from None
    return Saved(
        config, state, header.registered_id, header.account, header.eval_return, header.replay
    )


def _restore(
    header: _Header, tensors: Tensors, algorithm: Algorithm[Any], settings: Settings
) -> TrainingState:
    """Raises `ValueError` if the tensors do not fit the header and the settings."""
    check_stored(header.spaces)
    plan = SpacePlan(header.spaces)
    spec = algorithm.network_spec(plan, settings)
    _require_plausible_size(plan, spec, sum(tensor.size for tensor in tensors.values()))
    normalizer = None
    if settings.normalize_obs:
        normalizer = _read_moments(tensors, "obs", plan.observations.size)
    policy = Policy(plan, spec, _read_weights(tensors, spec), normalizer, settings.clip_obs)
    trainer_state = None
    if header.adam_steps is not None:
        arrays = _read_trainer_arrays(tensors, policy, algorithm)
        trainer_state = TrainerState(header.adam_steps, arrays, header.counters)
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

"""Policy and checkpoint files. A checkpoint is a policy with Adam's state and the time account."""

from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from paceline.base.formats import damaged
from paceline.envs.layout import Spaces, check_stored
from paceline.envs.transitions import Plan
from paceline.ppo.network import Architecture, Weights
from paceline.ppo.normalizer import Moments
from paceline.ppo.policy import Policy
from paceline.ppo.protocols import Adam
from paceline.ppo.state import Episodes, TrainingState
from paceline.runs.tensors import Tensors, read_tensors, write_tensors
from paceline.settings.config import Config, parse_config, record_text
from paceline.settings.schema import Settings
from paceline.timing.account import Account
from paceline.timing.stats import Count


class Saved(NamedTuple):
    config: Config
    state: TrainingState
    registered_id: str | None
    account: Account | None = None
    """Only a checkpoint has one."""
    eval_return: float | None = None
    """Only the best policy has one."""


class _Header(msgspec.Struct, omit_defaults=True):
    spaces: Spaces
    steps: Count
    iteration: Count
    episodes: Episodes
    registered_id: str | None = None
    adam_steps: Count | None = None
    account: Account | None = None
    eval_return: float | None = None
    is_masked: bool = False


def write_saved(path: Path, saved: Saved) -> None:
    """Write a checkpoint if `saved` has an account, and otherwise a policy."""
    state, policy = saved.state, saved.state.policy
    header = _Header(
        policy.plan.spaces, state.steps, state.iteration, state.episodes, saved.registered_id
    )
    tensors: Tensors = dict(policy.weights)
    for prefix, moments in (("obs", policy.normalizer), ("return", state.return_moments)):
        if moments is not None:
            tensors[f"{prefix}.mean"], tensors[f"{prefix}.variance"] = (
                moments.mean,
                moments.variance,
            )
            tensors[f"{prefix}.count"] = np.array([moments.count], np.int64)
    header.account, header.eval_return = saved.account, saved.eval_return
    header.is_masked = state.is_masked
    if saved.account is not None and state.adam is not None:
        header.adam_steps = state.adam.steps
        tensors |= {f"adam.m.{name}": each for name, each in state.adam.first_moments.items()}
        tensors |= {f"adam.v.{name}": each for name, each in state.adam.second_moments.items()}
    texts = {"config": record_text(saved.config, {}), "state": msgspec.json.encode(header).decode()}
    write_tensors(path, tensors, texts)


def read_saved(path: Path) -> Saved:
    """Nothing that the file names is imported or run."""
    tensors, texts = read_tensors(path)
    config = parse_config(texts.get("config", ""), path)
    try:
        header = msgspec.json.decode(texts.get("state", ""), type=_Header)
        state = _restore(header, Settings(**config.settings), tensors)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise damaged(path, error) from None
    return Saved(config, state, header.registered_id, header.account, header.eval_return)


def _check_size(plan: Plan, architecture: Architecture, settings: Settings, stored: int) -> None:
    """A network with a body is built before its weights are checked, so it must not dwarf them."""
    if (body := architecture.body) is None:
        return
    first, width, inputs = 0, 1, plan.observations  # Nothing is known of the user's module.
    if not body.is_custom:
        first = body.rough_parameters(inputs, settings)
        width = inputs.size + len(inputs.images) * body.features_dim
    layers = ((body.lstm_size or width, *e[1:]) for e in (architecture.actor, architecture.critic))
    rest = body.memory_size * body.lstm_size + sum(a * b for e in layers for a, b in pairwise(e))
    if first + rest > 8 * stored:  # A shared layer may be counted four times.
        raise ValueError(f"its settings and spaces need far more than its {stored:,} weights")


def _restore(header: _Header, settings: Settings, tensors: Tensors) -> TrainingState:
    def tensor(name: str, shape: tuple[int, ...], dtype: type) -> Any:
        array = tensors.get(name)
        if (
            array is None
            or (array.shape, array.dtype) != (shape, np.dtype(dtype))
            or not np.isfinite(array).all()
        ):
            raise ValueError(f"{name} should hold finite {dtype.__name__} of shape {shape}")
        return array

    def weights(prefix: str) -> Weights:
        if architecture.body is None:
            shapes = architecture.shapes
        else:  # Only building the network tells its shapes, and then they are checked.
            own = (name for name in tensors if not name.startswith(("obs.", "return.", "adam.")))
            shapes = {name: tensors[name].shape for name in own if prefix + name in tensors}
            shapes["log_std"] = (architecture.n_gaussian,)
        return {
            name: tensors[prefix + name]  # The user's module may hold anything.
            if architecture.is_custom and name.startswith("encoders.") and not prefix
            else tensor(prefix + name, shape, np.float32)
            for name, shape in shapes.items()
        }

    def moments(prefix: str, size: int) -> Moments:
        mean, variance = (
            tensor(f"{prefix}.{name}", (size,), np.float64) for name in ("mean", "variance")
        )
        count = int(tensor(f"{prefix}.count", (1,), np.int64)[0])
        if count < 0 or (variance < 0).any():
            raise ValueError(f"the count or a variance of {prefix} is negative")
        return Moments(mean, variance, count)

    check_stored(header.spaces)
    plan = Plan(header.spaces)
    architecture = Architecture.of(plan, settings)
    _check_size(plan, architecture, settings, sum(each.size for each in tensors.values()))
    normalizer = moments("obs", plan.observations.size) if settings.normalize_obs else None
    return TrainingState(
        Policy(plan, architecture, weights(""), normalizer),
        None
        if header.adam_steps is None
        else Adam(weights("adam.m."), weights("adam.v."), header.adam_steps),
        moments("return", 1) if "return.mean" in tensors else None,
        header.steps,
        header.iteration,
        header.episodes,
        header.is_masked,
    )

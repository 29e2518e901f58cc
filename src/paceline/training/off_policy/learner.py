"""The base of the off-policy learners: the arrays that an update kernel works on."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from paceline.base.errors import NonFiniteError
from paceline.kernels import mlp
from paceline.kernels.buffers import Floats, aligned_zeros
from paceline.kernels.functions import ACTIVATIONS
from paceline.kernels.jit import Kernel
from paceline.kernels.off_policy import replay, signature
from paceline.kernels.off_policy.network import N_STORE_ROWS, TARGET, Network
from paceline.kernels.parameters import FIRST_MOMENT, PARAMETERS, SECOND_MOMENT, ParameterStore
from paceline.kernels.simd import PANEL
from paceline.networks.adam import AdamState
from paceline.networks.spec import NetworkSpec, Weights
from paceline.settings.off_policy import OffPolicySettings
from paceline.training.algorithm import Metrics
from paceline.training.bookkeeping import largest_values, require_usable
from paceline.training.off_policy.threads import UpdateThreads
from paceline.training.replay.buffer import ReplayBuffer
from paceline.training.state import TARGET_PREFIX, TrainerState, TrainingState

_Settings = TypeVar("_Settings", bound=OffPolicySettings)
_ACTOR_UPDATES = "actor_updates"
"""The stored name of the count of the actor's Adam steps."""
_CRITIC_SAMPLES_AT_ONCE = 128
"""With more, a wide critic's values no longer stay in the core's cache beside its weights."""


class Learner(ABC, Generic[_Settings]):
    """Trains a policy's networks from a replay buffer. A subclass brings the kernel."""

    kernel: ClassVar[Kernel]
    """See `signature.update_kernel`."""
    n_hyperparameters: ClassVar[int]
    n_slots: ClassVar[int] = 0
    """The size of the kernel's work space."""

    def __init__(
        self,
        state: TrainingState,
        settings: _Settings,
        buffer: ReplayBuffer,
        networks_with_targets: tuple[str, ...],
        threads: int,
        key: int,
    ) -> None:
        spec = state.policy.spec
        self._settings = settings
        self._networks_with_targets = networks_with_targets
        self._stores = {
            name: ParameterStore([spec.shapes_of(name)], N_STORE_ROWS) for name in spec.mlps
        }
        self.actor_weights: Floats = self._stores["actor"].array[PARAMETERS]
        """A view of the actor's current weights, flat."""
        self.updates = 0
        """The number of updates over the whole run."""
        self._actor_steps_offset = 0
        """The actor's updates, less `updates // policy_delay`. The delay may have been changed."""
        self._load(state)
        self._updates_at_last_metrics = self.updates
        self.hyperparameters = np.zeros(self.n_hyperparameters)
        """The kernel reads these at each call. Its module names their indices."""
        self._losses = np.zeros((2, signature.LOSS_COLUMNS))
        self._replay = _replay_for(state, settings, buffer)
        self.normalize_as(state)
        n_panels, action_size = len(self._replay.minibatch), self._replay.action_size
        self._work = aligned_zeros(self.n_slots, n_panels, action_size, PANEL)
        self._set_hyperparameters()
        networks = tuple(self._lay_out(spec, name, n_panels) for name in spec.mlps)
        arrays = (networks, self._replay, self._work, self.hyperparameters, self._losses)
        self.threads = UpdateThreads(
            functools.partial(self.kernel.unchecked(), *arrays, key), threads
        )

    @abstractmethod
    def _set_hyperparameters(self) -> None:
        """Fill in the kernel's own hyperparameters from the settings."""

    @abstractmethod
    def _own_metrics(self, losses: Any, n_updates: int, n_actor_updates: int) -> Metrics:
        """Name the kernel's `losses`, which are summed over this many updates."""

    @property
    def _policy_delay(self) -> int:
        return getattr(self._settings, "policy_delay", 1)

    def _load(self, state: TrainingState) -> None:
        weights, saved = state.policy.weights, state.trainer_state
        arrays = {} if saved is None else saved.arrays
        self._write(PARAMETERS, weights)
        targets = {name: arrays.get(TARGET_PREFIX + name, each) for name, each in weights.items()}
        self._write(TARGET, targets)
        if saved is not None:
            adam = AdamState.from_arrays(arrays, saved.adam_steps)
            self._write(FIRST_MOMENT, adam.first_moments)
            self._write(SECOND_MOMENT, adam.second_moments)
            self.updates = adam.steps
            actor_updates = saved.counters.get(_ACTOR_UPDATES, self.updates)
            self._actor_steps_offset = actor_updates - self.updates // self._policy_delay

    def _write(self, row: int, arrays: Weights) -> None:
        for store in self._stores.values():
            store.write(row, arrays)

    def _read(self, row: int, networks: Iterable[str]) -> Weights:
        return {
            name: array for each in networks for name, array in self._stores[each].read(row).items()
        }

    def _lay_out(self, spec: NetworkSpec, name: str, n_panels: int) -> Network:
        """The actor's passes lie far apart in an update, so it holds the whole minibatch."""
        layers, panel_size = mlp.lay_out(spec.mlps[name].widths, ACTIVATIONS[spec.activation], 0)
        samples = n_panels * PANEL
        limit = samples if name == "actor" else _CRITIC_SAMPLES_AT_ONCE
        return Network(
            layers, self._stores[name].array, mlp.make_panels(panel_size, samples, limit)
        )

    def normalize_as(self, state: TrainingState) -> None:
        """Normalise sampled observations and rewards by this state's moments, from now on."""
        self._replay.scaling[:] = state.policy.scaling.as_array()
        moments = state.return_moments if self._settings.normalize_reward else None
        return_std = 1.0 if moments is None else float(moments.std[0])
        self._replay.sampling[replay.REWARD_SCALE] = self._settings.reward_scale / return_std

    def views(self, row: int) -> Weights:
        """One row of all the stores, as named arrays that share their memory with the kernel's."""
        return {
            name: view for store in self._stores.values() for name, view in store.views(row).items()
        }

    def take_whole_buffer_as_minibatch(self) -> None:
        """From now on sample nothing, since the caller writes each minibatch to the buffer."""
        self._replay.sampling[replay.IS_IN_ORDER] = 1

    def take_loss_sums(self) -> list[float]:
        """The kernel's losses, summed since the last call. This is quicker than `take_metrics`."""
        sums: list[float] = (self._losses[0] + self._losses[1]).tolist()
        self._losses.fill(0)
        return sums

    def set_learning_rate(self, learning_rate: float) -> None:
        self.hyperparameters[signature.LEARNING_RATE] = learning_rate

    def note_steps(self, before: int, now: int) -> None:
        """Hear that the run's step count has risen. Only DQN's target follows that count."""

    def update(self, count: int, on_progress: Callable[[], object]) -> None:
        """Do `count` updates. Raises `NonFiniteError` if they diverge."""
        stop = self.updates + count
        while True:
            self.updates, loss_sum = self.threads.run(self.updates, stop)
            if not math.isfinite(loss_sum):
                self._explain_divergence()
            if self.updates == stop:
                return
            on_progress()

    def _explain_divergence(self) -> None:
        losses = self._own_metrics(self._losses.sum(axis=0), 1, 1)
        for name, value in losses.items():
            if name.endswith("loss") and value is not None and not math.isfinite(value):
                raise NonFiniteError(f"{name} is {value}")
        require_usable(largest_values(self.weights()))
        raise NonFiniteError("the weights or their gradient are too large")

    def weights(self) -> Weights:
        return self._read(PARAMETERS, self._stores)

    def trainer_state(self) -> TrainerState:
        first_moments = self._read(FIRST_MOMENT, self._stores)
        second_moments = self._read(SECOND_MOMENT, self._stores)
        arrays = dict(AdamState(first_moments, second_moments, self.updates).to_arrays())
        for name, target in self._read(TARGET, self._networks_with_targets).items():
            arrays[TARGET_PREFIX + name] = target
        actor_updates = self.updates // self._policy_delay + self._actor_steps_offset
        return TrainerState(self.updates, arrays, {_ACTOR_UPDATES: actor_updates})

    def take_metrics(self) -> Metrics:
        """The mean losses since the last call, which are None if there was no update."""
        before, delay = self._updates_at_last_metrics, self._policy_delay
        n_actor_updates = self.updates // delay - before // delay
        metrics = self._own_metrics(
            self._losses.sum(axis=0), self.updates - before, n_actor_updates
        )
        self._losses[:] = 0
        self._updates_at_last_metrics = self.updates
        learning_rate = float(self.hyperparameters[signature.LEARNING_RATE])
        return metrics | {"learning_rate": learning_rate, "n_updates": self.updates}


def mean(total: float, count: int) -> float | None:
    return float(total) / count if count else None


def _replay_for(
    state: TrainingState, settings: OffPolicySettings, buffer: ReplayBuffer
) -> replay.Replay:
    plan = state.policy.plan
    sampling = np.zeros(replay.N_SAMPLING)
    sampling[replay.GAMMA] = settings.gamma
    sampling[replay.N_STEPS] = settings.n_steps
    sampling[replay.BATCH_SIZE] = settings.batch_size
    sampling[replay.FORGET_SHARE] = settings.forget_share
    sampling[replay.RAW_REWARD_LIMIT] = 1 if settings.clip_reward else math.inf
    sampling[replay.REWARD_LIMIT] = settings.reward_limit if settings.normalize_reward else math.inf
    n_panels = math.ceil(settings.batch_size / PANEL)
    return replay.Replay(
        records=buffer.records,
        record_bytes=buffer.records.view(np.uint8),
        successors=buffer.successors,
        span=buffer.span,
        sampling=sampling,
        scaling=np.zeros((3, plan.observations.size), np.float32),
        chosen=np.zeros((2, n_panels * PANEL), np.int64),
        minibatch=aligned_zeros(n_panels, buffer.layout.next_mask + plan.actions.n_logits, PANEL),
        action_size=plan.actions.size,
    )

"""The fused learner: the arrays that the kernel in `update` works on, and the epochs over them."""

import contextlib
import functools
import math
from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from paceline.algorithms.ppo.fused import loss, update
from paceline.algorithms.ppo.learner import (
    ADAM_EPSILON,
    KL_MARGIN,
    LOSSES,
    Batch,
    EpochLosses,
    Update,
    require_finite,
)
from paceline.algorithms.ppo.settings import PPOSettings, ScheduledValues
from paceline.envs.stepping.transitions import ProgressCallback
from paceline.kernels import mlp
from paceline.kernels.buffers import aligned_zeros
from paceline.kernels.functions import ACTIVATIONS
from paceline.kernels.pairing import FIRST, SECOND, ThreadPair
from paceline.kernels.parameters import (
    FIRST_MOMENT,
    GRADIENT,
    PARAMETERS,
    SECOND_MOMENT,
    ParameterStore,
)
from paceline.networks.adam import AdamState
from paceline.networks.spec import Floats, NetworkSpec, Weights
from paceline.training.bookkeeping import largest_values

FUSED_KERNELS = (update.train_minibatch, mlp.predict_values)
_LOSS_COLUMNS = [getattr(loss, name.upper()) for name in LOSSES]


class _Network(NamedTuple):
    """The arrays that the actor and the critic each have to themselves. See `update`."""

    layers: mlp.Table
    panels: Floats
    targets: Floats


class FusedLearner:
    """A `Learner` for MLPs on the CPU. With two threads, the actor and the critic take one each."""

    def __init__(
        self,
        spec: NetworkSpec,
        weights: Weights,
        adam: AdamState | None,
        settings: PPOSettings,
        threads: int,
    ) -> None:
        self._settings = settings
        self._threads = threads
        self._store = ParameterStore([spec.shapes_of("actor"), spec.shapes_of("critic")])
        self._store.write(PARAMETERS, weights)
        self._hyperparameters = np.zeros(loss.N_HYPERPARAMETERS)
        if adam is not None:
            self._store.write(FIRST_MOMENT, adam.first_moments)
            self._store.write(SECOND_MOMENT, adam.second_moments)
            self._hyperparameters[loss.ADAM_STEPS] = adam.steps
        self._categorical_sizes = np.array(spec.categorical_sizes, np.int64)
        # A sample has a column for each choice, and for each output a mask's flag or a dimension.
        n_action_columns = len(spec.categorical_sizes) + spec.actor.widths[-1]
        n_target_columns = loss.ACTIONS - loss.RETURN + n_action_columns
        self._n_columns = spec.mlps["critic"].n_inputs + n_target_columns
        self._actor = self._lay_out("actor", spec, n_target_columns)
        self._critic = self._lay_out("critic", spec, n_target_columns)
        self._kernel_arguments: tuple[Any, ...]
        """The arrays of the latest update, in the order that `train_minibatch` takes them."""

    def _lay_out(self, name: str, spec: NetworkSpec, n_target_columns: int) -> _Network:
        offset = self._store.offset_of(f"{name}.0.weight")
        activation = ACTIVATIONS[spec.activation]
        layers, panel_size = mlp.lay_out(spec.mlps[name].widths, activation, offset)
        panels = mlp.make_panels(panel_size, self._settings.batch_size)
        return _Network(layers, panels, aligned_zeros(loss.targets_size(n_target_columns)))

    def values(self, inputs: Floats) -> Floats:
        layers, panels, _ = self._critic
        inputs = np.ascontiguousarray(inputs, np.float32).reshape(len(inputs), layers[0, mlp.N_IN])
        values = np.empty(len(inputs), np.float32)
        indices = np.arange(len(inputs), dtype=np.int64)
        mlp.predict_values(layers, panels, self._store.array, inputs, indices, values)
        return values

    def bind_values(self, inputs: Floats, values: Floats) -> Callable[[int], None]:
        """Return a quick function that fills a row of [T, N] `values` from that of `inputs`."""
        layers, panels, _ = self._critic
        flat_inputs = inputs.reshape(-1, inputs.shape[2])
        predict = functools.partial(
            mlp.predict_values.unchecked(), layers, panels, self._store.array, flat_inputs
        )
        indices_by_row = list(np.arange(values.size, dtype=np.int64).reshape(values.shape))
        values_by_row = list(values)
        return lambda row: predict(indices_by_row[row], values_by_row[row])

    def update(
        self,
        batch: Batch,
        scheduled: ScheduledValues,
        rng: np.random.Generator,
        on_progress: ProgressCallback,
    ) -> Update:
        self._set_hyperparameters(scheduled)
        self._store.array[GRADIENT] = 0  # An update that stopped early left its last one here.
        size = len(batch.inputs)
        self._order = np.empty(size, np.int64)
        # The last row is the second thread's. A spare row keeps it a cache line from the others.
        n_minibatches = math.ceil(size / self._settings.batch_size)
        self._results = np.zeros((n_minibatches + 2, loss.N_LOSSES))
        with contextlib.closing(ThreadPair()) as pair:
            self._kernel_arguments = (
                *self._actor,
                *self._critic,
                self._store.array,
                self._categorical_sizes,
                self._sample_table(batch),
                self._hyperparameters,
                pair.signals,
                self._order,
                self._results,
            )
            epochs, durations = self._run_epochs(pair, rng, on_progress)
        adam = AdamState(
            self._store.read(FIRST_MOMENT),
            self._store.read(SECOND_MOMENT),
            int(self._hyperparameters[loss.ADAM_STEPS]),
        )
        weights = self._store.read(PARAMETERS)
        return Update.of(weights, largest_values(weights), adam, epochs, durations)

    def _sample_table(self, batch: Batch) -> Floats:
        """Put each sample's numbers side by side, so that reading it touches few cache lines."""
        scalars = (batch.returns, batch.values, batch.advantages, batch.log_probs)
        columns = (batch.inputs, *(each[:, None] for each in scalars), batch.actions, batch.masks)
        table = np.empty((len(batch.inputs), self._n_columns), np.float32)
        return np.concatenate(columns, axis=1, out=table)

    def _run_epochs(
        self, pair: ThreadPair, rng: np.random.Generator, on_progress: ProgressCallback
    ) -> tuple[list[EpochLosses], list[float]]:
        """Return each epoch's losses, and each minibatch's duration in seconds."""
        size = len(self._order)
        batch_size = self._settings.batch_size
        kernel = update.train_minibatch.unchecked()
        train = functools.partial(kernel, FIRST, *self._kernel_arguments)
        work_of_second = functools.partial(kernel, SECOND, *self._kernel_arguments, 0, 0, 0)
        epochs: list[EpochLosses] = []
        durations = []
        outcome = update.STEPPED
        progress_due = 0.0
        while len(epochs) < self._settings.n_epochs and outcome == update.STEPPED:
            self._order[:] = rng.permutation(size)
            start = perf_counter()
            for row, first in enumerate(range(0, size, batch_size)):
                outcome = train(row, first, first + batch_size)
                end = perf_counter()
                durations.append(end - start)
                if outcome != update.STEPPED:
                    break
                if pair.thread is not None:
                    pair.end_minibatch(end)
                elif len(durations) == 1 and self._threads > 1:
                    pair.start_second(work_of_second, end - start)
                start = end
                if end >= progress_due:
                    progress_due = on_progress(size)
                    start = perf_counter()
            epochs.append(self._results[: row + 1, _LOSS_COLUMNS])
        if outcome == update.NOT_FINITE:
            require_finite(epochs[-1])
        self._last_minibatch = (first, first + batch_size)
        return epochs, durations

    def close(self) -> None:
        """It holds only arrays."""

    def gradient(self) -> Weights:
        """The clipped gradient on the latest minibatch, at the current weights."""
        gradient = self._store.array[GRADIENT]
        gradient[:] = 0
        self._hyperparameters[loss.MAX_KL] = -np.inf  # Any KL exceeds this, so no step is taken.
        update.train_minibatch(FIRST, *self._kernel_arguments, 0, *self._last_minibatch)
        norm = self._results[0, loss.GRAD_NORM]
        gradient *= min(1.0, self._settings.max_grad_norm / (norm + 1e-6))
        return self._store.read(GRADIENT)

    def _set_hyperparameters(self, scheduled: ScheduledValues) -> None:
        settings = self._settings
        clip_range_vf = np.inf if scheduled.clip_range_vf is None else scheduled.clip_range_vf
        max_kl = np.inf if settings.target_kl is None else KL_MARGIN * settings.target_kl
        values = self._hyperparameters
        values[loss.LEARNING_RATE] = scheduled.learning_rate
        values[loss.CLIP_RANGE] = scheduled.clip_range
        values[loss.CLIP_RANGE_VF] = clip_range_vf
        values[loss.TAKES_LARGER_VALUE_ERROR] = settings.vf_clip_loss == "max"
        values[loss.NORMALIZE_ADVANTAGE] = settings.normalize_advantage
        values[loss.ENT_COEF] = scheduled.ent_coef
        values[loss.VF_COEF] = settings.vf_coef
        values[loss.MAX_GRAD_NORM] = settings.max_grad_norm
        values[loss.MAX_KL] = max_kl
        values[loss.ADAM_EPSILON] = ADAM_EPSILON

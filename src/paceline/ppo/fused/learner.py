"""The fused learner: the arrays that the kernels in `update` work on, and the epochs over them."""

import contextlib
import functools
import math
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline.envs.transitions import Pulse
from paceline.ppo.fused import loss, mlp, update
from paceline.ppo.fused.buffers import aligned_zeros, round_up
from paceline.ppo.fused.functions import ACTIVATIONS
from paceline.ppo.fused.pairing import FIRST, SECOND, Pair
from paceline.ppo.fused.simd import PANEL
from paceline.ppo.network import Architecture, Floats, Weights
from paceline.ppo.protocols import LOSSES, Adam, Batch, Update
from paceline.ppo.summary import last_losses, mean_losses, require_finite
from paceline.settings.schedules import Rates
from paceline.settings.schema import Settings

_CHUNK = 256  # Samples whose weight gradients are summed in one pass.
_COLUMNS = [getattr(loss, name.upper()) for name in LOSSES]


class FusedLearner:
    """A `Learner` for MLPs on the CPU. With two threads, the actor and the critic take one each."""

    def __init__(
        self,
        architecture: Architecture,
        weights: Weights,
        adam: Adam | None,
        settings: Settings,
        threads: int,
    ) -> None:
        self._settings, self._threads = settings, threads
        places, end = {}, 0
        for name, shape in architecture.shapes.items():
            start = round_up(end, PANEL) if name == "critic.0.weight" else end
            places[name] = slice(start, end := start + math.prod(shape))
        self._places, self._shapes = places, architecture.shapes
        self._store = aligned_zeros(4, round_up(end, PANEL))
        self._controls = np.zeros(loss.N_CONTROLS)
        self._put(update.PARAMETERS, weights)
        if adam is not None:
            self._put(update.FIRST_MOMENT, adam.first_moments)
            self._put(update.SECOND_MOMENT, adam.second_moments)
            self._controls[loss.ADAM_STEPS] = adam.steps
        self._arrays: tuple[Any, ...]
        self._heads = np.array(architecture.heads, np.int64)
        n_targets = loss.ACTIONS - loss.RETURN + len(architecture.heads) + architecture.actor[-1]
        self._n_columns = architecture.actor[0] + n_targets
        targets_size = loss.targets_size(n_targets)
        self._actor = self._network("actor", architecture, targets_size)
        self._critic = self._network("critic", architecture, targets_size)

    def _network(
        self, name: str, architecture: Architecture, targets_size: int
    ) -> tuple[Any, Floats, Floats]:
        offset = self._places[f"{name}.0.weight"].start
        layers, panel_size = mlp.lay_out(
            getattr(architecture, name), ACTIVATIONS[architecture.activation], offset
        )
        work = aligned_zeros(math.ceil(min(self._settings.batch_size, _CHUNK) / PANEL), panel_size)
        work[:, mlp.ONES : mlp.ONES + PANEL] = 1
        return layers, work, aligned_zeros(targets_size)

    def _named(self, flat: Floats) -> Weights:
        return {
            name: flat[place].reshape(self._shapes[name]) for name, place in self._places.items()
        }

    def _put(self, row: int, weights: Weights) -> None:
        for name, view in self._named(self._store[row]).items():
            view[...] = weights[name]

    def _get(self, row: int) -> Weights:
        return self._named(self._store[row].copy())

    def values(self, inputs: Floats) -> Floats:
        layers, work, _ = self._critic
        inputs = np.ascontiguousarray(inputs, np.float32).reshape(len(inputs), layers[0, mlp.N_IN])
        values = np.empty(len(inputs), np.float32)
        update.predict_values(
            layers, work, self._store, inputs, np.arange(len(inputs), dtype=np.int64), values
        )
        return values

    def valuing(self, inputs: Floats, values: Floats) -> Callable[[int], None]:
        """`value(row)` fills that row of [T, N] `values` from [T, N, size] `inputs`, quickly."""
        layers, work, _ = self._critic
        flat = inputs.reshape(-1, inputs.shape[2])
        picks, rows = (
            list(np.arange(values.size, dtype=np.int64).reshape(values.shape)),
            list(values),
        )
        predict = functools.partial(
            update.predict_values.unchecked(), layers, work, self._store, flat
        )
        return lambda row: predict(picks[row], rows[row])

    def update(self, batch: Batch, rates: Rates, rng: np.random.Generator, pulse: Pulse) -> Update:
        size, batch_size = len(batch.inputs), self._settings.batch_size
        samples = np.empty((size, self._n_columns), np.float32)
        targets = (batch.returns, batch.values, batch.advantages, batch.log_probs)
        columns = (batch.inputs, *(each[:, None] for each in targets), batch.actions, batch.masks)
        np.concatenate(columns, axis=1, out=samples)
        self._set_controls(rates)
        self._order, self._results = np.empty(size, np.int64), _results(-(-size // batch_size))
        with contextlib.closing(Pair()) as pair:
            self._arrays = (*self._actor, *self._critic, self._store, self._heads, samples)
            self._arrays += (self._controls, pair.signals, self._order, self._results)
            epochs, durations = self._epochs(pair, rng, pulse)
        moments = (self._get(update.FIRST_MOMENT), self._get(update.SECOND_MOMENT))
        return Update(
            self._get(update.PARAMETERS),
            Adam(*moments, int(self._controls[loss.ADAM_STEPS])),
            mean_losses(epochs),
            last_losses(epochs),
            durations,
        )

    def _epochs(
        self, pair: Pair, rng: np.random.Generator, pulse: Pulse
    ) -> tuple[list[NDArray[np.float64]], list[float]]:
        """Each epoch's losses, and each minibatch's seconds."""
        size, batch_size = len(self._order), self._settings.batch_size
        train = update.train_minibatch.unchecked()
        step, second = (functools.partial(train, side, *self._arrays) for side in (FIRST, SECOND))
        epochs: list[NDArray[np.float64]] = []
        durations, status, next_pulse = [], update.STEPPED, 0.0
        while len(epochs) < self._settings.n_epochs and status == update.STEPPED:
            self._order[:] = rng.permutation(size)
            start = perf_counter()
            for row, first in enumerate(range(0, size, batch_size)):
                status = step(row, first, first + batch_size)
                end = perf_counter()
                durations.append(end - start)
                if status != update.STEPPED:
                    break
                if pair.thread is not None:
                    pair.note_minibatch(end)
                elif len(durations) == 1 and self._threads > 1:
                    pair.invite(functools.partial(second, 0, 0, 0), end - start)
                start = end
                if end >= next_pulse:
                    next_pulse, start = pulse(size), perf_counter()
            epochs.append(self._results[: row + 1, _COLUMNS])
        if status == update.NOT_FINITE:
            require_finite(epochs[-1])
        self._latest = first, first + batch_size
        return epochs, durations

    def gradient(self) -> Weights:
        """The clipped gradient on the latest minibatch, at the weights of now."""
        self._store[update.GRADIENT], self._controls[loss.MAX_KL] = 0, -np.inf  # So no step.
        update.train_minibatch(FIRST, *self._arrays, 0, *self._latest)
        norm = self._results[0, loss.GRAD_NORM]
        self._store[update.GRADIENT] *= min(1.0, self._settings.max_grad_norm / (norm + 1e-6))
        return self._get(update.GRADIENT)

    def _set_controls(self, rates: Rates) -> None:
        settings, controls = self._settings, self._controls
        controls[loss.LEARNING_RATE] = rates.learning_rate
        controls[loss.CLIP_RANGE] = rates.clip_range
        controls[loss.CLIP_RANGE_VF] = (
            np.inf if rates.clip_range_vf is None else rates.clip_range_vf
        )
        controls[loss.PESSIMISTIC_VF] = settings.vf_clip_loss == "max"
        controls[loss.NORMALIZE_ADVANTAGE] = settings.normalize_advantage
        controls[loss.ENT_COEF] = rates.ent_coef
        controls[loss.VF_COEF] = settings.vf_coef
        controls[loss.MAX_GRAD_NORM] = settings.max_grad_norm
        controls[loss.MAX_KL] = np.inf if settings.target_kl is None else 1.5 * settings.target_kl
        self._store[update.GRADIENT] = 0  # An update that stopped early left its last one here.


def _results(minibatches: int) -> NDArray[np.float64]:
    """The second thread's row comes last, a cache line away from the others."""
    return np.zeros((minibatches + 2, loss.N_LOSSES))

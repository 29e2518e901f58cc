"""The torch learner: epochs over a batch that is copied to the device once."""

from collections.abc import Callable, Iterator
from time import perf_counter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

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
from paceline.algorithms.ppo.torch.loss import Categoricals, Targets, ppo_loss
from paceline.envs.stepping.transitions import ProgressCallback
from paceline.networks.adam import AdamState
from paceline.networks.compute import Compute
from paceline.networks.policy import Policy
from paceline.networks.spec import Floats
from paceline.networks.torch.network import Network
from paceline.networks.torch.optimizer import Optimizer
from paceline.networks.torch.runtime import seeded, using_threads
from paceline.networks.torch.sequences import Sequences, lay_out, shuffle_sequences


class _Samples(NamedTuple):
    """A batch on the device. Its images are still bytes."""

    vectors: Tensor
    images: list[Tensor]
    hidden_states: Tensor
    targets: Targets


class _Minibatch(NamedTuple):
    indices: Tensor
    vectors: Tensor
    targets: Targets
    sequences: Sequences | None


class _MinibatchClock:
    """Times each minibatch, and reports progress between minibatches when that is due."""

    def __init__(self, on_progress: ProgressCallback, n_samples: int) -> None:
        self.durations: list[float] = []
        self._on_progress = on_progress
        self._n_samples = n_samples
        self._progress_due = 0.0
        self._start = 0.0

    def start(self) -> None:
        self._start = perf_counter()

    def end_minibatch(self) -> None:
        end = perf_counter()
        self.durations.append(end - self._start)
        if end >= self._progress_due:
            self._progress_due = self._on_progress(self._n_samples)
        self.start()

    def spread_over_epoch(self, n_minibatches: int) -> None:
        """A GPU runs behind the CPU, so only a whole epoch's time is known. Share it evenly."""
        seconds = sum(self.durations[-n_minibatches:]) + perf_counter() - self._start
        self.durations[-n_minibatches:] = [seconds / n_minibatches] * n_minibatches


class TorchLearner:
    """A `Learner` for any network, on any device."""

    def __init__(
        self, policy: Policy, adam: AdamState | None, settings: PPOSettings, compute: Compute
    ) -> None:
        self._settings = settings
        self._threads = compute.threads
        self._device = torch.device(compute.device)
        self._dtype = getattr(torch, settings.dtype)
        self._network = Network(policy.plan, policy.spec).set_weights(policy.weights)
        self._network.move_to(self._device, self._dtype).use_own_kernels().train()
        self._optimizer = Optimizer(self._network, adam, ADAM_EPSILON)
        self._categoricals = Categoricals(policy.spec.categorical_sizes, self._device)
        self._has_lstm = policy.hidden_state_size > 0
        self._has_custom_encoder = policy.spec.has_custom_encoder
        # On the CPU, reading a flag costs nothing. On MPS it does, but Adam there cannot be told
        # to skip a step.
        self._reads_kl_flag = self._device.type in ("cpu", "mps")

    def values(self, inputs: Floats) -> Floats:
        with using_threads(self._threads), torch.no_grad():
            values: Tensor = self._network(self._tensor(inputs)).values
            return values.float().cpu().numpy()

    def update(
        self,
        batch: Batch,
        scheduled: ScheduledValues,
        rng: np.random.Generator,
        on_progress: ProgressCallback,
    ) -> Update:
        epochs: list[EpochLosses] = []
        clock = _MinibatchClock(on_progress, len(batch.inputs))
        # The user's module may draw random numbers, for dropout and the like.
        seed = int(rng.integers(2**63)) if self._has_custom_encoder else 0
        with using_threads(self._threads), seeded(seed, self._device), torch.enable_grad():
            samples = self._upload(batch)
            for _ in range(self._settings.n_epochs):
                minibatches = self._shuffle(samples, batch, rng)
                clock.start()
                table = self._epoch(samples, minibatches, scheduled, clock.end_minibatch)
                rows = table.cpu().numpy()
                if self._device.type != "cpu":
                    clock.spread_over_epoch(len(rows))
                is_stopped = rows[:, -1] > 0
                # The minibatch that exceeded the KL counts, and the cancelled ones after it do not.
                n_counted = np.count_nonzero(~is_stopped) + 1
                epochs.append(rows[:n_counted, :-1].astype(np.float64))
                require_finite(epochs[-1])
                if is_stopped.any():
                    break
            weights, adam = self._network.get_weights(), self._optimizer.state()
        return Update.of(weights, adam, epochs, clock.durations)

    def _tensor(self, array: np.ndarray) -> Tensor:
        dtype = self._dtype if array.dtype.kind == "f" else None
        return torch.from_numpy(np.ascontiguousarray(array)).to(self._device, dtype)

    def _upload(self, batch: Batch) -> _Samples:
        choices, gaussian_samples = np.split(batch.actions, [self._categoricals.count], axis=1)
        targets = Targets(
            returns=self._tensor(batch.returns),
            values=self._tensor(batch.values),
            advantages=self._tensor(batch.advantages),
            log_probs=self._tensor(batch.log_probs),
            choices=self._tensor(choices[..., None].astype(np.int64)),
            gaussian_samples=self._tensor(gaussian_samples),
            illegal=self._tensor(self._categoricals.illegal(batch.masks)),
        )
        images = self._network.arrange(self._tensor(batch.pixels))
        return _Samples(
            self._tensor(batch.inputs), images, self._tensor(batch.hidden_states), targets
        )

    def _shuffle(
        self, samples: _Samples, batch: Batch, rng: np.random.Generator
    ) -> Iterator[_Minibatch]:
        """Split the samples into minibatches. Images are large, so each minibatch picks its own."""
        size = self._settings.batch_size
        sequences: list[Sequences] | list[None]
        if self._has_lstm:
            order, starts_sequence = shuffle_sequences(
                batch.episodes, self._settings.sequence_length, rng
            )
            sequences = lay_out(order, starts_sequence, size, self._device)
        else:
            order = rng.permutation(len(batch.inputs))
            sequences = [None] * len(order[::size])
        indices = self._tensor(order)
        vectors = samples.vectors[indices].split(size)
        targets = map(Targets, *(field[indices].split(size) for field in samples.targets))
        return map(_Minibatch, indices.split(size), vectors, targets, sequences)

    def _epoch(
        self,
        samples: _Samples,
        minibatches: Iterator[_Minibatch],
        scheduled: ScheduledValues,
        after_minibatch: Callable[[], None],
    ) -> Tensor:
        """Return a row for each minibatch: its `LOSSES`, then 1 if `target_kl` was exceeded.

        Nothing here waits for a CUDA device. There, the steps after the stop are cancelled instead.
        """
        settings = self._settings
        cells = []
        stopped = torch.zeros((), dtype=self._dtype, device=self._device)
        for minibatch in minibatches:
            loss, metrics = self._loss(samples, minibatch, scheduled)
            metrics["grad_norm"] = self._optimizer.backward_and_clip(loss, settings.max_grad_norm)
            cancel_flag = None
            has_stopped = False
            if settings.target_kl is not None:
                stopped = stopped.maximum(metrics["approx_kl"] > KL_MARGIN * settings.target_kl)
                if self._reads_kl_flag:
                    has_stopped = bool(stopped)
                else:
                    cancel_flag = stopped.float()
            cells += [*(metrics[name].detach() for name in LOSSES), stopped]
            if not has_stopped:
                self._optimizer.step(scheduled.learning_rate, cancel_flag)
            after_minibatch()
            if has_stopped:
                break
        return torch.stack(cells).view(-1, len(LOSSES) + 1)

    def _loss(
        self, samples: _Samples, minibatch: _Minibatch, scheduled: ScheduledValues
    ) -> tuple[Tensor, dict[str, Tensor]]:
        indices, vectors, targets, sequences = minibatch
        images = [each.index_select(0, indices) for each in samples.images]
        hidden_states = None
        if sequences is not None:
            hidden_states = samples.hidden_states[sequences.first_samples]
        outputs, values, _ = self._network(vectors, images, hidden_states, sequences)
        log_std = self._network.log_std
        return ppo_loss(
            outputs, values, log_std, self._categoricals, targets, scheduled, self._settings
        )

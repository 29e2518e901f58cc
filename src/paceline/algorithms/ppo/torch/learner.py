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
from paceline.algorithms.ppo.torch.loss import Categoricals, Targets, ppo_loss, standardized
from paceline.algorithms.ppo.torch.shares import shares_of
from paceline.envs.stepping.transitions import ProgressCallback
from paceline.networks.adam import AdamState
from paceline.networks.compute import Compute
from paceline.networks.policy import Policy
from paceline.networks.spec import Floats
from paceline.networks.torch.distributed import Group
from paceline.networks.torch.network import Network
from paceline.networks.torch.optimizer import Optimizer
from paceline.networks.torch.runtime import seeded, using_threads
from paceline.networks.torch.sequences import Sequences, lay_out, shuffle_sequences
from paceline.networks.torch.transfer import Snapshot, upload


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
    weight: float
    """These samples' share of the whole minibatch, of which other learners have the rest."""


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
    """A `Learner` for any network, on any device. In a `group`, it shares out each minibatch."""

    def __init__(
        self,
        policy: Policy,
        adam: AdamState | None,
        settings: PPOSettings,
        compute: Compute,
        group: Group | None = None,
    ) -> None:
        self._group = group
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
        if self._group is not None:
            seed += self._group.rank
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
            weights = Snapshot(self._network.state_dict())
            largest, adam = self._optimizer.largest_weights(), self._optimizer.state()
        return Update.of(weights, largest, adam, epochs, clock.durations)

    def close(self) -> None:
        """It holds only tensors."""

    def _tensor(self, array: np.ndarray) -> Tensor:
        dtype = self._dtype if array.dtype.kind == "f" else None
        return upload(array, self._device, dtype)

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
        settings = self._settings
        if self._has_lstm:
            order, may_cut = shuffle_sequences(batch.episodes, settings.sequence_length, rng)
        else:
            order = rng.permutation(len(batch.inputs))
            may_cut = np.ones(len(order), bool)
        rank, n_learners = self._group or (0, 1)
        shares = shares_of(may_cut, settings.batch_size, rank, n_learners)
        sizes = [len(share.own) for share in shares]
        own = np.concatenate([np.arange(share.own.start, share.own.stop) for share in shares])
        sequences: list[Sequences] | list[None] = [None] * len(shares)
        if self._has_lstm:
            sequences = lay_out(order[own], may_cut[own], sizes, self._device)
        indices = self._tensor(order[own])
        targets = Targets._make(field[indices] for field in samples.targets)
        if settings.normalize_advantage:
            by_minibatch = samples.targets.advantages[self._tensor(order)].split(
                settings.batch_size
            )
            advantages = torch.cat(list(map(standardized, by_minibatch)))
            targets = targets._replace(advantages=advantages[self._tensor(own)])
        return map(
            _Minibatch,
            indices.split(sizes),
            samples.vectors[indices].split(sizes),
            map(Targets, *(field.split(sizes) for field in targets)),
            sequences,
            (share.weight for share in shares),
        )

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
            metrics = self._compute_gradient(samples, minibatch, scheduled)
            metrics["grad_norm"] = self._optimizer.clip(settings.max_grad_norm)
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

    def _compute_gradient(
        self, samples: _Samples, minibatch: _Minibatch, scheduled: ScheduledValues
    ) -> dict[str, Tensor]:
        """Leave the whole minibatch's gradient in the network, and return its metrics."""
        loss, metrics = self._loss(samples, minibatch, scheduled)
        if self._group is None:
            self._optimizer.backward(loss)
            return metrics
        # Each term of the loss is a mean over samples, and so the shares' means add up by weight.
        self._optimizer.backward(loss * minibatch.weight)
        parts = [value.detach() * minibatch.weight for value in metrics.values()]
        return dict(zip(metrics, self._optimizer.add_up_gradients(self._group, parts), strict=True))

    def _loss(
        self, samples: _Samples, minibatch: _Minibatch, scheduled: ScheduledValues
    ) -> tuple[Tensor, dict[str, Tensor]]:
        indices, vectors, targets, sequences, _ = minibatch
        images = [each.index_select(0, indices) for each in samples.images]
        hidden_states = None
        if sequences is not None:
            hidden_states = samples.hidden_states[sequences.first_samples]
        outputs, values, _ = self._network(vectors, images, hidden_states, sequences)
        log_std = self._network.log_std
        return ppo_loss(
            outputs, values, log_std, self._categoricals, targets, scheduled, self._settings
        )

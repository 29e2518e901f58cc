"""The torch learner: epochs over a batch that crosses to the device once."""

from collections.abc import Callable, Iterator
from time import perf_counter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from paceline.envs.transitions import Pulse
from paceline.ppo.compute import Compute
from paceline.ppo.network import Floats
from paceline.ppo.protocols import LOSSES, Batch, Update
from paceline.ppo.state import TrainingState
from paceline.ppo.summary import last_losses, mean_losses, require_finite
from paceline.ppo.torch.loss import Heads, Targets, ppo_loss
from paceline.ppo.torch.network import Network
from paceline.ppo.torch.optimizer import Optimizer
from paceline.ppo.torch.runtime import seeded, using_threads
from paceline.ppo.torch.sequences import Sequences, lay_out, shuffle_sequences
from paceline.settings.schedules import Rates
from paceline.settings.schema import Settings


class _Samples(NamedTuple):
    """A batch on the device. Images are still bytes."""

    vectors: Tensor
    images: list[Tensor]
    memories: Tensor
    targets: Targets


class _Minibatch(NamedTuple):
    picks: Tensor
    vectors: Tensor
    targets: Targets
    sequences: Sequences | None


class TorchLearner:
    """A `Learner` for any network, on any device."""

    def __init__(self, state: TrainingState, settings: Settings, compute: Compute) -> None:
        policy = state.policy
        self._settings, self._threads = settings, compute.threads
        self._device, self._dtype = torch.device(compute.device), getattr(torch, settings.dtype)
        self._network = Network(policy.plan, policy.architecture).set_weights(policy.weights)
        self._network.place(self._device, self._dtype).use_own_kernels().train()
        self._optimizer = Optimizer(self._network, state.adam)
        self._heads = Heads(policy.architecture.heads, self._device)
        self._has_memory = policy.memory_size > 0
        self._is_custom = policy.architecture.is_custom
        # MPS's Adam cannot be told to skip a step, so there `target_kl` has to be read back.
        self._may_read_back = self._device.type in ("cpu", "mps")

    def values(self, inputs: Floats) -> Floats:
        with using_threads(self._threads), torch.no_grad():
            values: Tensor = self._network(self._tensor(inputs)).values
            return values.float().cpu().numpy()

    def update(self, batch: Batch, rates: Rates, rng: np.random.Generator, pulse: Pulse) -> Update:
        epochs, durations, next_pulse, start = [], [], 0.0, 0.0

        def after_minibatch() -> None:
            nonlocal next_pulse, start
            durations.append((end := perf_counter()) - start)
            if end >= next_pulse:
                next_pulse = pulse(len(batch.inputs))
            start = perf_counter()

        seed = int(rng.integers(2**63)) if self._is_custom else 0  # For dropout and the like.
        with using_threads(self._threads), seeded(seed, self._device), torch.enable_grad():
            samples = self._upload(batch)
            for _ in range(self._settings.n_epochs):
                minibatches = self._shuffle(samples, batch, rng)
                start = perf_counter()
                table = self._epoch(samples, minibatches, rates, after_minibatch).cpu().numpy()
                if self._device.type != "cpu":  # It ran behind: only the epoch's time is known.
                    seconds = sum(durations[-len(table) :]) + perf_counter() - start
                    durations[-len(table) :] = [seconds / len(table)] * len(table)
                is_stopped = table[:, -1] > 0
                epochs.append(table[: 1 + np.count_nonzero(~is_stopped), :-1].astype(np.float64))
                require_finite(epochs[-1])
                if is_stopped.any():
                    break
            weights, adam = self._network.get_weights(), self._optimizer.state()
        return Update(weights, adam, mean_losses(epochs), last_losses(epochs), durations)

    def _tensor(self, array: np.ndarray) -> Tensor:
        dtype = self._dtype if array.dtype.kind == "f" else None
        return torch.from_numpy(np.ascontiguousarray(array)).to(self._device, dtype)

    def _upload(self, batch: Batch) -> _Samples:
        choices, draws = np.split(batch.actions, [self._heads.count], axis=1)
        targets: list[np.ndarray] = [batch.returns, batch.values, batch.advantages, batch.log_probs]
        targets += [choices[..., None].astype(np.int64), draws, self._heads.illegal(batch.masks)]
        return _Samples(
            self._tensor(batch.inputs),
            self._network.arrange(self._tensor(batch.pixels)),
            self._tensor(batch.memories),
            Targets._make(map(self._tensor, targets)),
        )

    def _shuffle(
        self, samples: _Samples, batch: Batch, rng: np.random.Generator
    ) -> Iterator[_Minibatch]:
        size = self._settings.batch_size
        sequences: list[Sequences] | list[None]
        if self._has_memory:
            order, begins = shuffle_sequences(batch.episodes, self._settings.sequence_length, rng)
            sequences = lay_out(order, begins, size, self._device)
        else:
            order = rng.permutation(len(batch.inputs))
            sequences = [None] * len(order[::size])
        picks = self._tensor(order)
        vectors, *targets = (
            each[picks].split(size) for each in (samples.vectors, *samples.targets)
        )
        return map(_Minibatch, picks.split(size), vectors, map(Targets, *targets), sequences)

    def _epoch(
        self,
        samples: _Samples,
        minibatches: Iterator[_Minibatch],
        rates: Rates,
        after_minibatch: Callable[[], None],
    ) -> Tensor:
        """A row for each minibatch: its `LOSSES`, and 1 if `target_kl` has stopped the update.

        Nothing here waits for a GPU. Steps after the stop are cancelled on the device.
        """
        settings, network, cells = self._settings, self._network, []
        stopped = torch.zeros((), dtype=self._dtype, device=self._device)
        for picks, vectors, targets, sequences in minibatches:
            images = [each.index_select(0, picks) for each in samples.images]
            memories = None if sequences is None else samples.memories[sequences.firsts]
            outputs, values, _ = network(vectors, images, memories, sequences)
            loss, metrics = ppo_loss(
                outputs, values, network.log_std, self._heads, targets, rates, settings
            )
            metrics["grad_norm"] = self._optimizer.differentiate(loss, settings.max_grad_norm)
            unless = None
            if settings.target_kl is not None:
                stopped = stopped.maximum(metrics["approx_kl"] > 1.5 * settings.target_kl)
                unless = None if self._may_read_back else stopped.float()
            cells += [*(metrics[name].detach() for name in LOSSES), stopped]
            is_over = settings.target_kl is not None and unless is None and bool(stopped)
            if not is_over:
                self._optimizer.step(rates.learning_rate, unless)
            after_minibatch()
            if is_over:
                break
        return torch.stack(cells).view(-1, len(LOSSES) + 1)

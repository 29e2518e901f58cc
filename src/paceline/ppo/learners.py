"""Choose and build the learner. Importing this module loads Numba."""

from collections.abc import Callable

from paceline.ppo import returns
from paceline.ppo.fused import actor, update
from paceline.ppo.fused.learner import FusedLearner
from paceline.ppo.jit import load_kernels
from paceline.ppo.network import Architecture
from paceline.ppo.protocols import Learner
from paceline.ppo.state import TrainingState
from paceline.settings.schema import Settings

# Parameters times samples in a minibatch. Below this, handing work to a second thread costs about
# as much as it saves.
_WORTH_TWO_THREADS = 8_000_000


def make_learner(
    state: TrainingState, settings: Settings, say: Callable[[str], None]
) -> tuple[Learner, str]:
    """Return the learner, with every kernel of a run loaded, and a few words that describe it."""
    architecture = state.policy.architecture
    threads = min(2, settings.threads or _automatic_threads(architecture, settings))
    load_kernels([update.train_minibatch, update.predict_values, actor.act, returns.scan], say)
    learner = FusedLearner(architecture, state.policy.weights, state.adam, settings, threads)
    return learner, f"fused learner, {threads} thread{'s' * (threads > 1)}"


def _automatic_threads(architecture: Architecture, settings: Settings) -> int:
    if architecture.n_parameters * settings.batch_size < _WORTH_TWO_THREADS:
        return 1
    from loky import cpu_count  # Heeds affinity and cgroup quotas. Loaded late: rarely needed.

    busy = max(1, settings.workers) if settings.overlap else 0
    return max(1, int(cpu_count()) - busy)

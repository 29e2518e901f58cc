"""The trainer file of `examples/update_time.py`."""

import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/update_time.py"


def test_only_minibatches_of_the_full_size_are_timed():
    times = runpy.run_path(str(EXAMPLE))["update_times_ms"]("fused", {"learner": "fused"})
    # 20,000 steps hold 19 whole rollouts. Each has 4 minibatches in each of its 3 epochs.
    assert len(times) == 19 * 4 * 3

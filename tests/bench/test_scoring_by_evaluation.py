"""A suite that scores each run by its last evaluation."""

from pathlib import Path

import pytest

from paceline import load
from paceline.base.errors import InputError
from paceline.bench import bench
from paceline.report import report

SUITE = """
envs: [CartPole-v1]
steps: 128
seeds: 1
score: evaluation
settings: {n_steps: 64, n_epochs: 1, eval_episodes: 3}
"""


@pytest.mark.slow
def test_the_score_is_the_last_evaluations_return():
    Path("suite.yaml").write_text(SUITE)
    with pytest.raises(InputError, match="has no eval_every"):
        bench("suite.yaml")
    data = bench("suite.yaml", eval_every=100, out="runs", progress=False).to_dict()
    [run] = data["runs"]
    expected = load(Path("runs", run["path"])).evaluate(3).mean_return
    assert data["envs"]["CartPole-v1"]["returns"] == [expected] != [run["mean_return"]]
    assert "last evaluation" in str(report("runs"))
    data = bench("suite.yaml", score="training", out="runs", progress=False).to_dict()
    assert data["envs"]["CartPole-v1"]["returns"] == [run["mean_return"]]

"""What the workers report about their time: the account, the progress, and the heartbeat."""

import pytest
from toys import Slow, quick, train

from paceline import span
from paceline.training.output import progress

pytestmark = pytest.mark.slow


def test_the_account_and_the_progress_show_each_worker(capsys, monkeypatch):
    class Spanned(Slow):
        @span("physics")
        def step(self, action):
            return super().step(action)

    monkeypatch.setattr(progress, "LINE_INTERVAL_S", 0.05)
    with quick(lambda: Spanned(0.02), n_envs=3, workers=2) as agent:
        account = agent.learn(192).profile

    lanes = {lane.name: lane.phases for lane in account.lanes}
    assert list(lanes) == ["main", "worker 0", "worker 1"]
    assert lanes["worker 0"]["env_step"].count == 64
    assert lanes["worker 1"]["env_step"].count == 128
    assert lanes["main"]["wait"].total_s > 100 * 0.02
    assert lanes["worker 0"]["wait"].total_s > 0
    assert account.phases["env_step"].count == 0
    assert account.spans["physics"].count == 192
    assert "worker 1" in str(account)

    progress_lines = [line for line in capsys.readouterr().err.splitlines() if "steps/s" in line]
    steps_shown = {line.split("/")[0] for line in progress_lines}
    assert steps_shown - {"0", "96", "192"}, "no progress was shown during a rollout"


def test_a_rollout_or_all_resets_together_may_take_longer_than_the_step_timeout(threads):
    settings = {"n_envs": 4, "n_steps": 8, "workers": 1, "step_timeout": 2}
    with quick(lambda: Slow(step_s=0.1, reset_s=0.6, length=99), **settings) as agent:
        assert len(train(agent, 32)) == 1

"""What a suite shows while it runs."""

import sys

import pytest

from paceline.bench.execution import progress
from paceline.bench.planning.job import Job
from paceline.bench.results.summaries import RunSummary


def summary(seed, state, steps, mean_return=None):
    return RunSummary(Job("", "CartPole-v1", seed, 1000, None, {}), state, steps, mean_return)


@pytest.fixture
def clock(monkeypatch):
    """A list whose last item is the time that the display reads."""
    times = [0.0]
    monkeypatch.setattr(progress, "perf_counter", lambda: times[-1])
    return times


def test_a_log_gets_the_totals_with_the_speed_since_the_first_line(capsys, clock):
    display = progress.SuiteProgress(shown=True)
    ended_runs = [summary(1, "finished", 1000), summary(2, "failed", 100)]
    assert display.is_due()
    display.draw([*ended_runs, summary(3, "waiting", 0)], [])
    assert not display.is_due()
    clock.append(40.0)
    assert display.is_due()
    display.draw([*ended_runs, summary(3, "running", 200)], [])
    assert capsys.readouterr().err.splitlines() == [
        "1/3 runs, 1 failed  1,100/2,100 steps",
        "1/3 runs, 1 failed  1,300/2,100 steps  5 steps/s  2:40 left",
    ]


def test_a_terminal_gets_a_bar_for_each_active_run(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "80")
    active_run = summary(1, "running", 250, 21.5)
    display = progress.SuiteProgress(shown=True)
    display.draw([active_run, summary(2, "waiting", 0)], [active_run])
    shown = capsys.readouterr().err
    display.close()
    bar, status = shown.splitlines()
    assert "CartPole-v1, seed 1" in bar
    assert "25%  return 21.5" in bar
    assert status == "0/2 runs  250/2,000 steps"


def test_a_silent_display_is_never_due():
    assert not progress.SuiteProgress(shown=False).is_due()

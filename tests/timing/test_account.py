import asyncio
import threading

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline import span
from paceline.timing import spans
from paceline.timing.account import Account, mark_timeline
from paceline.timing.laps import add_durations, charge_readings
from paceline.timing.recorder import Recorder
from paceline.timing.sections import duration
from paceline.timing.stats import Series, Stats

durations = st.lists(st.floats(1e-8, 1e4), min_size=1, max_size=200)


@pytest.fixture
def clock(monkeypatch):
    """A list whose sum is the time."""
    ticks = []
    monkeypatch.setattr(spans, "perf_counter", lambda: sum(ticks))
    return ticks


@given(durations, st.sampled_from([1, 50, 90, 99]))
def test_percentiles_are_within_the_width_of_a_bin_on_both_paths(values, percent):
    one_by_one, at_once = Stats(), Stats()
    for each in values:
        one_by_one.add(each)
    add_durations(at_once, values[:7])
    add_durations(at_once, values[7:])
    exact = np.percentile(values, percent, method="inverted_cdf")
    for stats in (one_by_one, at_once):
        assert stats.percentile(percent) == pytest.approx(exact, rel=0.023)
        assert (stats.total_s, stats.count, stats.max_s) == (
            pytest.approx(sum(values)),
            len(values),
            max(values),
        )


@given(st.lists(st.integers(0, 900), max_size=8))
def test_a_series_is_the_means_of_equal_stretches(sizes):
    series, values = Series(), np.arange(sum(sizes), dtype=float)
    for part in np.split(values, np.cumsum(sizes, dtype=int)):
        series.extend(part.tolist())
    whole = len(values) // series.stride * series.stride
    assert series.means_s == pytest.approx(values[:whole].reshape(-1, series.stride).mean(1))
    assert len(series.means_s) < 512


def test_the_timeline_is_bounded_even_and_current():
    account = Account()
    for account.steps in range(1, 30_001):
        mark_timeline(account)
        assert len(account.timeline) <= 256
    steps = [moment.steps for moment in account.timeline]
    assert (steps[0], steps[-1]) == (1, 30_000)
    assert len(steps) > 128
    assert max(np.diff(steps)) < 30_000 / 100


def test_phases_are_disjoint_and_add_up(clock):
    recorder = Recorder(lambda: sum(clock))
    clock.append(1000)
    with recorder.running():
        clock.append(5)
        recorder.charge("setup")
        readings = 1005 + np.array([[1, 3, -1005], [4, 6, 10], [-1005] * 3], float)
        charge_readings(recorder, readings, ["policy", "env_step", "env_reset"])
        clock.append(15)
        recorder.charge("update")
    recorder.add_steps(30)
    account = recorder.account
    used = {
        name: (stats.total_s, stats.count) for name, stats in account.phases.items() if stats.count
    }
    assert used == {
        "setup": (5, 1),
        "policy": (2, 2),
        "env_step": (4, 2),
        "env_reset": (4, 1),
        "update": (5, 1),
    }
    assert (account.wall_s, account.steps_per_s) == (20, 2)
    assert msgspec.json.decode(msgspec.json.encode(account), type=Account) == account


def test_spans_nest_decorate_and_survive_errors(clock):
    @span("call")
    def work(seconds):
        clock.append(seconds)
        return 1 / (seconds - 4)

    @span("await")
    async def wait():
        await asyncio.sleep(0)
        clock.append(8)

    work(100)  # Outside a run.
    recorder, outer = Recorder(), span("outer")
    with recorder.running():
        with outer, outer:
            assert work(2) == -0.5
        with pytest.raises(ZeroDivisionError):
            work(4)
        asyncio.run(wait())
    totals = {name: (stats.total_s, stats.count) for name, stats in recorder.account.spans.items()}
    assert totals == {"await": (8, 1), "call": (6, 2), "outer": (4, 2)}
    assert work.__name__ == "work"
    with pytest.raises(ValueError, match="needs a name"):
        span(work)


def test_other_threads_get_lanes_and_the_account_stays_bounded():
    def work(name):
        with span(name):
            pass

    recorder = Recorder()
    with recorder.running():
        for number in range(50):
            thread = threading.Thread(target=work, args=("io",), name=f"loader {number}")
            thread.start()
            thread.join()
        for number in range(3000):
            work(f"step {number}")
    lanes = recorder.account.lanes
    assert (lanes[1].name, len(lanes), len(lanes[0].spans)) == ("thread loader 0", 34, 1001)
    assert sum(stats.count for lane in lanes for stats in lane.spans.values()) == 3050


def test_the_table_shows_names_as_text():
    account = Account()
    account.lanes[0].span("\x1b[31m[bold]\n").add(0.5)
    account.lanes[0].phase("other").add(2)
    assert str(account).splitlines()[-1].split() == [
        "\\x1b[31m[bold]\\n",
        "500",
        "ms",
        "25.0%",
        "1",
        *["500", "ms"] * 3,
        "####",
    ]


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0, "0 s"),
        (8.04e-6, "8.04 us"),
        (0.9999, "1 s"),
        (123.4, "123 s"),
        (3725, "1:02:05"),
        (None, "-"),
    ],
)
def test_durations(seconds, text):
    assert duration(seconds) == text

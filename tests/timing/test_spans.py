import asyncio

import pytest

from paceline import span
from paceline.timing import spans
from paceline.timing.recording.recorder import Recorder


@pytest.fixture
def advance_clock(monkeypatch):
    """Stop the clock that spans read, and return a function that advances it."""
    advances = []
    monkeypatch.setattr(spans, "perf_counter", lambda: sum(advances))
    return advances.append


def test_spans_nest_decorate_and_survive_errors(advance_clock):
    @span("call")
    def work(seconds):
        advance_clock(seconds)
        return 1 / (seconds - 4)

    @span("await")
    async def wait():
        await asyncio.sleep(0)
        advance_clock(8)

    work(100)  # This call is outside a run, so it is not recorded.
    recorder = Recorder()
    outer = span("outer")
    with recorder.running():
        with outer, outer:
            assert work(2) == -0.5
        with pytest.raises(ZeroDivisionError):
            work(4)
        asyncio.run(wait())
    totals = {name: (stats.total_s, stats.count) for name, stats in recorder.account.spans.items()}
    assert totals == {"await": (8, 1), "call": (6, 2), "outer": (4, 2)}
    assert work.__name__ == "work"


def test_a_decorator_without_a_name_is_refused():
    with pytest.raises(ValueError, match="needs a name"):
        span(lambda: None)

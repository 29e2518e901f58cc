"""Entries take turns to be read when there is no time for them all."""

import shutil
from pathlib import Path

from paceline.viewer import listing
from paceline.viewer.catalogue import Catalogue

SAMPLES = Path(__file__).parents[1] / "samples/v1"


class SlowClock:
    """Each reading is 20 ms later than the last, as if every entry took that long."""

    now = 0.0

    def monotonic(self):
        self.now += 0.02
        return self.now


def test_the_shown_entry_comes_first_and_every_other_gets_its_turn(monkeypatch):
    monkeypatch.setattr(listing, "time", SlowClock())
    for number in range(40):
        shutil.copytree(SAMPLES / "run", f"run-{number}")
    entries = Catalogue(Path()).entries()

    def states():
        return {each["key"]: each["state"] for each in listing.summaries(entries, {"run-0"})}

    first = states()
    assert first["run-0"] == "finished"
    assert 0 < list(first.values()).count("unread") < 39
    assert any(set(states().values()) == {"finished"} for _ in range(5))
    Path("run-7/status.json").write_text('{"state": "stopped", "format_version": 1}')
    assert any(states()["run-7"] == "stopped" for _ in range(40))

import msgspec
import numpy as np

from paceline.timing.account import Account, mark_timeline


def test_the_timeline_is_bounded_evenly_spaced_and_up_to_date():
    account = Account()
    for step in range(1, 30_001):
        account.steps = step
        mark_timeline(account)
        assert len(account.timeline) <= 256
    steps = [moment.steps for moment in account.timeline]
    assert (steps[0], steps[-1]) == (1, 30_000)
    assert len(steps) > 128
    assert max(np.diff(steps)) < 30_000 / 100


def test_a_decoded_account_shows_itself_as_text_and_as_html():
    account = Account(steps=10)
    account.lanes[0].phase("env_step").add(2)
    decoded = msgspec.json.decode(msgspec.json.encode(account), type=Account)
    assert str(decoded).startswith("10 steps in 2 s: 5.0 steps/s\n")
    assert repr(decoded) == str(decoded)
    assert "<td>env_step</td>" in decoded._repr_html_()

"""The functions that `learn` calls after each iteration."""

import pytest
from toys import quick, rows_in


def test_a_metric_that_cannot_be_logged_is_named():
    with pytest.raises(ValueError, match=r"metrics\['thing'\]"):
        quick().learn(64, callback=lambda _, row: row.update(thing=object()), out="run")
    assert [row["steps"] for row in rows_in("run")] == [32]

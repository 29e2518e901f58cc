"""Downsampled curves, read from a metrics file as it grows."""

from pathlib import Path

import numpy as np

from paceline.runs import metrics
from paceline.runs.curves import Curves

PATH = Path("metrics.jsonl")


def append(steps, scale=1):
    """Append rows in which `a` collapses at step 50. Neither `b` nor `c` is a number."""
    for step in steps:
        row = {"steps": step, "a": -5 if step == 50 else step * scale, "b": None, "c": "x"}
        if step % 40 == 3:
            row["rare"] = step
        metrics.append_row(PATH, row)


def values(points):
    return points[:, 2].tolist()


def test_a_missing_file_has_no_curves_and_no_last_row():
    assert Curves(PATH).read() == {}
    assert metrics.last_row(PATH) == {}


def test_curves_keep_their_extremes_and_rare_values_however_the_rows_arrive():
    curves = Curves(PATH, max_points=10)
    curves.read()
    for start in range(0, 99, 33):
        append(range(start, start + 33))
        found = curves.read()
    np.testing.assert_equal(found, Curves(PATH, max_points=10).read())
    assert list(found) == ["a", "rare"]
    assert values(found["a"]) == [0, 31, -5, 63, 64, 95, 96, 98]
    assert values(found["rare"]) == [3, 43, 83]


def test_curves_follow_a_rewind_and_ignore_a_partly_written_row():
    curves = Curves(PATH, max_points=10)
    append(range(99))
    curves.read()
    metrics.rewind(PATH, 89)
    append(range(90, 120), scale=-1)
    with PATH.open("a") as file:
        file.write('{"steps": 120, "a"')
    assert values(curves.read()["a"])[-4:] == [89, -95, -96, -119]
    assert metrics.last_row(PATH)["a"] == -119

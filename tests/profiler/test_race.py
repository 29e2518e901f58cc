import json
import random
from pathlib import Path

import pytest

from paceline import race
from paceline.profiler.ratios import ratio_interval, t_95

pytestmark = pytest.mark.alone


def test_the_order_alternates_and_the_json_is_alone(cli):
    commands = ("echo a | tee -a order", "echo b >> order; sleep 0.3")
    code, output, errors = cli("race", *commands, "--rounds", 4, "--json")
    result = json.loads(output)
    assert (code, "".join(Path("order").read_text().split())) == (0, "abbaabba")
    assert result["low"] < result["ratio"] < result["high"]
    assert (result["ratio"] > 1, len(result["b_s"]), "Round 4 of 4" in errors) == (True, 4, True)


def test_the_verdicts(monkeypatch):
    def verdict(b_s):
        monkeypatch.setattr(
            "paceline.profiler.racing._run", lambda side, _: b_s if side == "B" else 1
        )
        return str(race("a", ["b", "c d"], progress=False))

    assert "no clear difference" in verdict(1)
    assert all(f" {n} rounds" in verdict(b_s) for b_s, n in ((0.1, 40), (2, 20), (99, 10)))
    assert "B is 2 times as fast" in verdict(0.5)
    assert "A is 1.15 times as fast" in verdict(1.15)


def test_a_failing_command_stops_the_race_with_its_output(cli):
    code, output, errors = cli("race", "echo ran >> log", "printf 'bad \\033[2J' >&2; exit 3")
    assert (code, output, Path("log").read_text()) == (1, "", "ran\n")
    assert "B exited with code 3" in errors
    assert r"bad \x1b[2J" in errors


@pytest.mark.parametrize("arguments", [["", "true"], ["true"], ["true", "true", "--rounds=1"]])
def test_bad_input(cli, arguments):
    assert cli("race", *arguments)[0] == 2


def test_students_t_agrees_with_the_tables():
    assert [round(t_95(n), 3) for n in (1, 2, 3, 4, 5, 9, 30)] == [
        *(12.706, 4.303, 3.182, 2.776, 2.571, 2.262, 2.042)
    ]


@pytest.mark.parametrize("rounds", [2, 5, 7, 10, 30])
def test_the_interval_holds_the_truth_95_times_in_100_even_with_hiccups(rounds):
    rng = random.Random(0)

    def times(scale):
        return [
            scale * rng.lognormvariate(0, 0.2) * rng.choice([1] * 19 + [3]) for _ in range(rounds)
        ]

    intervals = [ratio_interval(times(1), times(1.3)) for _ in range(600)]
    assert 0.94 <= sum(low <= 1.3 <= high for _, low, high in intervals) / 600 <= 0.99


def test_a_cold_start_does_not_hide_15_percent():
    rng = random.Random(0)
    a, b = ([rng.gauss(mean, 0.03) for _ in range(10)] for mean in (1, 1.15))
    ratio, low, _ = ratio_interval([5, *a[1:]], b)
    assert (low > 1, ratio) == (True, pytest.approx(1.15, abs=0.04))

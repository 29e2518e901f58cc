import json
from pathlib import Path

import pytest

from paceline import race
from paceline.profiler.racing.ratios import ratio_interval


def test_the_order_alternates_and_the_output_is_only_json(cli):
    commands = ("echo a | tee -a order", "echo b >> order; sleep 0.03")
    code, output, errors = cli("race", *commands, "--rounds", 4, "--json")
    result = json.loads(output)
    assert code == 0
    assert "".join(Path("order").read_text().split()) == "abbaabba"
    assert "Round 4 of 4" in errors
    assert len(result["b_s"]) == 4
    assert min(result["b_s"]) >= 0.03
    ratio, low, high = ratio_interval(result["a_s"], result["b_s"])
    assert low == result["low"] < ratio == result["ratio"] < high == result["high"]


@pytest.mark.parametrize(
    ("b_s", "words"),
    [
        (1, "no clear difference"),
        (0.5, "B is 2 times as fast"),
        (1.15, "A is 1.15 times as fast"),
        (0.1, " 40 rounds"),
        (2, " 20 rounds"),
        (99, " 10 rounds"),
    ],
)
def test_the_verdict_and_the_default_rounds_when_a_takes_a_second(monkeypatch, b_s, words):
    seconds = {"A": 1, "B": b_s}
    monkeypatch.setattr(
        "paceline.profiler.racing.race._time_command", lambda side, _: seconds[side]
    )
    assert words in str(race("a", ["b", "c d"], progress=False))


def test_a_failing_command_stops_the_race_with_its_output(cli):
    code, output, errors = cli("race", "echo ran >> log", "printf 'bad \\033[2J' >&2; exit 3")
    assert (code, output, Path("log").read_text()) == (1, "", "ran\n")
    assert "B exited with code 3" in errors
    assert r"bad \x1b[2J" in errors


@pytest.mark.parametrize("arguments", [["", "true"], ["true"], ["true", "true", "--rounds=1"]])
def test_bad_input(cli, arguments):
    assert cli("race", *arguments)[0] == 2

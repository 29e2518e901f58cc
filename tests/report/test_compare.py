"""`compare`, on accounts whose times are made up."""

import json
from pathlib import Path

import pytest

from paceline.report import compare
from paceline.runs.profile import write_profile
from paceline.timing.account import Account, Lane
from paceline.timing.data.stats import Stats


def write_account(name, steps, policy_s, **spans):
    phases = {"setup": Stats(5, 1), "env_step": Stats(steps * 1e-5, steps)}
    phases["policy"] = Stats(policy_s, steps)
    lane = Lane("main", phases, {key: Stats(each, steps) for key, each in spans.items()})
    write_profile(Path(name, "profile.json"), Account(steps, [lane]))
    return name


def test_times_are_per_step_except_set_up(cli):
    a, b = write_account("a", 1000, 1, act=1, old=0.1), write_account("b", 4000, 12, act=12)
    result = json.loads(cli("compare", a, b, "--json")[1])
    assert result == compare(a, b).to_dict()
    ratios = {name: each["ratio"] for name, each in result["phases"].items()}
    assert ratios == pytest.approx({"policy": 3, "env_step": 1, "setup": 1})
    assert (result["spans"]["old"]["b_s"], result["unexplained_s"]) == (None, pytest.approx(0))
    assert "no span explains" not in cli("compare", a, b)[1]


def test_growth_outside_every_span_is_pointed_out():
    result = compare(write_account("a", 1000, 1, emit=0.1), write_account("b", 1000, 3, emit=0.2))
    assert "no span explains 1.9 ms" in " ".join(str(result).split())
    assert compare("b", "a").to_dict()["unexplained_s"] == 0


def test_in_logs_the_enclosing_span_stands_in_for_the_wall_time():
    for name, emit, whole in (("a", 0.9, 75), ("b", 1.0, 173)):
        Path(name).write_text(f'"emit" took: {emit}s\n"run example" took: {whole}s\n')
    result = compare("a", "b")
    assert result.to_dict()["unexplained_s"] == pytest.approx(97.9)
    assert '"run example"' in result._repr_html_().replace("&quot;", '"')


def test_spans_that_are_not_shown_are_counted():
    Path("log").write_text("".join(f"a{n} took: 1s\n" for n in range(45)))
    assert "5 more spans" in str(compare("log", "log"))


def test_a_log_beside_a_profile_and_bad_input(cli):
    Path("log").write_text("emit took: 2s")
    result = compare(write_account("a", 1000, 1, emit=1), "log").to_dict()
    assert (result["per_step"], result["spans"]["emit"]["ratio"]) == (False, 2)
    assert cli("compare", "a", "log")[0] == 0
    assert cli("compare", "a", "absent")[0] == 2
    assert cli("compare", "-", "-")[0] == 2

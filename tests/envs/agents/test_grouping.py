import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline.envs.agents.grouping import Grouping, stem_of


@pytest.mark.parametrize(
    ("agent", "stem"),
    [
        ("adversary_0", "adversary"),
        ("piston_19", "piston"),
        ("type3_12", "type3"),
        ("car7", "car"),
        ("goalie", "goalie"),
        ("4", "agent"),
        ("red-2-left", "red"),
    ],
)
def test_the_stem_is_the_name_up_to_its_last_number(agent, stem):
    assert stem_of(agent) == stem


@given(st.text(), st.integers(0), st.integers(0))
def test_names_that_differ_in_a_last_number_share_a_stem(name, first, second):
    assert stem_of(f"{name}_{first}") == stem_of(f"{name}_{second}") != ""


@pytest.mark.parametrize(
    ("policies", "fixed", "labels"),
    [
        ("auto", [], "red red blue"),
        ("shared", [], "shared shared shared"),
        ("separate", [], "red_0 red_1 blue_0"),
        ({"red_1": "x", "blue": "x"}, [], "red x x"),
        ("auto", ["red_1"], "red red_1 blue"),
        ("shared", ["red"], "red red shared"),
        ({"red_1": "x", "blue": "x"}, ["x"], "red x x"),
    ],
)
def test_labels(policies, fixed, labels):
    grouping = Grouping(policies, dict.fromkeys(fixed, "random"))
    assert [grouping.label_of(each) for each in ("red_0", "red_1", "blue_0")] == labels.split()

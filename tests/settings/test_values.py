import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paceline.algorithms.ppo.settings import SCHEMA, PPOSettings
from paceline.base.errors import InputError
from paceline.settings.fields import to_plain


def parsed(name, value):
    return SCHEMA.parse({name: value})[name]


@pytest.mark.parametrize(
    "text", ["200000", "200_000", "2e5", "200k", "0.2M", " 2.0E+5 ", 2e5, np.int32(200_000)]
)
def test_a_count_may_be_spelled_in_many_ways(text):
    assert parsed("n_steps", text) == 200_000
    assert type(parsed("n_steps", text)) is int


@given(st.integers(1, 2**63 - 1), st.floats(0, 1))
def test_a_number_written_as_text_parses_to_itself(whole, fraction):
    assert parsed("n_steps", str(whole)) == parsed("n_steps", f"{whole:_}") == whole
    assert parsed("gamma", repr(fraction)) == fraction


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("normalize_obs", "Yes", True),
        ("normalize_obs", np.False_, False),
        ("target_kl", "None", None),
        ("threads", "auto", None),
        ("max_grad_norm", "inf", math.inf),
        ("activation", "ReLU", "relu"),
        ("net_arch", "64x32", ((64, 32), (64, 32))),
        ("net_arch", "[64, 32]", ((64, 32), (64, 32))),
        ("net_arch", 64, ((64,), (64,))),
        ("net_arch", "[]", ((), ())),
        ("net_arch", "{pi: [8], vf: [4, 2]}", ((8,), (4, 2))),
        ("net_arch", "pi=8,vf=4,2", ((8,), (4, 2))),
        ("env_kwargs", "g=1e-1, name=moon,size=[1,2]", {"g": 0.1, "name": "moon", "size": [1, 2]}),
        ("env_kwargs", '{"g": 1e-1, "on": true}', {"g": 0.1, "on": True}),
    ],
)
def test_each_spelling_gives_the_expected_value(name, value, expected):
    assert parsed(name, value) == expected


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        *[
            ("n_steps", each, "whole number")
            for each in ("2.5", 2.5, 0, -1, True, "1.2345k", "nan", None, "")
        ],
        ("n_steps", "1e999", "at most"),
        ("n_steps", "2,048", "without commas"),
        ("gamma", "0,99", "without commas"),
        ("gamma", 1.5, "from 0 to 1"),
        ("gamma", math.nan, "from 0 to 1"),
        ("learning_rate", "inf", "0 or more"),
        ("clip_range", 0, "above 0"),
        ("target_kl", -1, "above 0, or none"),
        ("lr_schedule", "liner", "Did you mean 'linear'"),
        ("normalize_obs", "maybe", "true or false"),
        ("net_arch", [64, 0], "layer widths"),
        ("net_arch", [1] * 65, "up to 64"),
        ("net_arch", {"pi": [1]}, "for each network"),
        ("env_kwargs", "g", "names with values"),
        ("env_kwargs", "{g:1}", "names with values"),
        ("env_kwargs", [1], "names with values"),
    ],
)
def test_impossible_values_give_the_value_and_the_rule(name, value, message):
    with pytest.raises(InputError, match=f"^{name}=.* is not valid: .*{message}"):
        parsed(name, value)


ANY_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text("0123456789e.,-_k{}[]:=pivf ", max_size=9)
    | st.binary(max_size=2),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["pi", "vf", 1]), inner)
    ),
    max_leaves=4,
)


@pytest.mark.slow
@given(ANY_VALUES)
@settings(max_examples=400)
def test_any_value_is_refused_or_parses_to_a_value_that_parses_to_itself(value):
    for name in SCHEMA.fields:
        try:
            result = parsed(name, value)
        except InputError as error:
            assert str(error).endswith((".", "?"))  # noqa: PT017
        else:
            assert repr(parsed(name, result)) == repr(result)


def test_defaults_and_recipes_are_valid():
    typed = {name: field.default_text for name, field in SCHEMA.fields.items()}
    assert vars(PPOSettings(**SCHEMA.parse(typed))) == vars(PPOSettings())
    for recipe in SCHEMA.recipes.values():
        chosen = PPOSettings(**SCHEMA.parse(recipe))
        assert vars(PPOSettings(**SCHEMA.parse(to_plain(chosen)))) == vars(chosen)

"""The faster form of a line computes what the line does."""

import math
import statistics
from types import SimpleNamespace

import numpy as np
import pytest
import slow_envs
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import Toy, loop

from paceline import profile
from paceline.findings.rewrites import allocations, frames, scalars

MODULES = {"np": np, "math": math, "statistics": statistics}
TABLES = {"self.df": "DataFrame"}


def assert_same_result(source, new_lines, make_variables):
    results = []
    for code in (source, "\n".join(new_lines)):
        variables = MODULES | make_variables()
        exec(code, variables)
        results.append(variables["y"])
    np.testing.assert_allclose(*results, rtol=1e-12)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("source", "operands"),
    [
        ("y = np.clip(a - b, -0.2, 0.2) * 2", "scalars"),
        ("y = 2 * np.square(a + b) - np.power(a, -b)", "scalars"),
        ("y = np.arctan2(np.sin(a), np.maximum(a, b)) / np.floor(9 * a + 1)", "scalars"),
        ("y = 1 + np.where(a > b, np.sqrt(a), np.abs(-b))", "scalars"),
        ("y = np.clip([a, b], 0.2, 0.4)", "scalars"),
        ("y = np.clip(v, 0.2, 0.4)[0] + np.exp(v[1])", "arrays"),
        ("y = np.linalg.norm(v - a) + np.sqrt(np.sum(np.square(v))) + np.mean(v)", "arrays"),
        ("y = np.sqrt(np.max(v)) * np.sqrt(v)", "arrays"),
    ],
)
def test_numpy_on_small_values(source, operands, seed):
    a, b, *vector = np.random.default_rng(seed).random(5).tolist()
    faster = scalars.faster_form(source, operands)
    assert_same_result(source, faster, lambda: {"a": a, "b": b, "v": np.array(vector)})


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("elif np.abs(x) > 1:  # Too far.", ["elif abs(x) > 1:"]),
        ("return np.sqrt(x), {}", ["return (math.sqrt(x), {})"]),
        ("np.cos(x),", ["math.cos(x),"]),
        ("size=np.sqrt(x),", ["size=math.sqrt(x),"]),
        ("y = ~np.isnan(x)", None),
        ("y = np.clip(x, 0, 1).astype(int)", None),
        ("y = np.clip(", None),
        ("y = np.clip(x, None, 1)", None),
        ("y = np.sqrt(self.state())", None),
        ("y = np.array([x, x])", None),
    ],
)
def test_heads_of_blocks_parts_of_statements_and_lines_with_no_faster_form(source, expected):
    assert scalars.faster_form(source, "scalars") == expected


@pytest.mark.extras
@pytest.mark.parametrize(
    "lookup",
    [
        'self.df.iloc[t]["b"]',
        'self.df.loc[t, "b"] - self.df.at[t - 1, "a"]',
        'self.df["a"].iloc[t] + self.df["b"][t]',
        "self.df.iat[t, 1] + self.df.iloc[t, 0]",
        "self.df.iloc[t].values",
        "self.df.iloc[t - 3 : t].to_numpy()",
        'self.df.loc[t - 3 : t, "a"].values',
        'self.df.loc[t : t + 2, ["b", "a"]].values',
        'self.df[["b", "a"]].iloc[t].values',
        'self.df["a"][t : t + 2].values',
        'self.df["a"].rolling(3).mean().iloc[t]',
        'self.df["a"].max() * t',
        "self.df.values[t]",
        "self.df.b.iloc[t]",
        'self.df["a"].iloc[t - 3 : t].mean() / self.df["b"][t - 3 : t].std()',
        'self.df["a"].loc[t - 3 : t].var() + self.df.b.iloc[:t].max()',
    ],
)
def test_pandas(lookup):
    import pandas as pd

    table = pd.DataFrame(np.random.default_rng(0).random((20, 2)), columns=["a", "b"])
    *once, line = frames.faster_form(f"y = {lookup}", TABLES)
    assert "self.df." not in line
    assert "self.df[" not in line
    assert_same_result(
        f"y = {lookup}", [*once, line], lambda: {"self": SimpleNamespace(df=table), "t": 7}
    )


@pytest.mark.parametrize(
    "source",
    [
        'self.df.loc[t, "a"] = 1',
        "y = self.df.sample()",
        "y = self.rng.normal(0, 1)",
        "y = self.replaced['a'].iloc[t]",
        "y = self.df.iloc[t].a",
        "y = self.df.loc[mask]",
        "y = self.df.iloc[t][names].values",
        "y = row['a']",
        "y = self.df.iloc[:t].mean()",
    ],
)
def test_pandas_that_cannot_be_done_once_gets_the_general_form(source):
    assert frames.faster_form(source, TABLES) == frames.faster_form("", {})


@pytest.mark.parametrize(
    "source", ["y = (a - b) * 2 + np.exp(b)", "y = 1 / np.sqrt(a * a)", "y = np.zeros_like(a)"]
)
def test_allocations(source):
    a, b = np.random.default_rng(0).random((2, 9))
    variables = {"a": a, "b": b, "self": SimpleNamespace(), "shape": 9, "dtype": float}
    assert "y_buffer" in allocations.faster_form(source)[0]
    assert_same_result(source, allocations.faster_form(source), variables.copy)


def test_an_update_in_place_keeps_its_array():
    source = "y += 0.1 * a"
    variables = {"a": np.arange(9.0), "self": SimpleNamespace(), "shape": 9, "dtype": float}
    assert_same_result(
        source, allocations.faster_form(source), lambda: variables | {"y": np.ones(9)}
    )


WORDS = "np.clip np.sqrt np.sum torch.sin self.df .iloc .loc .values x 1 'a' None * = += elif if"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*WORDS.split(), *"()[]{},:# \0"]), max_size=12).map("".join))
def test_any_text_gets_a_form_or_none(source):
    assert frames.faster_form(source, TABLES)
    assert allocations.faster_form(source)
    assert scalars.faster_form(source, "tensors")
    assert scalars.faster_form(source, "scalars") != []


def findings_for(env, steps):
    with profile() as account:
        loop(env, steps, lambda _: np.ones(2, np.float32))
    return {finding.id: finding for finding in account.findings}


@pytest.mark.slow
@pytest.mark.extras
@pytest.mark.parametrize(
    ("name", "steps", "finding_id"),
    [
        ("Market", 4000, "pandas-in-step"),
        ("Cart", 80_000, "numpy-on-scalars"),
        ("Drone", 100_000, "numpy-on-scalars"),
    ],
)
def test_a_live_findings_code_can_be_pasted_in(name, steps, finding_id):
    finding = findings_for(getattr(slow_envs, name)(), steps)[finding_id]
    envs = getattr(slow_envs, name)(), slow_envs.rewritten_env(name, finding.code)
    for action in np.random.default_rng(0).uniform(-2, 2, (50, 2)):
        before, after = (env.step(action)[1] for env in envs)
        assert after == pytest.approx(before)


@pytest.mark.slow
def test_numpy_on_large_arrays_is_left_alone():
    values = np.ones(3000)

    def clip_all():
        np.clip(values, 0, 1)
        np.sqrt(np.sum(np.ones(3000) ** 2))

    assert "numpy-on-scalars" not in findings_for(Toy(clip_all), 40_000)


def traced_facts(physics):
    with profile() as account:
        loop(Toy(physics), 300)
    return [line for line in account.lanes[0].traced_lines if line.file == __file__]


def test_only_lines_whose_values_are_known_to_be_tiny_count():
    board, row, mask = np.ones((3, 3)), np.ones(200), np.ones(200, bool)
    state = {"board": board, "row": row, "pair": np.ones(2)}

    def physics():
        np.clip(board[0, 1], 0, 1)  # scalars
        np.clip(board[0], 0, 1)  # arrays
        np.sum(state["pair"])  # arrays
        np.clip(row[mask], 0, 1)
        np.sum(state["board"])
        np.max(state["row"])
        np.sqrt(state["row"])

    found = {line.line: line.operands for line in traced_facts(physics) if line.operands}
    first = physics.__code__.co_firstlineno
    assert found == {first + 1: "scalars", first + 2: "arrays", first + 3: "arrays"}


@pytest.mark.extras
def test_a_table_that_is_replaced_is_not_taken_as_fixed():
    import pandas as pd

    class Market:
        table = today = pd.DataFrame({"close": [1.0, 2.0]})

        def advance(self):
            self.today = self.table.iloc[:1]
            return self.today.close.sum()

    tables = [line.tables for line in traced_facts(Market().advance) if line.tables]
    assert tables == [{"self.table": "DataFrame"}]


@pytest.mark.extras
def test_a_lookup_by_label_refuses_a_table_whose_labels_are_not_positions():
    import pandas as pd

    *once, _ = frames.faster_form('y = self.df.loc[t, "a"]', TABLES)
    table = pd.DataFrame({"a": [None, 2.0, 3.0]}).dropna()
    with pytest.raises(AssertionError):
        exec("\n".join(once), {"self": SimpleNamespace(df=table)})

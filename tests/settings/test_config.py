"""Reading and writing config files."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import half_way

from paceline.algorithms.ppo.settings import SCHEMA
from paceline.base.errors import InputError
from paceline.settings.config import Config, parse_config, read_config, run_config_text
from paceline.settings.yaml_text import dump_yaml, load_yaml

FILE = Path("my.yaml")
# Each alias repeats the one before it nine times, so that the last expands to 9⁹ values.
BILLION_LAUGHS = "a: &a [1,1,1,1,1,1,1,1,1]\n" + "".join(
    f"{new}: &{new} [{','.join([f'*{old}'] * 9)}]\n"
    for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)
YAML_PIECES = [*":-[]{},&*!?|>#'\"\n \t%=a1."]
YAML_PIECES += ["gamma: ", "<<: ", "!!set ", "!!bool ", "!!int ", "&a ", "*a", "1e5"]


def test_a_file_is_read_as_a_person_writes_it():
    text = "# Mine\r\n---\r\nenv: Pendulum-v1\r\nsteps: 1e6\r\nlearning-rate: 1e-4\r\n\r\n"
    text += "n_epochs: 010\r\nenv_kwargs: {g: 5.0e0, at: 1:30, no_wind: yes}\r\n"
    FILE.write_text(text, "utf-16", newline="")
    expected = {
        "learning_rate": 1e-4,
        "n_epochs": 10,
        "env_kwargs": {"g": 5.0, "at": "1:30", "no_wind": True},
    }
    assert read_config(FILE, SCHEMA.require_own) == Config(
        SCHEMA, "Pendulum-v1", 10**6, None, expected
    )
    assert parse_config("# nothing\n", FILE, SCHEMA.require_own) == Config(SCHEMA)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gamma: [1", "not valid YAML: line 1"),
        ("a:\n\tb: 1", "not valid YAML: line 2"),
        ("gamma: 1\n---\ngamma: 0", "single document"),
        ("gamma: 1\nseed: 1\ngamma: 0", "'gamma' twice, on lines 1 and 3"),
        ("n_steps: 1\nn-steps: 2", "n_steps is set twice"),
        ("gama: 1", "no setting 'gama'. Did you mean 'gamma'"),
        ("stepz: 1", "Did you mean 'steps'"),
        ("gamma: 2", "gamma=2 is not valid"),
        ("gamma=0.9", "`name: value` lines"),
        ("env: [a]", "environment's name"),
        ("seed: !!python/object/apply:os.getpid []", "could not determine a constructor"),
        ("seed: !!int x", "not valid YAML"),
        ("a: " + "[" * 5000, "nested more than 20"),
        ("a: &a [*a]", "nested more than 20"),
        (BILLION_LAUGHS, "more than 20,000 values"),
        ("format_version: 2", "from a newer paceline"),
    ],
    ids=lambda text: text[:20],
)
def test_malformed_files_name_the_file_and_the_cause(text, message):
    with pytest.raises(InputError, match=rf"^my\.yaml.*{message}"):
        parse_config(text, FILE, SCHEMA.require_own)


@pytest.mark.slow
@given(st.lists(st.sampled_from(YAML_PIECES)))
@settings(max_examples=1500)
def test_any_text_is_read_or_refused(pieces):
    try:
        assert isinstance(parse_config("".join(pieces), FILE, SCHEMA.require_own), Config)
    except InputError as error:
        assert str(error).startswith("my.yaml")  # noqa: PT017


@pytest.mark.slow
@given(
    st.dictionaries(
        st.text(), st.text() | st.text("019e._:-") | st.floats(allow_nan=False) | st.integers()
    )
)
@settings(max_examples=300)
def test_what_is_written_reads_back_the_same(data):
    assert load_yaml(dump_yaml(data), "text") == data


def test_functions_are_stored_by_name_or_marked():
    kwargs = {"g": np.float32(0.5), "map": np.zeros(3)}
    given = {"learning_rate": half_way, "ent_coef": lambda _: 0, "env_kwargs": kwargs}
    stored = parse_config(
        run_config_text(Config(SCHEMA, settings=given), {}), FILE, SCHEMA.require_own
    ).settings
    assert stored["learning_rate"] == "toys:half_way"
    assert stored["ent_coef"].startswith("<not repeatable")
    assert stored["env_kwargs"] == {"g": 0.5, "map": "<not repeatable: ndarray>"}

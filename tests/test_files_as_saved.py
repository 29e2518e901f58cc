"""Each kind of file that people bring reads the same however it was saved, and survives damage."""

import functools
import json
import re
import shutil
import tracemalloc
from pathlib import Path

import pytest
from fuzzing import READERS, SAMPLES, fuzz

from paceline import PPO
from paceline.algorithms.table import schema_of
from paceline.base.errors import InputError
from paceline.bench.planning.suite import read_suite
from paceline.report import report
from paceline.runs.tensors import read_tensors, write_tensors
from paceline.settings.config import read_config
from paceline.settings.yaml_text import load_yaml

READER_OF_SAMPLE = {
    "settings.yaml": lambda path: read_config(path, schema_of),
    "ppo.yml": lambda path: read_config(path, schema_of, env="CartPole-v1").settings,
    "ml-agents.yaml": lambda path: read_config(path, schema_of),
    "suite.yaml": read_suite,
    "timing.log": lambda path: report(path).to_dict(),
    "timers.json": lambda path: report(path).to_dict(),
}
YAML_SAMPLES = [name for name in READER_OF_SAMPLE if name.endswith(".yaml")]
WAYS_TO_SAVE = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "notepad's unicode": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no bom": lambda text: text.encode("utf-16-be"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "blank lines": lambda text: ("\n \n" + text.replace("\n", "  \n\n")).encode(),
    "blank lines with tabs": lambda text: ("\t\n" + text.replace("\n", "\t\n\t\n")).encode(),
    "tabs after colons": lambda text: text.replace(": ", ":\t").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "exponents": lambda text: text.replace("0.0001", "1E-4").replace("200000", "2e5").encode(),
    "decimal points": lambda text: text.replace("200000", "200000.0").encode(),
}


def save_and_read(name, data):
    """Write `data` to a folder with an awkward name, and read it as the sample called `name`."""
    path = Path("mes données (1)", name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    return READER_OF_SAMPLE[name](path)


@functools.cache
def read_sample(name):
    return READER_OF_SAMPLE[name](SAMPLES / "written" / name)


def sample_text(name):
    return (SAMPLES / "written" / name).read_text("utf-8")


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
@pytest.mark.parametrize("name", READER_OF_SAMPLE)
def test_a_sample_reads_the_same_however_it_is_saved(name, way):
    assert save_and_read(name, WAYS_TO_SAVE[way](sample_text(name))) == read_sample(name)


@pytest.mark.parametrize(
    "words",
    [
        {"true": "Yes", "false": "OFF", "200000": "200k", "0.0001": ".0001"},
        {"true": "1", "false": "'false'", "200000": "200_000", "0.0001": '"1.0e-04"'},
    ],
)
@pytest.mark.parametrize("name", YAML_SAMPLES)
def test_numbers_and_booleans_may_be_spelled_in_other_ways(name, words):
    text = re.sub("|".join(map(re.escape, words)), lambda found: words[found[0]], sample_text(name))
    assert save_and_read(name, text.encode()) == read_sample(name)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text + text, "twice, on lines"),
        (lambda text: text.replace("200000", "200,000"), "without commas"),
    ],
)
@pytest.mark.parametrize("name", YAML_SAMPLES)
def test_what_is_ambiguous_is_refused(name, change, message):
    with pytest.raises(ValueError, match=message):
        save_and_read(name, change(sample_text(name)).encode())


@pytest.mark.parametrize(("old", "new"), [(" ", "\xa0"), ("\n", "\xa0\n"), ("\n", "\t# note\n")])
@pytest.mark.parametrize("name", ["settings.yaml", "ml-agents.yaml"])
def test_no_break_spaces_and_tabs_count_as_spaces(name, old, new):
    text = sample_text(name).replace(old, new)
    assert save_and_read(name, text.encode()) == read_sample(name)


def test_strings_keep_their_tabs_and_keys_such_as_on_stay_strings():
    text = "on: a\tb\xa0c\noff: '\t'\ntrue: |\n  \ta\n  \tb\nno: [\n\t1,\n\t0,100]"
    expected = {"on": "a\tb\xa0c", "off": "\t", True: "\ta\n\tb\n", "no": [1, 0, 100]}
    assert load_yaml(text, "text") == expected


def test_logs_that_each_have_a_bom_may_be_concatenated():
    data = "a took: 1s\n".encode("utf-8-sig") * 2
    assert save_and_read("timing.log", data)["spans"]["a"]["count"] == 2


@pytest.mark.slow
def test_long_numbers_in_a_log_are_passed_over():
    """This test would hang if a regular expression backtracked over the digits."""
    digits = "1" * 60_000
    text = f"a took: {digits}\na took: 1s {digits}\n{'1:11' * 200}x took: 1s\n" * 50
    assert save_and_read("timing.log", text.encode())["spans"]["a"]["count"] == 50


SUITE = "envs: [A-v1]\nsteps: 1\n"
TIMER = {"total": 1, "count": 1}
# Each expected message maps to the kind of file and the text that cause it.
REFUSED = {
    "line 3 is indented with a tab": ("settings.yaml", "env_kwargs:\n  g: 1\n\tseed: 1"),
    "has 1,024 on line 1": ("settings.yaml", "net_arch: [1,024]"),
    "net_arch='1,024' is not valid": ("settings.yaml", "net_arch: 1,024"),
    "pi=8' is not valid": ("settings.yaml", "net_arch: pi=64 vf=32 pi=8"),
    "'1.0' twice": ("suite.yaml", SUITE + "variants: {1: {}, 1.0: {}}"),
    "'e\u0301' twice": ("suite.yaml", SUITE + "variants: {\xe9: {}, e\u0301: {}}"),
    "beta twice": ("ml-agents.yaml", "behaviors: {A: {beta: 1, 'beta ': 2}}"),
    "A-v1 twice": ("suite.yaml", SUITE + "references: {A-v1: {}, a: {}}"),
    "names under references": ("suite.yaml", SUITE + 'references: {"\\0.py:f": {}}'),
    "characters of text": ("suite.yaml", SUITE + f"notes: [&a {'x' * 9999}{', *a' * 200}]"),
    "name of over 200": ("timers.json", json.dumps({**TIMER, "children": {"x" * 201: TIMER}})),
    "Expected `int`": ("timers.json", '{"total": 1, "count": 1.5}'),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_its_cause(message):
    name, text = REFUSED[message]
    with pytest.raises(InputError, match=message):
        save_and_read(name, text.encode())


@pytest.mark.parametrize("lanes", [10_001, pytest.param(1_000_001, marks=pytest.mark.slow)])
def test_a_profile_of_empty_lanes_is_refused(lanes):
    data = {"format_version": 1, "account": {"lanes": [{"name": ""}] * lanes}}
    with pytest.raises(InputError, match="beyond the limit"):
        save_and_read("timing.log", json.dumps(data).encode())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("recipe: null", "recipe: unknown"),
        ("published: .*", "published: .nan"),
        ("scale: null", "scale: [1, 1]"),
        ("overrides:", r'"\\ud800":'),
    ],
)
def test_a_damaged_plan_is_refused(old, new):
    plan = Path(shutil.copytree(SAMPLES / "v1/suite", "suite"), "suite-plan.yaml")
    plan.write_text(re.sub(old, new, plan.read_text()))
    with pytest.raises(InputError, match="damaged"):
        report("suite")


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("image_lstm", "lstm_hidden_size: .*", "lstm_hidden_size: 4096", "far more"),
        ("image_lstm", "features_dim: .*", "features_dim: 65536", "far more"),
        ("image_lstm", r"net_arch:\n(- .*\n)*", "net_arch: [1, 65536, 65536]\n", "far more"),
        ("image_lstm", r'"shape":\[\d+,\d+', '"shape":[9000,9000', "far more"),
        ("image_lstm", r'"shape":\[\d+,\d+', '"shape":[99999,99999', "do not fit"),
        ("nested", r'"high":\[\d+\]', '"high":[99999999999]', "takes more than"),
        ("nested", r'"high":\[\d+\]', '"high":[-1]', "do not fit"),
        ("nested", r'("tuple","items":\[\[)0', r'\1"a"', "has the keys"),
    ],
)
def test_a_policy_that_claims_what_it_does_not_hold_is_refused(name, old, new, message):
    tensors, texts = read_tensors(SAMPLES / f"v1/{name}.safetensors")
    path = Path("policy")
    write_tensors(path, tensors, {key: re.sub(old, new, text) for key, text in texts.items()})
    with pytest.raises(InputError, match=message):
        PPO.load(path)


def test_a_negative_variance_is_refused():
    tensors, texts = read_tensors(SAMPLES / "v1/nested.safetensors")
    path = Path("policy")
    write_tensors(path, tensors | {"obs.variance": -tensors["obs.variance"]}, texts)
    with pytest.raises(InputError, match="negative"):
        PPO.load(path)


# Reading these kinds of file imports PyTorch or ONNX, or takes long while memory is traced.
SLOW_KINDS = ("settings", "suite", "config", "metrics", "policy", "images", "checkpoint")
SLOW_KINDS += ("plan", "scores", "status")


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param(kind, marks=pytest.mark.slow) if kind in SLOW_KINDS else kind
        for kind in READERS
    ],
)
def test_a_damaged_file_is_read_or_refused_in_bounded_memory(kind):
    fuzz(kind, 0)  # This reads the intact file, so that the memory of imports is not counted.
    tracemalloc.start()
    try:
        counts = fuzz(kind, 12, warm_up=False)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
    # These three are still read: a suite's report lists the damaged run, and a log's report
    # counts the broken lines.
    assert counts["read" if kind in ("scores", "status", "log") else "refused"] > 0

"""Each kind of file that people bring reads the same however it was saved, and survives damage."""

import re
import tracemalloc
from pathlib import Path

import pytest

from benchmarks.fuzzing import READERS, SAMPLES, fuzz
from paceline.bench.suite import read_suite
from paceline.report import report
from paceline.settings.config import read_config

READ = {
    "settings.yaml": read_config,
    "ml-agents.yaml": read_config,
    "suite.yaml": read_suite,
    "timing.log": lambda path: report(path).to_dict(),
    "timers.json": lambda path: report(path).to_dict(),
}
YAML = [name for name in READ if name.endswith(".yaml")]
WAYS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "notepad's unicode": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-be"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "blank lines": lambda text: ("\n \n" + text.replace("\n", "  \n\n")).encode(),
    "blank lines with tabs": lambda text: ("\t\n" + text.replace("\n", "\t\n\t\n")).encode(),
    "no last break": lambda text: text.rstrip().encode(),
    "exponents": lambda text: text.replace("0.0001", "1E-4").replace("200000", "2e5").encode(),
    "decimal points": lambda text: text.replace("200000", "200000.0").encode(),
}


def saved(name, data):
    (path := Path("mes données (1)", name)).parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    return READ[name](path)


def text_of(name):
    return (SAMPLES / "written" / name).read_text("utf-8")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", READ)
def test_any_way_of_saving(name, way):
    assert saved(name, WAYS[way](text_of(name))) == READ[name](SAMPLES / "written" / name)


@pytest.mark.parametrize(
    "words",
    [
        {"true": "Yes", "false": "OFF", "200000": "200k", "0.0001": ".0001"},
        {"true": "1", "false": "'false'", "200000": "200_000", "0.0001": '"1.0e-04"'},
    ],
)
@pytest.mark.parametrize("name", YAML)
def test_other_spellings(name, words):
    text = re.sub("|".join(map(re.escape, words)), lambda found: words[found[0]], text_of(name))
    assert saved(name, text.encode()) == READ[name](SAMPLES / "written" / name)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text + text, "twice, on lines"),
        (lambda text: text.replace("200000", "200,000"), "without commas"),
    ],
)
@pytest.mark.parametrize("name", YAML)
def test_what_is_ambiguous_is_refused(name, change, message):
    with pytest.raises(ValueError, match=message):
        saved(name, change(text_of(name)).encode())


@pytest.mark.parametrize("kind", READERS)
def test_a_damaged_file_is_read_or_refused_in_bounded_memory(kind):
    fuzz(kind, 0)  # Its imports are not to be counted.
    tracemalloc.start()
    try:
        found = fuzz(kind, 30)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
    assert found["read"] + found["refused"] == 30 > found["read"]

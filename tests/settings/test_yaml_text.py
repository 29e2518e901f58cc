"""The cached way to read the YAML that runs write, against the plain one."""

import random

from fuzzing import SAMPLES, damage

from paceline.base.errors import InputError
from paceline.settings.yaml_text import load_dumped_yaml, load_yaml

TEXT = (SAMPLES / "v1/run/config.yaml").read_text()


def outcome(load, text):
    try:
        return repr(load(text, "config.yaml"))
    except InputError as error:
        return str(error)


def test_a_damaged_file_gives_the_same_value_or_the_same_error():
    rng = random.Random(0)
    texts = [damage(TEXT.encode(), rng).decode(errors="replace") for _ in range(300)]
    for text in [TEXT, f"{TEXT}seed: 2\n", f"{TEXT}a: 'b\nc: d'\n", "", *texts]:
        assert outcome(load_dumped_yaml, text) == outcome(load_yaml, text)


def test_changing_what_was_read_does_not_change_the_next_reading():
    load_dumped_yaml(TEXT, "config.yaml")["versions"].clear()
    assert load_dumped_yaml(TEXT, "config.yaml") == load_yaml(TEXT, "config.yaml")

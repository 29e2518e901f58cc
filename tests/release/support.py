"""What the tests of the release share with `record.py`, which wrote their data."""

import gzip
import inspect
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from release import simulators

import paceline

INTERFACE = Path(__file__).with_name("interface")
SAMPLES = Path(__file__).parents[1] / "samples/v1/release"
TINY = {"n_steps": 16, "batch_size": 16, "n_epochs": 2, "net_arch": [4], "seed": 1}
TINY_FLAGS = "--n-steps 16 --batch-size 16 --n-epochs 2 --net-arch 4 --seed 1".split()  # noqa: SIM905

# These keys hold sentences for people, which a later release may word differently.
WORDING = {"notes", "measured", "where", "fix", "code", "race", "cause", "of"}


def read_interface(name):
    return yaml.safe_load((INTERFACE / f"{name}.yaml").read_text("utf-8"))


def read_json(path):
    return json.loads(Path(path).read_text("utf-8"))


def read_rows(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def copy_sample(name):
    """Copy a stored folder into the current one, where a test may change it."""
    return Path(shutil.copytree(SAMPLES / name, Path(name).name))


def contents(folder):
    """The bytes of every file under a folder, without the hidden locks."""
    return {path: path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}


def public(name):
    """The object with a dotted name such as `PPO.load`, looked up from `paceline`."""
    found = paceline
    for part in name.split("."):
        found = getattr(found, part)
    return found


def parameters(name):
    """The parameters of a public function, or of a public class's constructor."""
    function = public(name)
    if inspect.isclass(function):
        function = function.__init__
    found = inspect.signature(function).parameters.values()
    return [each.replace(annotation=each.empty) for each in found if each.name != "self"]


def flags_in(help_text):
    """The flags that a page of help lists at the starts of its lines."""
    entries = re.findall(r"^ {1,8}(-[\w-]+(?:, -[\w-]+)*)", help_text, re.MULTILINE)
    return [flag for entry in entries for flag in entry.split(", ")]


def assert_holds(actual, expected, path="result", tolerance=1e-9):
    """Assert that `actual` has all the data of `expected`. Its dicts may have more keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{path} has lost the key {key!r}"
            if key not in WORDING:
                assert_holds(actual[key], value, f"{path}.{key}", tolerance)
    elif isinstance(expected, list):
        assert len(actual) == len(expected), f"{path} has another length"
        for index, value in enumerate(expected):
            assert_holds(actual[index], value, f"{path}[{index}]", tolerance)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=tolerance, abs=tolerance / 10), path
    else:
        assert actual == expected, path


JSON_TYPES = {
    "integer": [int],
    "number": [int, float],
    "text": [str],
    "boolean": [bool],
    "null": [type(None)],
}


def assert_shape(actual, shape, path="result"):
    """Assert that JSON data has the keys and types of a shape from `interface/json.yaml`."""
    if isinstance(shape, dict):
        assert isinstance(actual, dict), f"{path} is not an object"
        for key, inner in shape.items():
            if key == "*":
                for name, value in actual.items():
                    assert_shape(value, inner, f"{path}.{name}")
            else:
                assert key in actual, f"{path} has lost the key {key!r}"
                assert_shape(actual[key], inner, f"{path}.{key}")
    elif isinstance(shape, list):
        assert isinstance(actual, list), f"{path} is not a list"
        for index, value in enumerate(actual):
            assert_shape(value, shape[0], f"{path}[{index}]")
    else:
        allowed = [kind for name in shape.split(" or ") for kind in JSON_TYPES[name]]
        assert type(actual) in allowed, f"{path} is {actual!r}, and should be {shape}"


def images(size):
    """Three colour images that differ from each other, and from pixel to pixel."""
    pixels = np.arange(size * size * 3).reshape(size, size, 3)
    return [(pixels * factor % 251).astype(np.uint8) for factor in (1, 2, 7)]


# The fixed observations on which each stored policy was asked for its actions and values.
OBSERVATIONS = {
    "mlp": [[1.0, 0.0, 0.5], [-0.6, 0.8, -3.0], [0.0, -1.0, 7.5]],
    "masked": [0, 1, 2],
    "dict": [
        {"angles": [0.5, -0.25], "gears": [0, 2], "switches": [1, 0]},
        {"angles": [-1.0, 0.75], "gears": [1, 0], "switches": [1, 1]},
        {"angles": [0.0, 0.0], "gears": [1, 1], "switches": [0, 0]},
    ],
    "image": images(20),
    "lstm": [[1.0], [0.0], [-1.0]],
    "own-encoder": [[0.0, 0.1, 0.0, -0.1], [1.0, -1.0, 0.1, 2.0], [-2.0, 0.5, -0.2, 0.0]],
    "simple": images(20),
    "nature": images(36),
    "impala": images(20),
}
MASKS = [[1, 1, 0, 0], [0, 1, 0, 1], [1, 0, 1, 0]]
BUILT_IN_ENCODERS = ("simple", "nature", "impala")
DISCRETE = ("masked", "dict", "own-encoder", *BUILT_IN_ENCODERS)


def policy_path(name):
    """The folder of a stored run, or a policy file that is unpacked into the current folder."""
    if name not in BUILT_IN_ENCODERS:
        return SAMPLES / "runs" / name
    packed = (SAMPLES / "encoders" / f"{name}.safetensors.gz").read_bytes()
    path = Path(f"{name}.safetensors")
    path.write_bytes(gzip.decompress(packed))
    return path


def load(name, path):
    if name == "own-encoder":
        return paceline.PPO.load(path, encoder=simulators.encoder)
    return paceline.PPO.load(path)


def answers(name, agent):
    """What an agent says of the fixed observations, taken as the steps of one episode."""
    rows = []
    state = None
    for index, observation in enumerate(OBSERVATIONS[name]):
        mask = MASKS[index] if name == "masked" else None
        row = {"value": float(agent.value(observation, state))}
        if name in DISCRETE:
            row["probabilities"] = agent.action_probs(observation, action_masks=mask).tolist()
        action, state = agent.predict(observation, state, action_masks=mask)
        row["action"] = np.asarray(action).tolist()
        if state is not None:
            row["state"] = state.tolist()
        rows.append(row)
    return rows

"""Damage each kind of file at random. A reader must give a result or a `PacelineError`."""

import importlib.util
import json
import random
import re
import shutil
import struct
import tempfile
import warnings
from pathlib import Path
from time import perf_counter

import numpy as np

from paceline import PPO
from paceline.algorithms.ppo.settings import SCHEMA
from paceline.base.errors import PacelineError
from paceline.bench import bench
from paceline.envs.spaces.layout import assemble, leaves
from paceline.report import compare, report
from paceline.runs.frames.reader import Recording
from paceline.settings.fields import to_plain
from paceline.settings.request import Request
from paceline.training.team_state import TeamState, state_for
from paceline.viewer import frames
from paceline.viewer.catalogue import Catalogue
from paceline.viewer.run_data import CurveRequest

SAMPLES = Path(__file__).parent / "samples"
_VALUE = re.compile(rb'-?\d[\d.e_+-]*|"[^"\n]*"|[A-Za-z_][\w./-]*|\[[^][]*\]|\{[^{}]*\}')
_ODD = [
    *b'0 -1 1 2 0.5 -0.0 1e308 -1e308 1e-320 1e999 .inf .nan NaN null true ~ "" [] {} [[]]'.split(),
    *b'[0] [1,2] {"a":1} "x" 4294967296 9223372036854775807 99999999999999999999 1_ 1e'.split(),
    *b'&a *a <<: !!set !!binary !tuple ? : - # | > % @ ` \' " \\ "\\ud800" "\\u0000" ---'.split(),
    *(b"9" * 5000, b"[" * 5000, b'{"a":' * 5000, b"a" * 70_000, b" " * 70_000, b"\n", b"\t"),
    *(b"\0", b"\xff", b"\xc3\xa9", b"\x1b[2J", b"took: 1s", b"&a [*a]", b"\xe2\x80\xa8", b""),
]


def damage(data, rng):
    """Make up to four random edits: replace a value or a byte, or delete or insert some bytes."""
    for _ in range(rng.choice((1, 1, 1, 2, 4))):
        values, kind = list(_VALUE.finditer(data)), rng.random()
        start = end = rng.randrange(len(data) + 1)
        if values and kind < 0.7:
            start, end = rng.choice(values).span()
            new = rng.choice(_ODD) if kind < 0.5 else rng.choice(values)[0]
        elif kind < 0.8:
            new, end = rng.randbytes(1), start + 1
        elif kind < 0.9:
            new, end = b"", start + int(rng.expovariate(0.02))
        else:
            new = rng.choice([*_ODD, *data.splitlines(keepends=True)])
        data = data[:start] + new + data[end:]
    return data


def _damage_tensors(data, rng):
    """Damage a safetensors file, mostly in its metadata, which safetensors does not check."""
    if rng.random() < 0.1:
        return damage(data, rng)
    end = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(data[8:end])
    texts, name = header["__metadata__"], rng.choice(["config", "state", "state"])
    name = name if name in texts else "team"
    texts[name] = damage(texts[name].encode(), rng).decode(errors="replace")
    head = json.dumps(header).encode()
    return struct.pack("<Q", len(head)) + head + data[end:]


def _zoo_entry(path):
    return to_plain(Request.of(SCHEMA, "CartPole-v1", None, path, {}).settings())


def _settings(path):
    return to_plain(Request.of(SCHEMA, None, None, path, {}).settings())


def _record(path):
    result = report(path)
    return str(result), json.dumps(result.to_dict(), allow_nan=False), result._repr_html_()


def _account(path):
    report(path).trace("trace.json")
    return _record(path), str(compare(path, path))


def _policy(path):
    agent = PPO.load(path)
    state = agent._session.state
    if importlib.util.find_spec("onnx"):
        agent.export("model.onnx")
    for name in state.names_with_networks() if isinstance(state, TeamState) else [None]:
        _predict(agent, name, state_for(state, name).policy)
    return agent.settings, agent.steps


def _predict(agent, name, policy):
    node = policy.plan.spaces.observation
    parts = (
        np.reshape(leaf.starts, leaf.shape) if leaf.kind == "choice" else np.zeros(leaf.shape, "u1")
        for _, leaf in leaves(node)
    )
    if policy.spec.extractor is None or importlib.util.find_spec("torch"):
        agent.predict(assemble(node, parts), agent=name)


def _watched(path):
    for entry in Catalogue(path).entries():
        entry.refresh()
        entry.check_files(keep_curves=False)
        if "run" in entry.kinds:
            entry.curves(CurveRequest())
            entry.details()


def _recording(path):
    recording = Recording(path / "frames")
    for number in recording.refresh()[:5]:
        frames.frame_at(recording, frames.FrameRequest(number, None, None, False))
        frames.static_at(recording, number), frames.history_before(recording, number)


# Each kind of file has a sample, the file to damage if the sample is a folder, and a reader.
READERS = {
    "settings": ("written/settings.yaml", "", _settings),
    "rl-zoo": ("written/ppo.yml", "", _zoo_entry),
    "ml-agents": ("written/ml-agents.yaml", "", _settings),
    "suite": ("written/suite.yaml", "", lambda path: str(bench(path, dry_run=True))),
    "log": ("written/timing.log", "", _account),
    "timers": ("written/timers.json", "", _account),
    "profile": ("v1/profile", "profile.json", _account),
    "config": ("v1/run", "config.yaml", lambda path: (_record(path), _watched(path))),
    "metrics": ("v1/run", "metrics.jsonl", lambda path: (_record(path), _watched(path))),
    "policy": ("v1/nested.safetensors", "", _policy),
    "images": ("v1/image_lstm.safetensors", "", _policy),
    "checkpoint": ("v1/run/checkpoint.safetensors", "", _policy),
    "team": ("v2/team/checkpoint.safetensors", "", _policy),
    "plan": ("v1/suite", "suite-plan.yaml", _record),
    "scores": ("v1/suite", "Pendulum-v1/seed-1/metrics.jsonl", _record),
    "status": ("v1/suite", "Pendulum-v1/seed-1/status.json", _record),
    "head": ("v1/recording", "frames/recording.json", _recording),
    "frames": ("v1/recording", "frames/000000000000-1.bin", _recording),
}


def fuzz(kind, cases, seed=0, warm_up=True):
    """Count the damaged files that are read and refused. Any other error leaves its file behind."""
    sample, inner, read = READERS[kind]
    copy = shutil.copytree if inner else shutil.copy
    path = Path(copy(SAMPLES / sample, Path(tempfile.mkdtemp(dir="."), Path(sample).name)))
    file = path / inner
    intact = file.read_bytes()
    spoil = _damage_tensors if file.suffix == ".safetensors" else damage
    rng = random.Random(seed)
    refused = 0
    slowest_s = 0.0
    if warm_up:
        read(path)
    for _ in range(cases):
        file.write_bytes(spoil(intact, rng))
        start = perf_counter()
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                read(path)
        except PacelineError:
            refused += 1
        slowest_s = max(slowest_s, perf_counter() - start)
    return {"read": cases - refused, "refused": refused, "slowest_s": slowest_s}

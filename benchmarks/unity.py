"""Unity: speed and returns against mlagents-learn on the stand-in player, and its ceiling.

MLAGENTS_PYTHON names a Python that has mlagents 1.1.0, and MLAGENTS_FILES a folder with Unity's
`config/`, `demos/` and `models/`.
"""

import os
import re
import resource
import statistics
import struct
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter

from benchmarks.harness import Program, race
from tests.unity_player import build, command

_STEPS = 500_000
_SUMMARY = re.compile(r"Step: (\d+)\. Time Elapsed: [\d.]+ s\. Mean Reward: (-?[\d.]+)\.")


def given_path(variable):
    if variable not in os.environ:
        sys.exit(f"Set {variable}: docs/performance.md says how.")
    return Path(os.environ[variable]).absolute()


def in_mlagents(*arguments, folder="."):
    """Run `mlagents_side.py`, and return all that it printed."""
    script = Path(__file__).with_name("mlagents_side.py")
    line = [given_path("MLAGENTS_PYTHON"), script, *map(str, arguments)]
    variables = {**os.environ, "PYTHONPATH": ""}
    done = subprocess.run(line, cwd=folder, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"ML-Agents failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
    return done.stdout + done.stderr


def learn_in_mlagents(config, player, *flags, folder="."):
    """Return each summary's mean return."""
    printed = in_mlagents("learn", config, f"--env={player}", "--force", *flags, folder=folder)
    return [float(mean) for _, mean in _SUMMARY.findall(printed)]


def _outcome(wall_s, mean_return):
    """The memory is that of the largest process that the commands started."""
    peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000
    return {"rate": _STEPS / wall_s, "return": mean_return, "peak_mb": peak_mb}


def mlagents(config, seed):
    start = perf_counter()
    returns = learn_in_mlagents(config, build(".", "balance"), f"--seed={seed}", "--no-graphics")
    # An episode lasts 1,000 of an agent's steps, so eight summaries hold about 100.
    return _outcome(perf_counter() - start, statistics.fmean(returns[-8:]))


def paceline(config, seed):
    from paceline.runs.metrics import read_rows
    from paceline.runs.profile import read_profile

    player = build(".", "balance")
    start = perf_counter()
    for arguments in (
        ["train", f"unity:{player}", "--config", config, f"--seed={seed}", "--out=run"],
        ["export", "run", "3DBall.onnx", "--unity"],
    ):
        subprocess.run([sys.executable, "-m", "paceline", *arguments], check=True)
    wall_s = perf_counter() - start
    *_, last = read_rows(Path("run/metrics.jsonl"))
    phases = read_profile(Path("run/profile.json")).phases
    shares = {name: phases[name].total_s / wall_s for name in ("env_step", "policy", "update")}
    return _outcome(wall_s, last["mean_return"]) | {"shares": shares}


def ceiling(seed, n_messages=20_000):
    """A bare gRPC server gives the same reply to every message. No ball falls between two."""
    import grpc

    from tests.unity_player.protocol import Message

    def reply(**contents):
        return Message(header={"status": 200}, input=contents).SerializeToString()

    no_gravity = struct.pack("<i7sif", 7, b"gravity", 0, 0)
    channel = uuid.UUID("534c891e-810f-11ea-a9d0-822485860400").bytes_le
    side_channel = channel + struct.pack("<i", len(no_gravity)) + no_gravity
    actions = {"3DBall?team=0": {"value": [{"continuous": [0, 0]}] * 12}}
    replies = [
        reply(hello={"seed": seed}),
        reply(step={"command": 1, "side_channel": side_channel}),
        *[reply(step={"actions": actions})] * n_messages,
        Message(header={"status": 400}).SerializeToString(),
    ]
    times = []
    done = threading.Event()

    def exchange(_request, _context):
        times.append(perf_counter())
        if len(times) == len(replies):
            done.set()
        return replies[len(times) - 1]

    methods = {"Exchange": grpc.unary_unary_rpc_method_handler(exchange)}
    service = "communicator_objects.UnityToExternalProto"
    handlers = [grpc.method_handlers_generic_handler(service, methods)]
    server = grpc.server(ThreadPoolExecutor(1), handlers)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    subprocess.run(command("balance", "--mlagents-port", port), check=True)
    server.stop(0)
    assert done.is_set()
    return {"rate": 12 * n_messages / (times[-1] - times[2])}


def run(only, rounds):
    config = {"config": str(given_path("MLAGENTS_FILES") / "config/ppo/3DBall.yaml")}
    contenders = {
        "paceline": [Program(paceline, config)],
        "mlagents-learn": [Program(mlagents, config)],
        "the stand-in's ceiling": [Program(ceiling, {})],
    }
    title = "3DBall.yaml on the stand-in, from the command to a model"
    if only in title:
        yield race(title, contenders, rounds, peer="mlagents-learn", floor=4, goal=10)

"""Suites and workers on a real Ray. It runs in other processes, and reaches only loopback."""

import contextlib
import ctypes
import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from toys import QUICK, bits, quick, rows_in, train, wait_until

from paceline import PPO
from paceline.bench import transfer

SETTINGS = {key: value for key, value in QUICK.items() if key != "seed"}
FLAGS = ["--n-steps", 32, "--batch-size", 32, "--n-epochs", 2, "--net-arch", 8, "--seed", 1]
LOOPBACK_UP = """
import fcntl, socket, struct
with socket.socket() as any_socket:
    fcntl.ioctl(any_socket, 0x8914, struct.pack("16sH22x", b"lo", 0x41))  # SIOCSIFFLAGS, IFF_UP.
"""
NEW_NETWORK = 0x40000000
CLUSTER = """
import sys, pathlib
from paceline.ppo.ray.cluster import on_loopback
with on_loopback(pathlib.Path(sys.argv[1])):
    from ray.cluster_utils import Cluster
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    small = {"num_cpus": 2, "object_store_memory": 10**8}
    head = {"include_dashboard": False, "_system_config": quick, **small}
    cluster = Cluster(True, head_node_args=head, enable_token_auth=False)
    node = None
    for command in sys.stdin:
        if command == "add\\n":
            node = node or cluster.add_node(**small)
        else:
            node = cluster.remove_node(node, allow_graceful=False)
        print("at", cluster.address, flush=True)
    cluster.shutdown()
"""
# It waits at its 40th step for as long as it is told to, and notes where its code came from.
SIMULATOR = """
import os, time, toys
class Sim(toys.Counter):
    def step(self, action):
        while self.total_steps == 40 and not os.path.exists({here!r} + "/go"):
            open({here!r} + f"/{{os.getpid()}}.waits", "w").write(__file__)
            time.sleep(0.1)
        return super().step(action)
"""
# As if the nodes shared no disk: the driver's file is gone once it has been read.
DRIVER = """
import os, sys
from paceline.cli.app import main
from paceline.ppo.ray.shipment import Shipment
shipment = []
def pack(pack=Shipment.pack):
    if not shipment:
        shipment.append(pack())
        os.remove("sim.py")
    return shipment[0]
Shipment.pack = pack
sys.exit(main())
"""


@pytest.fixture(scope="module", autouse=True)
def no_network():
    """Where it is allowed, what starts meanwhile has a network with nothing but loopback."""
    probe = ["unshare", "-n", sys.executable, "-c", LOOPBACK_UP]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        yield
        return
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open() as before:
        assert libc.unshare(NEW_NETWORK) == 0
        exec(LOOPBACK_UP)
        yield
        assert libc.setns(before.fileno(), NEW_NETWORK) == 0


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    """`nodes("add")` and `nodes("kill")` act on the second node, and return the head's address."""
    home = tmp_path_factory.mktemp("ray")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLUSTER, home], cwd=home, **pipes) as cluster:

        def tell(command):
            print(command, file=cluster.stdin, flush=True)
            return next(line for line in cluster.stdout if line.startswith("at ")).split()[1]

        yield tell
        cluster.communicate(timeout=60)


@pytest.fixture
def drive(spawn):
    def start(*arguments):
        Path("sim.py").write_text(SIMULATOR.format(here=str(Path.cwd())))
        variables = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
        variables |= {"RAY_AUTH_MODE": "disabled", "HOME": str(Path.cwd())}
        return spawn("-c", DRIVER, *arguments, variables=variables)

    return start


def kill_a_node_under(count, nodes, driver):
    """Once that many simulators are waiting, on both nodes."""
    wait_until(lambda: len(list(Path().glob("*.waits"))) >= count or driver.poll() is not None, 150)
    assert driver.poll() is None, driver.stderr.read()
    simulators = [psutil.Process(int(each.stem)) for each in Path().glob("*.waits")]
    nodes("kill")

    def has_ended(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    wait_until(lambda: any(map(has_ended, simulators)), 60)
    Path("go").touch()
    output, errors = driver.communicate(timeout=150)
    assert driver.returncode == 0, errors
    assert not any(each.read_text().startswith(str(Path.cwd())) for each in Path().glob("*.waits"))
    return output, errors


def test_a_suite_outlives_a_node_and_gives_the_weights_of_a_local_run(nodes, drive):
    suite = {"envs": ["sim.py:Sim"], "steps": 128, "seeds": 2, "settings": SETTINGS}
    Path("mine.yaml").write_text(json.dumps(suite))
    driver = drive("bench", "mine.yaml", "--ray", nodes("add"), "--threads", 2, "--json")
    output, errors = kill_a_node_under(2, nodes, driver)
    assert errors.count("with its node") == 1
    assert json.loads(output)["is_complete"]
    assert len(list(Path().glob("*.waits"))) == 2
    for seed in (1, 2):
        train(here := quick("toys:Counter", seed=seed), 128)
        folder = f"runs/mine/sim.py-Sim/seed-{seed}"
        assert bits(PPO.load(folder)) == bits(here)
        assert [row["steps"] for row in rows_in(folder)] == [32, 64, 96, 128]


def test_training_goes_on_when_a_node_dies_under_its_workers(nodes, drive):
    options = ["--workers", 2, "--n-envs", 2, "--steps", 256, "--out", "run"]
    driver = drive("train", "sim.py:Sim", "--ray", nodes("add"), *FLAGS, *options)
    _, errors = kill_a_node_under(2, nodes, driver)
    assert "Making the environments again, to go on from step 64." in errors
    assert [row["steps"] for row in rows_in("run")] == [64, 128, 192, 256]


def test_an_interrupted_suite_leaves_nothing_on_its_nodes(nodes, drive):
    Path("mine.yaml").write_text(json.dumps({"envs": ["sim.py:Sim"], "steps": 10**9, "seeds": 1}))
    driver = drive("bench", "mine.yaml", "--ray", nodes("add"))
    wait_until(lambda: list(Path().glob("*.waits")) and list(Path().glob("runs/**/log.txt")))
    copy = Path(next(Path().glob("*.waits")).read_text())
    assert copy.exists()
    driver.terminate()
    assert driver.wait(60) == 130
    wait_until(lambda: not copy.exists(), 20)
    assert '"stopped"' in Path("runs/mine/sim.py-Sim/seed-1/status.json").read_text()


def test_a_job_that_no_node_can_hold_is_refused(nodes, drive):
    driver = drive("bench", "classic", "--ray", nodes("add"), "--threads", 3)
    assert "can hold CartPole-v1, seed 3, which needs 3 CPUs" in driver.communicate(timeout=90)[1]
    assert (driver.returncode, Path("runs").exists()) == (2, False)


def test_workers_on_a_local_ray_give_the_weights_of_a_local_run(spawn):
    options = ["--workers", 2, "--n-envs", 4, "--steps", 256, "--out", "run", "--ray", "local"]
    driver = spawn("-m", "paceline", "train", "Pendulum-v1", *FLAGS, *options)
    train(here := quick("Pendulum-v1", n_envs=4), 256)
    _, errors = driver.communicate(timeout=150)
    assert driver.returncode == 0, errors
    assert bits(PPO.load("run")) == bits(here)


@pytest.mark.parametrize(
    "command", [["bench", "classic"], ["train", "CartPole-v1", "--workers", 1]]
)
def test_an_address_with_nothing_behind_it_is_refused(spawn, command):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        driver = spawn("-m", "paceline", *command, "--ray", address)
        errors = driver.communicate(timeout=90)[1]
    assert errors.startswith(f"Error: Cannot reach Ray at {address}: Connection refused.")
    assert (driver.returncode, list(Path().iterdir())) == (2, [])


def test_a_folders_copy_follows_appends_rewinds_and_replacements():
    (theirs := Path("theirs")).mkdir()
    sender = transfer.Sender(theirs)

    def sent(**files):
        for name, data in files.items():
            (theirs / name.replace("_", ".")).write_bytes(data)
        transfer.receive(Path("ours"), pieces := sender.changes())
        for path in theirs.iterdir():
            assert Path("ours", path.name).read_bytes() == path.read_bytes()
        return [tuple(each) for each in pieces]

    assert sent(checkpoint_safetensors=b"1", metrics_jsonl=b"ab")[-1][0] == "checkpoint.safetensors"
    assert sent() == []
    assert sent(metrics_jsonl=b"abc") == [("metrics.jsonl", 2, b"c")]
    assert sent(metrics_jsonl=b"aXYZ") == [("metrics.jsonl", 0, b"aXYZ")]
    assert sent(checkpoint_safetensors=b"12") == [("checkpoint.safetensors", 0, b"12")]

"""Suites and workers on a real Ray, which runs in other processes and reaches only loopback.

The tests share one head node. Only a test that kills a node starts a second one.
"""

import ctypes
import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from off_policy import SMALL
from suite_helpers import has_ended, write_suite
from toys import bits, quick, rows_in, train, wait_until

from paceline import PPO, SAC

pytestmark = [pytest.mark.ray, pytest.mark.slow, pytest.mark.extras]

QUICK_FLAGS = ["--n-steps", 32, "--batch-size", 32, "--n-epochs", 2, "--net-arch", 8, "--seed", 1]
LOOPBACK_UP = """
import fcntl, socket, struct
with socket.socket() as any_socket:
    fcntl.ioctl(any_socket, 0x8914, struct.pack("16sH22x", b"lo", 0x41))  # SIOCSIFFLAGS, IFF_UP.
"""
CLONE_NEWNET = 0x40000000
# This program runs the cluster. It answers each command on its input with the head's address.
CLUSTER = """
import sys, pathlib
from paceline.collection.ray.cluster import on_loopback
with on_loopback(pathlib.Path(sys.argv[1])):
    from ray.cluster_utils import Cluster
    config = {
        "health_check_initial_delay_ms": 0,  # Notice a dead node soon.
        "health_check_period_ms": 500,
        "enable_worker_prestart": False,  # Start no Python that no task needs.
        "prestart_worker_first_driver": False,
    }
    node_args = {"num_cpus": 2, "object_store_memory": 10**8, "include_log_monitor": False}
    head_args = {"include_dashboard": False, "no_monitor": True, "_system_config": config}
    cluster = Cluster(True, head_node_args=node_args | head_args, enable_token_auth=False)
    second_node = None
    for command in map(str.strip, sys.stdin):
        if command == "add" and second_node is None:
            second_node = cluster.add_node(**node_args)
        elif command == "kill":
            cluster.remove_node(second_node, allow_graceful=False)
            second_node = None
        print("at", cluster.address, flush=True)
    cluster.shutdown()
"""
# After 40 steps this environment waits for a file named `go`. First it writes the path of its own
# source to PID.waiting.
SIMULATOR = """
import os, pathlib, time, toys
FOLDER = pathlib.Path({folder!r})
class Sim(toys.Counter):
    def step(self, action):
        if self.total_steps == 40 and not (FOLDER / "go").exists():
            unfinished = FOLDER / f"{{os.getpid()}}.unfinished"
            unfinished.write_text(__file__)
            unfinished.with_suffix(".gpus").write_text(repr(os.environ.get("CUDA_VISIBLE_DEVICES")))
            unfinished.rename(unfinished.with_suffix(".waiting"))
            while not (FOLDER / "go").exists():
                time.sleep(0.1)
        return super().step(action)
"""
# This is `paceline`, but it removes sim.py once it has read it, as if the nodes shared no disk.
DRIVER = """
import functools, os, sys
from paceline.cli.app import main
from paceline.collection.ray.shipment import CodeBundle
real_pack = CodeBundle.pack
@functools.cache
def pack_and_remove():
    shipment = real_pack()
    os.remove("sim.py")
    return shipment
CodeBundle.pack = pack_and_remove
from ray._private.runtime_env import uv_runtime_env_hook as uv
uv._get_uv_run_cmdline = lambda: ["uv", "run", "paceline"]  # As if `uv run` had started this.
uv.hook = lambda _: sys.exit("Ray took over the environment.")
sys.exit(main())
"""


@pytest.fixture(scope="module", autouse=True)
def no_network():
    """If the system allows it, start these tests' processes in a network with only loopback."""
    probe = ["unshare", "-n", sys.executable, "-c", LOOPBACK_UP]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        yield
        return
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open() as original_network:
        assert libc.unshare(CLONE_NEWNET) == 0
        exec(LOOPBACK_UP)
        yield
        assert libc.setns(original_network.fileno(), CLONE_NEWNET) == 0


class Cluster:
    """Controls the process that runs `CLUSTER`."""

    def __init__(self, process):
        self._process = process
        self.address = self._send("address")

    def add_second_node(self):
        self._send("add")

    def kill_second_node(self):
        self._send("kill")

    def _send(self, command):
        print(command, file=self._process.stdin, flush=True)
        answer = next(line for line in self._process.stdout if line.startswith("at "))
        return answer.split()[1]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    home = tmp_path_factory.mktemp("ray")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLUSTER, home], cwd=home, **pipes) as process:
        yield Cluster(process)
        process.communicate(timeout=60)


@pytest.fixture
def start_driver(spawn, cluster):
    """Start a `paceline` command on the cluster, with `sim.py` in its folder."""

    def start(*arguments):
        Path("sim.py").write_text(SIMULATOR.format(folder=str(Path.cwd())))
        variables = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
        variables |= {"RAY_AUTH_MODE": "disabled", "HOME": str(Path.cwd())}
        return spawn("-c", DRIVER, *arguments, "--ray", cluster.address, variables=variables)

    return start


def waiting_simulators():
    """Return the source file of each simulator that has had to wait, by its process id."""
    return {int(path.stem): Path(path.read_text()) for path in Path().glob("*.waiting")}


def kill_a_node_and_finish(cluster, driver):
    """Kill the second node once a simulator waits on each node. Returns the driver's output."""
    wait_until(lambda: len(waiting_simulators()) >= 2 or driver.poll() is not None, 150)
    assert driver.poll() is None, driver.stderr.read()
    processes = [psutil.Process(pid) for pid in waiting_simulators()]
    cluster.kill_second_node()
    wait_until(lambda: any(map(has_ended, processes)), 60)
    Path("go").touch()
    output, errors = driver.communicate(timeout=150)
    assert driver.returncode == 0, errors
    # The nodes ran the copy of sim.py that was sent to them.
    assert not any(source.is_relative_to(Path.cwd()) for source in waiting_simulators().values())
    return output, errors


def test_a_suite_outlives_a_node_and_gives_the_weights_of_a_local_run(cluster, start_driver):
    cluster.add_second_node()
    suite = write_suite(["sim.py:Sim"], steps=128, seeds=2)
    driver = start_driver("bench", suite, "--threads", 2, "--json")  # So each run fills a node.
    output, errors = kill_a_node_and_finish(cluster, driver)
    assert errors.count("with its node") == 1
    assert json.loads(output)["is_complete"]
    assert len(waiting_simulators()) == 2
    assert {path.read_text() for path in Path().glob("*.gpus")} == {"''"}  # None was reserved.
    for seed in (1, 2):
        local_agent = quick("toys:Counter", seed=seed)
        train(local_agent, 128)
        folder = f"runs/mine/sim.py-Sim/seed-{seed}"
        assert bits(PPO.load(folder)) == bits(local_agent)
        assert [row["steps"] for row in rows_in(folder)] == [32, 64, 96, 128]


def test_training_goes_on_when_a_node_dies_under_its_workers(cluster, start_driver):
    cluster.add_second_node()
    options = ["--workers", 2, "--n-envs", 2, "--steps", 256, "--out", "run"]
    driver = start_driver("train", "sim.py:Sim", *QUICK_FLAGS, *options)
    _, errors = kill_a_node_and_finish(cluster, driver)
    assert "Making the environments again, to go on from step 64." in errors
    assert [row["steps"] for row in rows_in("run")] == [64, 128, 192, 256]


def test_an_interrupted_suite_leaves_nothing_on_its_nodes(start_driver):
    driver = start_driver("bench", write_suite(["sim.py:Sim"], steps=10**9))
    folder = Path("runs/mine/sim.py-Sim/seed-1")
    wait_until(lambda: waiting_simulators() and (folder / "log.txt").exists())
    (copy_on_node,) = waiting_simulators().values()
    assert copy_on_node.exists()
    driver.terminate()
    assert driver.wait(60) == 130
    wait_until(lambda: not copy_on_node.exists(), 20)
    assert '"stopped"' in (folder / "status.json").read_text()


def test_a_job_that_no_node_can_hold_is_refused(cluster, start_driver):
    cluster.add_second_node()  # Together the two nodes have 4 CPUs.
    driver = start_driver("bench", "classic", "--threads", 3)
    _, errors = driver.communicate(timeout=90)
    assert "can hold CartPole-v1, seed 3, which needs 3 CPUs" in errors
    assert driver.returncode == 2
    assert not Path("runs").exists()


def test_workers_on_a_local_ray_give_the_weights_of_a_local_run(spawn):
    options = ["--workers", 2, "--n-envs", 4, "--steps", 256, "--out", "run", "--ray", "local"]
    driver = spawn("-m", "paceline", "train", "Pendulum-v1", *QUICK_FLAGS, *options)
    local_agent = quick("Pendulum-v1", n_envs=4)
    train(local_agent, 256)
    _, errors = driver.communicate(timeout=150)
    assert driver.returncode == 0, errors
    assert bits(PPO.load("run")) == bits(local_agent)


def test_workers_on_a_local_ray_give_many_agents_the_bits_of_a_local_run(spawn):
    from games import Crowd, team_bits  # It imports PettingZoo, which the core tests lack.

    options = ["--workers", 2, "--n-envs", 2, "--steps", 400, "--out", "run", "--ray", "local"]
    driver = spawn("-m", "paceline", "train", "games:Crowd", *QUICK_FLAGS, *options)
    local_team = quick(Crowd, n_envs=2)
    train(local_team, 400)
    _, errors = driver.communicate(timeout=150)
    assert driver.returncode == 0, errors
    assert team_bits(PPO.load("run")) == team_bits(local_team)


def test_workers_on_a_local_ray_pause_for_updates_as_a_local_run_does(spawn):
    settings = SMALL | {"n_envs": 2, "learning_starts": 20, "train_freq": 4}
    agent = f"paceline.SAC('Pendulum-v1', ray='local', workers=2, **{settings})"
    driver = spawn("-c", f"import paceline; {agent}.learn(100, out='run')")
    local_agent = SAC("Pendulum-v1", **settings)
    assert train(local_agent, 100)[-1]["n_updates"] == 10
    _, errors = driver.communicate(timeout=150)
    assert driver.returncode == 0, errors
    assert bits(SAC.load("run")) == bits(local_agent)


@pytest.mark.parametrize(
    "command", [["bench", "classic"], ["train", "CartPole-v1", "--workers", 1]]
)
def test_an_address_with_nothing_behind_it_is_refused(cli, command):
    """The refusal comes before Ray is started, so the command can run in this process."""
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        code, _, errors = cli(*command, "--ray", address)
    assert errors.startswith(f"Error: Cannot reach Ray at {address}: Connection refused.")
    assert code == 2
    assert not list(Path().iterdir())

"""Short live runs, which show that each kind of evidence that the rules read is really measured.

`test_recorded.py` checks the rules themselves. `python -m benchmarks profiling --only faults`
checks the whole way from each fault to its finding.
"""

import gc
import importlib
import mmap
import time
from itertools import pairwise

import pytest
from planted import CORES, FAULTS, Toy, loop, names_the_fault

from paceline import PPO, profile


def profiled(fault, size, planted=True):
    with profile() as account:
        FAULTS[fault](planted, size)
    return account


def samples_in(lane, function):
    """A lane's sampled stacks that pass through a function of this name."""
    return [
        cost
        for cost in lane.costs
        if any(location.function.rpartition(".")[2] == function for location in cost.stack)
    ]


def causes(account):
    return {cost.cause for cost in account.lanes[0].costs if cost.phase == "policy"}


@pytest.fixture
def torch():
    """PyTorch, imported before a profile starts."""
    return importlib.import_module("torch")


@pytest.mark.slow
@pytest.mark.alone
def test_a_profile_ends_with_its_findings():
    account = profiled("slow-env", size=1)
    findings = {finding.id: finding for finding in account.findings}
    assert "slow-env" in findings, account
    assert names_the_fault(findings["slow-env"]), account
    assert "Finding slow-env" in str(account)


@pytest.mark.alone
@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_training_ends_with_its_findings(cli, workers):
    def make_env():
        return Toy(physics=lambda: time.sleep(0.005))

    with PPO(make_env, n_envs=2, n_steps=64, workers=workers) as agent:
        account = agent.learn(256, out="run").profile
    findings = {finding.id: finding for finding in account.findings}
    assert "waits on something outside" in findings["slow-env"].measured
    assert "PPO(env, n_envs=8, workers=8)" in cli("report", "run")[1]


def test_samples_in_a_reset_belong_to_that_phase():
    lane = profiled("slow-reset", size=0.15).lanes[0]
    assert "env_reset" in {cost.phase for cost in samples_in(lane, "load_map")}


def test_samples_in_a_wrapper_name_it_and_those_in_the_simulator_do_not():
    lane = profiled("wrapper-overhead", size=0.3).lanes[0]
    assert "Smoothing" in {cost.wrapper for cost in samples_in(lane, "observation")}
    assert {cost.wrapper for cost in samples_in(lane, "quick_physics")} <= {""}


def test_samples_in_a_line_that_writes_a_file_count_as_logging():
    lane = profiled("logging", size=0.15).lanes[0]
    assert "logging" in {cost.cause for cost in samples_in(lane, "log")}
    assert {cost.cause for cost in samples_in(lane, "think")} <= {""}


@pytest.mark.parametrize(("planted", "frames"), [(True, 100), (False, 0)])
def test_frames_and_the_human_render_mode_are_seen(planted, frames):
    account = profiled("render-in-loop", size=0.05, planted=planted)
    assert account.phases["render"].count == frames
    assert account.processes[0].is_rendering_for_human == planted


def test_garbage_collections_are_counted_and_timed():
    with profile() as account:
        loop(Toy(), steps=20, after_step=lambda step: gc.collect(0))
    process = account.processes[0]
    assert process.gc_count >= 20
    assert 0 < process.gc_s < process.wall_s


def test_the_timeline_follows_the_steps_and_the_phases():
    with profile() as account:
        loop(Toy(physics=lambda: time.sleep(0.01)), steps=60)
    assert len(account.timeline) >= 3
    assert account.timeline[-1].steps == 60
    for earlier, later in pairwise(account.timeline):
        assert earlier.steps < later.steps
    for moment in account.timeline:
        assert moment.phases_s["env_step"] >= 0.01 * (moment.steps - 1)


def test_the_workers_of_a_vector_environment_are_in_lock_step():
    main, *others = profiled("stragglers", size=0.2).lanes
    workers = [lane for lane in others if lane.process != "main"]
    assert main.count("wait") >= 50
    assert [(lane.is_lock_step, lane.count("env_step")) for lane in workers] == [(True, 50)] * 4
    for lane in workers:
        assert lane.phases["env_step"].max_s >= 0.011
    sleeps = [cost for lane in workers for cost in samples_in(lane, "uneven_step")]
    assert sum(cost.off_cpu_s for cost in sleeps) > sum(cost.seconds for cost in sleeps) / 2


@pytest.mark.parametrize("is_preallocated", [False, True])
def test_new_memory_is_told_apart_from_a_preallocated_buffer(is_preallocated):
    # The memory comes from mmap, because the allocator could reuse what other tests have freed.
    steps = 50
    block = bytes(2_000_000)
    buffers = [mmap.mmap(-1, len(block)) for _ in range(steps if is_preallocated else 0)]

    def remember(step):
        if not is_preallocated:
            buffers.append(mmap.mmap(-1, len(block)))
        buffers[step].write(block)
        time.sleep(0.015)

    gc.collect()  # Garbage of other tests must not be freed during the measurement.
    with profile() as account:
        loop(Toy(), steps, after_step=remember)
    for buffer in buffers:
        buffer.close()
    first, *_, last = account.processes[0].memory
    resident_growth = last.resident - first.resident
    assert resident_growth > 10 * len(block)
    assert (last.reserved - first.reserved < resident_growth / 2) == is_preallocated


@pytest.mark.slow
def test_other_programs_on_the_same_cores_are_seen():
    account = profiled("cpu-contention", size=0.2)
    process = account.processes[0]
    assert process.machine_cpu_s - process.cpu_s > 0.25 * process.wall_s
    assert account.lanes[0].usage.ready_s > 0.05 * process.wall_s


@pytest.mark.slow
@pytest.mark.alone
def test_a_thread_that_holds_the_gil_is_seen():
    # The run is long enough for the sampling thread to get the GIL, even on a busy machine.
    account = profiled("background-thread", size=3)
    # A thread that an earlier test left behind may wake up, and get a lane too.
    lanes = {lane.name: lane for lane in account.lanes}
    main, sender = lanes["main"], lanes["thread sender"]
    assert samples_in(sender, "serialise_frames")
    assert account.processes[0].gil_held_s > sender.usage.cpu_s / 2
    assert main.usage.off_cpu_s > sender.usage.cpu_s / 2


@pytest.mark.slow
@pytest.mark.extras
@pytest.mark.usefixtures("torch")
class TestWithPyTorch:
    @pytest.mark.alone
    @pytest.mark.parametrize("planted", [True, False])
    def test_busy_compute_threads_are_counted(self, planted):
        # A new thread counts from the meter's second reading on, however fast the machine is.
        with profile() as account:
            end = time.monotonic() + 0.7
            while time.monotonic() < end:
                FAULTS["thread-oversubscription"](planted, size=0.1)
        assert (account.processes[0].compute_threads > CORES) == planted

    def test_a_small_network_and_the_validation_of_distributions_are_seen(self):
        account = profiled("distribution-checks", size=1)
        networks = account.processes[0].networks
        assert (networks.parameters, networks.float64_parameters) == (130, 0)
        assert networks.arithmetic_share < 0.1
        assert causes(account) >= {"checks", "network", "library"}

    def test_a_large_float64_network_is_seen(self):
        account = profiled("float64", size=0.3)
        networks = account.processes[0].networks
        assert networks.parameters == networks.float64_parameters == 266_242
        assert networks.arithmetic_share > 0.9
        assert "network" in causes(account)
        assert "torch" in account.processes[0].libraries

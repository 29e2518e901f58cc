"""Many agents in one process, as in a search for hyperparameters."""

import gc
import runpy
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from toys import bits, quick, train


def test_learns_silently_off_the_main_thread(capfd):
    agents = [quick(), quick()]
    threads = [
        threading.Thread(target=train, args=(each, 640), kwargs={"out": f"run{n}"})
        for n, each in enumerate(agents)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert bits(agents[0]) == bits(agents[1])
    assert agents[0].steps == 640
    assert capfd.readouterr() == ("", "")


N_SETTINGS = 100


def run_trial(number):
    """Train a small agent. Numbers that differ by `N_SETTINGS` get the same settings."""
    width = 1 + number % N_SETTINGS
    agent = quick(seed=number % 5, net_arch=[width], eval_every=32, eval_episodes=1)
    agent.learn(32, progress=False, out=f"run-{number}" if number % 10 == 0 else None)
    return bits(agent)


def count_open_files_and_threads():
    return psutil.Process().num_fds(), threading.active_count()


def count_objects():
    gc.collect()
    return len(gc.get_objects())


@pytest.mark.slow
def test_a_hundred_agents_in_a_thread_pool_leak_nothing_and_do_not_affect_each_other(capfd):
    expected = [run_trial(number) for number in range(4)]
    objects_before = count_objects()
    handles_before = count_open_files_and_threads()
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(run_trial, range(4, N_SETTINGS + 4)))[-4:] == expected
    assert count_objects() - objects_before < N_SETTINGS  # A leak would be one or more each.
    assert count_open_files_and_threads() == handles_before
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_finished_agents_leave_no_memory_allocated():
    run_trial(0)  # The first imports modules and loads the kernels.
    tracemalloc.start()
    try:
        for number in range(1, 21):
            run_trial(number)
        gc.collect()
        allocated_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert allocated_bytes < 200_000


@pytest.mark.slow
@pytest.mark.extras
def test_the_optuna_example_prunes_trials_and_finds_a_good_one():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/optuna_study.py"))
    study = example["study"](6)
    assert {trial.state.name for trial in study.trials} == {"COMPLETE", "PRUNED"}
    assert study.best_value > 150

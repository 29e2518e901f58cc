import fcntl
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from paceline.envs.adapters.headless import choose_renderer

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
choose_renderer()  # Before a test or an oracle imports MuJoCo by itself.
# Two tests share the cores, so PyTorch's idle threads must soon give theirs up.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")
# A shell starts a background job with SIGINT ignored, which the programs under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

LONGEST_FILES = {"test_manual.py", "test_examples.py", "test_compilation.py", "test_ray.py"}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skips_in_ci((yield))


def _no_skips_in_ci(report):
    if report.skipped and os.environ.get("CI") and "needs a GPU" not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report


def _depends_on_the_scheduler(item):
    """Whether a host that stalls can fail the test. Such a test is run again, and is listed."""
    takes_samples = "profiler" in item.path.parts or item.path.name == "test_live.py"
    return takes_samples or any(map(item.get_closest_marker, ("alone", "browser", "ray")))


def pytest_collection_modifyitems(items):
    """Run the longest files first, and last those with a test that has to run alone."""
    for item in filter(_depends_on_the_scheduler, items):
        item.add_marker(pytest.mark.flaky(reruns=2))
    for item in items:
        if item.get_closest_marker("gpu") and not sys.modules["torch"].cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a GPU"))
    files = {item.path for item in items if item.get_closest_marker("alone")}
    items.sort(key=lambda item: (item.path in files, item.path.name not in LONGEST_FILES))


@pytest.fixture(autouse=True)
def exclusive_if_alone(request, tmp_path_factory):
    """Tests run two at a time, but one that is marked `alone` waits until no other runs."""
    if "PYTEST_XDIST_WORKER" not in os.environ:
        yield
        return
    shared = tmp_path_factory.getbasetemp().parent
    with (shared / "queue").open("w") as queue, (shared / "cores").open("w") as cores:
        fcntl.flock(queue, fcntl.LOCK_EX)
        is_alone = request.node.get_closest_marker("alone")
        fcntl.flock(cores, fcntl.LOCK_EX if is_alone else fcntl.LOCK_SH)
        fcntl.flock(queue, fcntl.LOCK_UN)
        yield
        # Closing the file would not free the lock if a failed test has left a fork behind.
        fcntl.flock(cores, fcntl.LOCK_UN)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capfd):
    """Run `paceline` in this process. Returns the exit code, standard output and error."""
    from paceline.cli.app import main

    def run(*arguments):
        capfd.readouterr()
        code = main([str(each) for each in arguments])
        return code, *capfd.readouterr()

    return run


@pytest.fixture
def spawn():
    """Start Python with these arguments in a session of its own, where it can import the toys."""
    started = []

    def start(*arguments, variables=(), **options):
        path = {"PYTHONPATH": str(Path(__file__).parent)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(
            subprocess.Popen(
                [sys.executable, *map(str, arguments)],
                env={**os.environ, **path, **dict(variables)},
                start_new_session=True,
                **{**pipes, **options},
            )
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def torch_batches(monkeypatch):
    """The batches that the torch learner is given, in order."""
    from toys import spy_on

    from paceline.algorithms.ppo.torch.learner import TorchLearner

    return spy_on(monkeypatch, TorchLearner)


@pytest.fixture
def workers(monkeypatch):
    """The test's workers, none of which may be running at its end."""
    from worker_threads import LocalPlacement, Workers

    workers = Workers()
    monkeypatch.setattr(LocalPlacement, "start", workers.start)
    yield workers
    assert workers.count_running() == 0


@pytest.fixture
def threads(workers, monkeypatch):
    """Run the workers in threads."""
    import gymnasium as gym

    from paceline.collection.workers import commands

    workers.in_threads = {"worker 0", "worker 1", "worker 2"}
    monkeypatch.setattr(commands, "ignore_signal", lambda _: None)  # Only a main thread may.
    registry = dict(gym.registry)  # A worker replaces each entry with the copy that it was sent.
    yield
    gym.registry.update(registry)

import pytest

from paceline.bench.execution import executors, process


class InProcessJob:
    """A `JobHandle` that trains at once, by the function that a job's own process would call."""

    is_closed = True

    def __init__(self, submission, folder):
        self.warnings = []
        self._outcome = process._train(submission, folder)

    def poll(self):
        return self._outcome

    def stop(self):
        """The job has ended already."""

    def close(self):
        """The job has ended already."""


@pytest.fixture
def jobs_in_process(monkeypatch):
    """Run a suite's jobs in the test's process, which saves starting a Python for each."""
    monkeypatch.setattr(executors, "JobProcess", InProcessJob)
    # These two prepare a new process, and would change this one for the tests that follow.
    monkeypatch.setattr(process, "_redirect_output", lambda log_file: None)
    monkeypatch.setattr(process, "unpack_registrations", lambda registrations: None)
    for name in ("WANDB_NAME", "WANDB_RUN_GROUP"):  # A job sets them, and this restores them.
        monkeypatch.setenv(name, "")

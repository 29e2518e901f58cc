"""`env_method` calls a method of every environment, wherever that runs."""

import os
import signal
import time

import pytest
from toys import Counter, quick, train


@pytest.mark.parametrize("n_workers", [0, 2])
def test_a_missing_method_leaves_the_agent_usable(threads, n_workers):
    with quick(lambda env_index: Counter(10 + env_index), n_envs=3, workers=n_workers) as agent:
        with pytest.raises(ValueError, match="no method 'missing'"):
            agent.env_method("missing")
        assert agent.env_method("report", "length") == [10, 11, 12]


@pytest.fixture
def sigusr1_interrupts():
    old_handler = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    yield
    signal.signal(signal.SIGUSR1, old_handler)


def test_an_interrupted_call_leaves_the_agent_usable(threads, sigusr1_interrupts):
    class Interrupting(Counter):
        def interrupt(self):
            time.sleep(0.3)  # This lets the caller begin to wait for the answer.
            os.kill(os.getpid(), signal.SIGUSR1)
            time.sleep(0.3)

    with quick(Interrupting, workers=1) as agent:
        with pytest.raises(KeyboardInterrupt):
            agent.env_method("interrupt")
        assert len(train(agent, 32)) == 1

"""What happens to a `Child` when its parent exits, is killed, or gets Ctrl-C."""

import os
import signal

import pytest
from toys import is_running, wait_until

# The child starts a program, prints both ids, and then does what the test puts in its place.
PARENT = """
import contextlib, ctypes, os, subprocess, time
from paceline.base.processes.child import Child

def target(connection, watcher):
    with {context}:
        program = subprocess.Popen(["sleep", "600"])
        connection.send_bytes(f"{{os.getpid()}} {{program.pid}}".encode())
        {child_does}

child = Child(target, {options})
print(child.connection.recv_bytes().decode(), flush=True)
{parent_does}
"""
DEFAULTS = {
    "context": "contextlib.nullcontext()",
    "child_does": "time.sleep(600)",
    "options": "grace_s=0.1",
    "parent_does": "time.sleep(600)",
}


def start_family(spawn, **changes):
    """Return the parent, and the ids of its child and grandchild."""
    parent = spawn("-c", PARENT.format(**DEFAULTS | changes))
    child_pid, grandchild_pid = map(int, parent.stdout.readline().split())
    return parent, [child_pid, grandchild_pid]


def wait_until_ended(pids):
    wait_until(lambda: not any(is_running(pid) for pid in pids), 20)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"child_does": "watcher.must_stop.wait()", "options": "grace_s=600, detached=True"},
        {
            "child_does": "ctypes.PyDLL(None).sleep(600)",
            "context": "watcher.killed_at_once_on_stop()",
        },
    ],
    ids=["sleeping", "exiting by itself", "holding the GIL"],
)
def test_no_child_or_grandchild_outlives_a_killed_parent(spawn, changes):
    parent, pids = start_family(spawn, **changes)
    assert all(is_running(pid) for pid in pids)
    parent.kill()
    wait_until_ended(pids)


@pytest.mark.slow
def test_a_fork_of_the_parent_does_not_keep_the_child_alive(spawn):
    fork_and_die = "time.sleep(600) if os.fork() == 0 else os._exit(0)"
    parent, pids = start_family(spawn, parent_does=fork_and_die)
    try:
        wait_until_ended(pids)
    finally:
        os.killpg(parent.pid, signal.SIGKILL)  # The fork is still in the parent's group.


def test_a_detached_child_does_not_block_the_parents_exit(spawn):
    parent, pids = start_family(spawn, options="grace_s=0.1, detached=True", parent_does="")
    assert parent.wait(60) == 0
    wait_until_ended(pids)


CTRL_C = """
import os, signal, time
from paceline.base.processes.child import Child

def target(connection, watcher):
    is_blocked = signal.SIGINT in signal.pthread_sigmask(signal.SIG_BLOCK, [])
    connection.send_bytes(f"blocked in the child: {is_blocked}".encode())

child = Child(target)
try:
    os.killpg(0, signal.SIGINT)  # A terminal sends Ctrl-C to the whole group.
    time.sleep(600)
except KeyboardInterrupt:
    print(child.connection.recv_bytes().decode())
"""


def test_ctrl_c_reaches_only_the_parent_even_while_the_child_is_loading(spawn):
    # A background job starts with SIGINT ignored, and its children would inherit that.
    parent = spawn("-c", CTRL_C, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    assert parent.communicate(timeout=60) == ("blocked in the child: False\n", "")

"""`Child`, as its parent sees it.

The targets are local functions, which are pickled by value, so that a child imports no test module.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from multiprocessing.connection import wait
from pathlib import Path

import pytest
from toys import is_running, wait_until

from paceline.base.processes.child import Child, GoneError

TIMEOUT_S = 60


@pytest.fixture
def start():
    """Start a `Child` that is ended with the test."""
    children = []

    def start_child(*arguments, **options):
        children.append(Child(*arguments, **options))
        return children[-1]

    yield start_child
    for child in children:
        child.end(time.monotonic())


def next_message(child):
    assert wait([child.connection], TIMEOUT_S)
    return child.receive().decode()


def exit_code_of(child):
    assert child.wait(time.monotonic() + TIMEOUT_S)
    return child.exit_code


def test_messages_go_both_ways_and_closing_the_pipe_ends_the_child(start):
    def echo(connection, _watcher, prefix):
        try:
            while True:
                connection.send_bytes(prefix + connection.recv_bytes())
        except EOFError:
            sys.exit(7)

    child = start(echo, b"got ")
    assert child.receive() is None
    child.send(b"this")
    assert next_message(child) == "got this"
    assert child.exit_code is None
    assert not child.wait(time.monotonic())
    child.close_pipe()
    assert exit_code_of(child) == 7


@pytest.mark.parametrize(
    ("die", "cause"),
    [
        (lambda: sys.exit(3), "^exited with code 3$"),
        (lambda: signal.raise_signal(signal.SIGTERM), r"^was killed by signal 15 \([^,]*\)$"),
        (lambda: signal.raise_signal(signal.SIGKILL), "signal 9 .* perhaps for lack of memory"),
    ],
    ids=["exit", "SIGTERM", "SIGKILL"],
)
def test_the_last_message_arrives_and_then_the_cause_of_death(start, die, cause):
    def send_and_die(connection, _watcher):
        connection.send_bytes(b"first")
        connection.send_bytes(b"last")
        die()

    child = start(send_and_die)
    exit_code_of(child)
    assert child.last_message() == b"last"
    with pytest.raises(GoneError, match=cause):
        child.receive()
    with pytest.raises(GoneError, match=cause):
        child.send(b"too late")


def test_a_death_is_noticed_although_a_fork_holds_the_pipe_and_the_fork_is_ended(start):
    def fork_and_die(connection, _watcher):
        fork_pid = os.fork()
        if fork_pid == 0:
            time.sleep(600)
        connection.send_bytes(str(fork_pid).encode())
        os._exit(5)

    child = start(fork_and_die)
    fork_pid = int(next_message(child))
    exit_code_of(child)
    with pytest.raises(GoneError, match="exited with code 5"):
        child.receive()
    assert is_running(fork_pid)
    child.end(time.monotonic())
    wait_until(lambda: not is_running(fork_pid), 10)


def test_at_the_deadline_a_child_is_killed_with_a_descendant_in_another_session(start):
    def hang(connection, _watcher):
        # Freeing this much memory makes the program take a while to die.
        code = "import time; held = b'x' * 2**29; print(flush=True); time.sleep(600)"
        program = subprocess.Popen(
            [sys.executable, "-c", code], start_new_session=True, stdout=subprocess.PIPE
        )
        program.stdout.readline()
        connection.send_bytes(str(program.pid).encode())
        time.sleep(600)

    child = start(hang)
    program_pid = int(next_message(child))
    child.end(time.monotonic())
    assert child.exit_code == -signal.SIGKILL
    assert not is_running(program_pid)


def test_a_child_that_is_asked_to_stop_can_still_answer(start):
    def run_until_interrupted(connection, watcher):
        try:
            watcher.interrupt_on_stop()
            while True:
                time.sleep(0.01)
        except KeyboardInterrupt:
            connection.send_bytes(b"interrupted")

    child = start(run_until_interrupted, grace_s=TIMEOUT_S)
    child.ask_to_stop()
    assert exit_code_of(child) == 0
    assert child.last_message() == b"interrupted"


def test_a_child_that_does_not_stop_cleans_up_and_is_killed_after_the_grace_period(start):
    def hang(connection, watcher):
        watcher.call_before_kill(Path("cleaned up").touch)
        connection.send_bytes(b"ready")
        time.sleep(600)

    child = start(hang, grace_s=0.01)
    assert next_message(child) == "ready"
    child.ask_to_stop()
    assert exit_code_of(child) == -signal.SIGKILL
    assert Path("cleaned up").exists()


@pytest.mark.parametrize("detached", [False, True])
def test_only_a_detached_child_is_silent_and_has_its_own_session(start, capfd, detached):
    def speak(connection, _watcher):
        print("from Python", flush=True)
        os.write(2, b"from native code\n")
        connection.send_bytes(f"{os.getpid()} {os.getpgid(0)} {os.getsid(0)}".encode())

    stderr = Path("stderr.txt")
    stderr.touch()
    child = start(speak, detached=detached, stderr=stderr)
    pid, group, session = map(int, next_message(child).split())
    assert group == pid
    if detached:
        assert session == pid
        assert capfd.readouterr() == ("", "")
        assert stderr.read_text() == "from native code\n"
    else:
        assert session == os.getsid(0)
        assert capfd.readouterr() == ("from Python\n", "from native code\n")


REPORT_SAFE_PATH = """
import os
from paceline.base.processes.child import Child
child = Child(lambda connection, _: connection.send(os.environ.get("PYTHONSAFEPATH")))
print(child.connection.recv(), os.environ.get("PYTHONSAFEPATH"))
"""


def test_a_file_in_the_current_folder_shadows_no_module_that_the_child_needs(spawn, monkeypatch):
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)
    Path("random.py").write_text("raise SystemExit('the wrong module')")
    # With -P the parent does not search the current folder, like the `paceline` command.
    assert spawn("-P", "-c", REPORT_SAFE_PATH).communicate(timeout=TIMEOUT_S) == ("None None\n", "")


def test_a_daemonic_process_can_start_a_child(start, monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert exit_code_of(start(lambda *_: None)) == 0
    assert multiprocessing.current_process().daemon


WITHOUT_STREAMS = """
import sys
from paceline.base.processes.child import Child

def speak(connection, watcher):
    print("to nobody")
    print("to nobody", file=sys.stderr)
    connection.send(42)

sys.exit(Child(speak, detached=True).connection.recv())
"""


def test_a_parent_without_standard_streams_can_start_a_child(spawn):
    parent = spawn("-c", WITHOUT_STREAMS, preexec_fn=lambda: os.closerange(0, 3))
    assert parent.wait(TIMEOUT_S) == 42


def test_a_detached_child_has_the_usual_start_method_and_not_the_scripts_folder(start, monkeypatch):
    def report(connection, _watcher):
        connection.send_bytes(f"{multiprocessing.get_start_method()} {sys.path}".encode())

    monkeypatch.syspath_prepend("folder-of-the-script")
    method, path = next_message(start(report, detached=True)).split(" ", 1)
    assert method == multiprocessing.get_all_start_methods()[0]
    assert "folder-of-the-script" not in path
    assert "folder-of-the-script" in next_message(start(report))


def test_a_sigterm_for_the_parents_group_spares_a_detached_child_that_is_still_loading(spawn):
    program = """
import os, signal, time
from paceline.base.processes.child import Child
signal.signal(signal.SIGTERM, lambda *_: None)
child = Child(lambda connection, watcher: None, detached=True)
os.killpg(0, signal.SIGTERM)
child.wait(time.monotonic() + 60)
print(child.exit_code)
"""
    assert spawn("-c", program).communicate(timeout=TIMEOUT_S)[0] == "0\n"


def test_a_parent_that_ignores_sigchld_sees_its_child_exit(spawn):
    program = """
import signal, time
from paceline.base.processes.child import Child
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
print(Child(lambda connection, watcher: None).wait(time.monotonic() + 30))
"""
    assert spawn("-c", program).communicate(timeout=TIMEOUT_S)[0] == "True\n"

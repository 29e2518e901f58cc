"""Run `paceline` in real processes, without paying for its start-up each time.

A new Python needs about two seconds to import Numba and load the kernels. The server does that
once, and then forks a child for each command. It runs one child at a time.
"""

import contextlib
import json
import os
import resource
import select
import signal
import subprocess
import sys
import tempfile
from pathlib import Path


class ForkServer:
    def __init__(self):
        self._process = subprocess.Popen(
            [sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        self._child = None

    def start(self, *arguments, setup="", max_file_bytes=None):
        """Run `paceline ARGUMENTS` in the working directory, and in a session of its own.

        Args:
            setup: Python code that the child runs first.
            max_file_bytes: The size beyond which the system refuses the child's writes.
        """
        self.kill_child()
        descriptor, errors_file = tempfile.mkstemp(".stderr", dir=Path.cwd())
        os.close(descriptor)
        job = {
            "arguments": [str(argument) for argument in arguments],
            "folder": str(Path.cwd()),
            "errors_file": errors_file,
            "setup": setup,
            "max_file_bytes": max_file_bytes,
        }
        self._process.stdin.write(json.dumps(job).encode() + b"\n")
        self._child = Child(self._read_number(), Path(errors_file), self._read_number)
        return self._child

    def kill_child(self):
        """Kill the latest child and its workers, unless it has been waited for."""
        if self._child is not None and self._child.returncode is None:
            with contextlib.suppress(ProcessLookupError):  # It has ended by itself.
                os.killpg(self._child.pid, signal.SIGKILL)
            self._child.wait()

    def close(self):
        self.kill_child()
        self._process.communicate()

    def _read_number(self):
        is_ready, _, _ = select.select([self._process.stdout], [], [], 120)
        assert is_ready, "gave up waiting for the fork server"
        return int(self._process.stdout.readline())


class Child:
    def __init__(self, pid, errors_file, read_exit_code):
        self.pid = pid
        self.returncode = None
        self._errors_file = errors_file
        self._read_exit_code = read_exit_code

    def wait(self):
        """Wait for the child to end, and return its exit code and its standard error."""
        self.returncode = self._read_exit_code()
        return self.returncode, self._errors_file.read_text()


def _serve():
    """Fork for each job on standard input. This returns only in a child, with the child's job."""
    from paceline import PPO

    PPO("CartPole-v1", n_steps=64, net_arch=[8], seed=1).learn(64, progress=False)
    for line in sys.stdin:
        pid = os.fork()
        if pid == 0:
            os.setsid()
            print(os.getpid(), flush=True)
            return json.loads(line)
        _, status = os.waitpid(pid, 0)
        print(os.waitstatus_to_exitcode(status), flush=True)
    sys.exit()


def _run(job):
    from paceline.cli.app import main

    os.chdir(job["folder"])
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    os.dup2(os.open(job["errors_file"], os.O_WRONLY), 2)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores SIGINT.
    if job["max_file_bytes"] is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (job["max_file_bytes"], job["max_file_bytes"]))
    exec(job["setup"], {})
    return main(job["arguments"])


if __name__ == "__main__":
    sys.exit(_run(_serve()))

"""A worker process takes a second to start, so tests that need no process use threads.

A worker in a thread runs the same code as one in a process, and gets the same pickled messages
through the same kind of pipe.
"""

import contextlib
import multiprocessing
import threading
import time
from types import SimpleNamespace

from paceline.base.processes.child import Child
from paceline.collection.workers.placement import LocalPlacement

start_process = LocalPlacement().start  # The `workers` fixture replaces this method.


class WorkerThread:
    """A `Link` to a worker that runs in a thread of this process."""

    def __init__(self, serve, name, heartbeat_s):
        self.connection, worker_connection = multiprocessing.Pipe()
        watcher = SimpleNamespace(killed_at_once_on_stop=contextlib.nullcontext)
        self.thread = threading.Thread(
            target=serve, args=(worker_connection, watcher, name, heartbeat_s), daemon=True
        )
        self.thread.start()

    def send(self, data):
        self.connection.send_bytes(data)

    def receive(self):
        return self.connection.recv_bytes() if self.connection.poll() else None

    def close_pipe(self):
        self.connection.close()

    def end(self, deadline):
        self.thread.join(max(0.0, deadline - time.monotonic()))


class Workers:
    """Starts the workers of one test, and keeps track of them."""

    def __init__(self):
        self.started = []
        self.in_threads = set()
        """The names of the workers that get a thread. The others get a process."""

    def start(self, serve, name, heartbeat_s):
        if name in self.in_threads:
            link = WorkerThread(serve, name, heartbeat_s)
        else:
            link = start_process(serve, name, heartbeat_s)
        self.started.append(link)
        return link

    def count_running(self):
        return sum(is_alive(link) for link in self.started)


def is_alive(link):
    return link.exit_code is None if isinstance(link, Child) else link.thread.is_alive()

"""The gRPC server to which one player connects. It listens on loopback only.

Unity is the client: each of its calls brings a message, and lasts until we send the reply.
"""

import queue
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from paceline.envs.unity import messages
from paceline.envs.unity.messages import Message, ProtocolError

MAX_MESSAGE_BYTES = 64 * 2**20
_LOOPBACK = "127.0.0.1"
_GOODBYE = Message(header={"status": messages.CLOSES}).SerializeToString()
_GOODBYE_S = 1.0
"""How long the last reply may take to leave."""


class Connection:
    """Listens on `port`, or with 0 on a free one. Raises `OSError` if it cannot."""

    def __init__(self, port: int) -> None:
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._peer: str | None = None
        self._is_closing = False
        if port:
            _require_free(port)
        # gRPC tells only the handler of a stream that a message was too large. A single message
        # is sent in the same way as a stream of one.
        methods = {messages.METHOD: grpc.stream_unary_rpc_method_handler(self._exchange)}
        self._executor = _DaemonThread()
        self._server = grpc.server(
            self._executor,
            handlers=[grpc.method_handlers_generic_handler(messages.SERVICE, methods)],
            options={
                "grpc.so_reuseport": 0,  # Otherwise two trainers could share a port unawares.
                "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
            }.items(),
        )
        self.port: int = self._server.add_insecure_port(f"{_LOOPBACK}:{port}")
        self._server.start()

    def _exchange(self, stream: Iterator[bytes], context: Any) -> bytes:
        """Runs in the server's thread. It hands the request over, and waits for the reply."""
        self._peer = self._peer or context.peer()
        if context.peer() != self._peer:
            context.abort(grpc.StatusCode.ALREADY_EXISTS, "Another player is connected here.")
        try:
            request = next(stream, None)
        except grpc.RpcError:
            request = None
        self._requests.put(request)
        return _GOODBYE if self._is_closing or request is None else self._replies.get()

    def receive(self, timeout_s: float) -> Any:
        """Return the player's next message, or None if none came in that time."""
        try:
            request = self._requests.get(timeout=timeout_s)
        except queue.Empty:
            return None
        if request is None:
            raise ProtocolError(
                f"a message was cut off, or was larger than {MAX_MESSAGE_BYTES // 2**20} MiB. Use "
                "fewer agents in a scene, or smaller or compressed images"
            )
        try:
            return Message.FromString(request)
        except DecodeError:
            raise ProtocolError("a message is not in ML-Agents' protocol") from None

    def reply(self, message: Any) -> None:
        message.header.status = messages.GOES_ON
        self._replies.put(message.SerializeToString())

    def say_goodbye(self) -> None:
        """Answer the player's current call and any later one with the status that makes it quit."""
        self._is_closing = True
        self._replies.put(_GOODBYE)

    def close(self) -> None:
        self.say_goodbye()
        self._server.stop(_GOODBYE_S).wait(2 * _GOODBYE_S)
        self._executor.shutdown()


def _require_free(port: int) -> None:
    """gRPC would print a log of its own, and not say why it cannot listen."""
    with socket.socket() as probe:
        if sys.platform != "win32":  # This allows a port whose last connection has just closed.
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind((_LOOPBACK, port))


class _DaemonThread(Executor):
    """Runs the calls one after another.

    Python waits for a `ThreadPoolExecutor` before it closes anything at exit. A program that ends
    with a player still connected would wait for ever, since that player's call is waiting for it.
    """

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._work, name="paceline-unity", daemon=True).start()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._jobs.put((future, function, args, kwargs))
        return future

    def _work(self) -> None:
        for future, function, args, kwargs in iter(self._jobs.get, None):
            future.set_result(function(*args, **kwargs))  # gRPC's jobs handle their own errors.

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._jobs.put(None)

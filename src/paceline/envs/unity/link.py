"""The conversation with one player or with the Editor: the handshake, messages, and its faults."""

import contextlib
import math
import sys
import time
from pathlib import Path
from typing import Any

from paceline.base.display import print_or_drop
from paceline.base.errors import EnvStoppedError, InputError, PlayerError, short_repr
from paceline.base.processes.table import has_client
from paceline.base.version import __version__
from paceline.envs.unity import messages
from paceline.envs.unity.builds import Player
from paceline.envs.unity.connection import Connection
from paceline.envs.unity.messages import Message
from paceline.settings.unity.options import PlayerOptions

_DEFAULT_TIMEOUT_S = 60.0
_POLL_S = 0.1
_QUIT_S = 5.0
"""How long a player has to quit by itself."""
_TIMEOUT_ADVICE = "If it is only slow, raise timeout_wait, as in --env-kwargs timeout_wait=300."


class Link:
    """Listens, and starts player number `index`. Without an `executable`, it awaits the Editor."""

    def __init__(
        self, executable: Path | None, options: PlayerOptions, index: int, is_headless: bool
    ) -> None:
        self._options = options
        self.is_headless = is_headless
        self.has_connected = False
        self._owes_message = True
        """Whether it is the player's turn to speak. Otherwise it is waiting for our reply."""
        self._player: Player | None = None
        if executable is None:
            self.name = "The Unity Editor"
            self._connection = _listen(options.editor_port, "editor_port")
            return
        self.name = f"The player {executable.name}" + (f" (environment {index})" if index else "")
        port = 0 if options.base_port is None else options.base_port + index
        with contextlib.ExitStack() as on_failure:
            self._connection = _listen(port, "base_port")
            on_failure.callback(self._connection.close)
            self._player = Player(executable, self._connection.port, is_headless, options.env_args)
            on_failure.pop_all()

    def shake_hands(self, seed: int) -> None:
        """Wait for the player, and greet it. It then expects the command to reset."""
        if self._player is None:
            notice = f"Press Play in the Unity Editor. Waiting on port {self._connection.port}."
            print_or_drop(notice, sys.stderr)
        theirs = self.receive().output.initial
        self.has_connected = True
        greeting = {
            "seed": seed,
            "communication_version": messages.COMMUNICATION_VERSION,
            "package_version": f"paceline {__version__}",
            "capabilities": dict.fromkeys(messages.CAPABILITIES, True),
            "num_areas": self._options.num_areas,
        }
        self.reply(Message(input={"initial": greeting}))
        if _major(theirs.communication_version) != _major(messages.COMMUNICATION_VERSION):
            raise InputError(
                f"{self.name} speaks version {short_repr(theirs.communication_version)} of "
                f"ML-Agents' protocol, with the package {short_repr(theirs.package_version)}, and "
                f"paceline speaks {messages.COMMUNICATION_VERSION}. Use a com.unity.ml-agents "
                f"whose protocol has the same major version.{self._logs()}"
            )
        self.receive()

    def reply(self, message: Any) -> None:
        self._connection.reply(message)
        self._owes_message = True

    def receive(self) -> Any:
        """Return the next message. Raises if the player has stopped, or is silent for too long."""
        message = self._connection.receive(_POLL_S)
        if message is None:
            message = self._wait_for_message()
        self._owes_message = False
        if message.header.status == messages.GOES_ON:
            return message
        self._connection.say_goodbye()
        if self._player is None:
            raise EnvStoppedError("Play was stopped in the Unity Editor.")
        raise self.error("quit. A game must not call Application.Quit while it trains.")

    def _wait_for_message(self) -> Any:
        is_waiting_for_play = self._player is None and not self.has_connected
        timeout_s = self._options.timeout_wait
        if timeout_s is None:
            timeout_s = math.inf if is_waiting_for_play else _DEFAULT_TIMEOUT_S
        deadline = time.monotonic() + timeout_s
        while time.monotonic() < deadline:
            ending = None if self._player is None else self._player.how_it_ended()
            message = self._connection.receive(_POLL_S)
            if message is not None:
                return message
            if ending is not None:
                raise self.error(f"{ending}{self._circumstances()}")
            if (
                self._player is None
                and self.has_connected
                and not has_client(self._connection.port)
            ):
                raise self.error("closed its connection without a word. It may have crashed.")
        if self.has_connected:
            raise self.error(
                f"sent nothing for {timeout_s:g} s. It may be hung or paused, or no agent requests "
                f"decisions with the Behavior Type Default. {_TIMEOUT_ADVICE}"
            )
        if is_waiting_for_play:
            raise self.error(f"did not begin to play within timeout_wait={timeout_s:g} s.")
        raise self.error(
            f"did not connect within {timeout_s:g} s. Its first scene needs an agent with the "
            f"Behavior Type Default, and must start without a click. {_TIMEOUT_ADVICE}"
        )

    def _circumstances(self) -> str:
        if self.has_connected:
            return "."
        advice = " Without a display, set no_graphics, as in --env-kwargs no_graphics=true."
        return " before it connected." + ("" if self.is_headless else advice)

    def has_ended(self) -> bool:
        return self._player is not None and self._player.how_it_ended() is not None

    def error(self, problem: str) -> PlayerError:
        """`problem` continues a sentence that begins with the player's name."""
        return PlayerError(f"{self.name} {problem}{self._logs()}")

    def _logs(self) -> str:
        return "" if self._player is None else self._player.quote_logs()

    def close(self, keep_logs: bool = True) -> None:
        """A player that is not waiting for us may be hung, so it gets little time to quit."""
        self._connection.say_goodbye()
        with contextlib.closing(self._connection):
            if self._player is not None:
                self._player.end(_POLL_S if self._owes_message else _QUIT_S, keep_logs)


def _major(version: str) -> str:
    return version.partition(".")[0]


def _listen(port: int, option: str) -> Connection:
    try:
        return Connection(port)
    except (OSError, OverflowError) as error:
        cause = getattr(error, "strerror", None) or "There is no such port"
        way_out = (
            "Stop the trainer that is using it, or choose another port, in Unity's Project "
            "Settings and with --env-kwargs editor_port=PORT."
            if option == "editor_port"
            else "Change base_port, or get free ports with --env-kwargs base_port=null."
        )
        raise InputError(f"Cannot listen for Unity on port {port}: {cause}. {way_out}") from None

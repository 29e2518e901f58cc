"""The viewer's handles on the processes behind Play: one for each run that a page is playing."""

import os
import shutil
import tempfile
import threading
import time
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from paceline.base.errors import InputError
from paceline.runs.frames.layout import FOLDER, INFO_FILE
from paceline.runs.frames.reader import Recording
from paceline.viewer.play import MAX_ERROR_BYTES, play

MAX_PLAYERS = 4
_UNWATCHED_TIMEOUT_S = 15.0
_HIDDEN_S = 2.0
"""A tab that has not asked for a frame for this long is hidden, and gives way to a new player."""
_CLOSE_TIMEOUT_S = 3.0


class Player:
    """A child process that plays one run, and streams the pictures into a temporary folder."""

    def __init__(self, run: Path) -> None:
        from paceline.base.processes.child import Child  # Imported late: it loads loky.

        self._lock = threading.Lock()
        self.watched_at: dict[str, float] = {}
        """For each browser tab that shows the player, when it last asked for a frame."""
        self._folder = Path(tempfile.mkdtemp(prefix="paceline-play-")).resolve()
        self._recording = Recording(self._folder / FOLDER)
        self._error: str | None = None
        # The file is opened here so that it can still be read after the child deletes the folder.
        stderr_path = self._folder / "stderr.txt"
        self._stderr = stderr_path.open("w+b")
        try:
            self._child = Child(play, run, self._folder, detached=True, stderr=stderr_path)
        except OSError as error:  # For example, the viewer's current folder has been deleted.
            self._stderr.close()
            shutil.rmtree(self._folder)
            raise InputError(f"Play cannot start: {error}. Start the viewer again.") from None

    @property
    def has_ended(self) -> bool:
        return self._child.exit_code is not None

    def is_watched(self, within_s: float) -> bool:
        return any(time.monotonic() - then < within_s for then in self.watched_at.values())

    def reading(self) -> AbstractContextManager[object]:
        """Keep other threads from reading or closing the player."""
        return self._lock

    def recording(self) -> Recording:
        """Raises `FileNotFoundError` while the process starts, and `InputError` once it ended."""
        if self.has_ended:
            raise InputError(self._why_it_ended())
        if not (self._folder / FOLDER / INFO_FILE).exists():
            raise FileNotFoundError(self._folder)
        return self._recording

    def _why_it_ended(self) -> str:
        """Return the error that the child sent, or else the last of its standard error."""
        if self._error is None:
            data = self._child.last_message() or self._end_of_stderr()
            text = data.decode(errors="replace").strip()
            self._error = text or f"Play ended with code {self._child.exit_code}."
        return self._error

    def _end_of_stderr(self) -> bytes:
        size = self._stderr.seek(0, os.SEEK_END)
        self._stderr.seek(max(0, size - MAX_ERROR_BYTES))
        return self._stderr.read()

    def frames_state(self) -> str:
        return "running"

    def close(self) -> None:
        with self._lock:
            self._child.ask_to_stop()
            self._child.end(time.monotonic() + _CLOSE_TIMEOUT_S)
            self._stderr.close()
            shutil.rmtree(self._folder, ignore_errors=True)


class Players:
    """All the players, by their run's key. One is stopped when no browser tab shows it."""

    def __init__(self) -> None:
        self._players: dict[str, Player] = {}
        self._lock = threading.Lock()
        self._is_closed = threading.Event()
        threading.Thread(target=self._stop_unwatched_players, daemon=True).start()

    def start(self, key: str, run: Path, tab: str) -> None:
        """Start the run's player, or join the one that another tab started."""
        # Closing a player takes a while, so that happens after the lock is released.
        with ExitStack() as closing, self._lock:
            if key in self._players and self._players[key].has_ended:
                closing.callback(self._players.pop(key).close)
            if key not in self._players:
                self._make_room(closing)
                self._players[key] = Player(run)
            self._players[key].watched_at[tab] = time.monotonic()

    def _make_room(self, closing: ExitStack) -> None:
        playing = {key: player for key, player in self._players.items() if not player.has_ended}
        if len(playing) < MAX_PLAYERS:
            return
        hidden_keys = [key for key, player in playing.items() if not player.is_watched(_HIDDEN_S)]
        if not hidden_keys:
            raise InputError(
                f"{MAX_PLAYERS} runs are playing already, in this tab or in others. Stop one first."
            )
        closing.callback(self._players.pop(hidden_keys[0]).close)

    def find(self, key: str, tab: str) -> Player:
        with self._lock:
            player = self._players.get(key)
            if player is None:
                raise InputError("Play has stopped, as it does when no page shows it.")
            if tab in player.watched_at:  # A late request must not undo the tab's `stop`.
                player.watched_at[tab] = time.monotonic()
            return player

    def stop(self, key: str, tab: str) -> None:
        """The tab no longer shows the player, which goes on only if another does."""
        with self._lock:
            if key in self._players:
                self._players[key].watched_at.pop(tab, None)
        self._close_unwatched_for(_UNWATCHED_TIMEOUT_S)

    def _close_unwatched_for(self, seconds: float) -> None:
        with self._lock:
            keys = [key for key, player in self._players.items() if not player.is_watched(seconds)]
            unwatched = [self._players.pop(key) for key in keys]
        for player in unwatched:
            player.close()

    def _stop_unwatched_players(self) -> None:
        while not self._is_closed.wait(1.0):
            self._close_unwatched_for(_UNWATCHED_TIMEOUT_S)

    def close(self) -> None:
        self._is_closed.set()
        self._close_unwatched_for(0)

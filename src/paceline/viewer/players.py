"""The viewer's handles on the processes behind Play: one for each run that a page is playing."""

import os
import shutil
import tempfile
import threading
import time
from pathlib import Path

from paceline.base.errors import InputError
from paceline.runs.frames.layout import FOLDER, INFO_FILE
from paceline.runs.frames.reader import Recording
from paceline.viewer.play import MAX_ERROR_BYTES, play

MAX_PLAYERS = 4
_UNWATCHED_TIMEOUT_S = 15.0
_CLOSE_TIMEOUT_S = 3.0


class Player:
    """A child process that plays one run, and streams the pictures into a temporary folder."""

    def __init__(self, run: Path) -> None:
        from paceline.base.processes.child import Child  # Imported late: it loads loky.

        self.lock = threading.Lock()
        self.watched_at = time.monotonic()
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

    def recording(self) -> Recording:
        """Raises `FileNotFoundError` while the process starts, and `InputError` once it ended."""
        self.watched_at = time.monotonic()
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
        with self.lock:
            self._child.ask_to_stop()
            self._child.end(time.monotonic() + _CLOSE_TIMEOUT_S)
            self._stderr.close()
            shutil.rmtree(self._folder, ignore_errors=True)


class Players:
    """All the players, by their run's key. One that no page has asked about lately is stopped."""

    def __init__(self) -> None:
        self._players: dict[str, Player] = {}
        self._lock = threading.Lock()
        self._is_closed = threading.Event()
        threading.Thread(target=self._stop_unwatched_players, daemon=True).start()

    def start(self, key: str, run: Path) -> None:
        with self._lock:
            ended_keys = [name for name, player in self._players.items() if player.has_ended]
            for ended_key in ended_keys:
                self._players.pop(ended_key).close()
            if key not in self._players:
                if len(self._players) >= MAX_PLAYERS:
                    raise InputError(f"{MAX_PLAYERS} runs are playing already. Stop one first.")
                self._players[key] = Player(run)

    def find(self, key: str) -> Player:
        player = self._players.get(key)
        if player is None:
            raise InputError("Play has stopped, as it does when no page shows it.")
        return player

    def stop(self, key: str) -> None:
        with self._lock:
            player = self._players.pop(key, None)
        if player is not None:
            player.close()

    def _stop_unwatched_players(self) -> None:
        while not self._is_closed.wait(1.0):
            for key, player in list(self._players.items()):
                if time.monotonic() - player.watched_at > _UNWATCHED_TIMEOUT_S:
                    self.stop(key)

    def close(self) -> None:
        self._is_closed.set()
        for key in list(self._players):
            self.stop(key)

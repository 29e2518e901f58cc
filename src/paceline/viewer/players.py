"""The processes behind Play: one for each run that a page is showing."""

import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from paceline.base.errors import InputError
from paceline.runs.frames.layout import FOLDER, HEAD
from paceline.runs.frames.reader import Recording

MAX_PLAYERS = 4
_UNWATCHED_S, _CLOSE_S, _MAX_MESSAGE = 15.0, 3.0, 4000


class Player:
    """It streams into a temporary folder, and ends when its standard input is closed."""

    def __init__(self, run: Path) -> None:
        self.lock, self.watched_at = threading.Lock(), time.monotonic()
        self._folder = Path(tempfile.mkdtemp(prefix="paceline-play-")).resolve()
        self._recording = Recording(self._folder / FOLDER)
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "paceline.viewer.play", run, self._folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=self._errors,
            start_new_session=True,
        )

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def recording(self) -> Recording:
        """Raises what ended the process, or `FileNotFoundError` while it is starting."""
        self.watched_at = time.monotonic()
        if self.has_ended:
            self._errors.seek(max(0, self._errors.seek(0, 2) - _MAX_MESSAGE))
            message = self._errors.read().decode(errors="replace").rpartition("\0")[2].strip()
            raise InputError(message or f"Play ended with code {self._process.returncode}.")
        if not (self._folder / FOLDER / HEAD).exists():
            raise FileNotFoundError(self._folder)
        return self._recording

    def frames_state(self) -> str:
        return "running"

    def close(self) -> None:
        with self.lock, self._errors:
            try:
                self._process.communicate(timeout=_CLOSE_S)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()
            shutil.rmtree(self._folder, ignore_errors=True)


class Players:
    """A player that no page has asked about for a while is ended."""

    def __init__(self) -> None:
        self._players: dict[str, Player] = {}
        self._lock, self._is_closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._end_the_unwatched, daemon=True).start()

    def start(self, key: str, run: Path) -> None:
        with self._lock:
            for name in [name for name, each in self._players.items() if each.has_ended]:
                self._players.pop(name).close()
            if key not in self._players:
                if len(self._players) >= MAX_PLAYERS:
                    raise InputError(f"{MAX_PLAYERS} runs are playing already. Stop one first.")
                self._players[key] = Player(run)

    def find(self, key: str) -> Player:
        if (player := self._players.get(key)) is None:
            raise InputError("Play has stopped, as it does when no page shows it.")
        return player

    def stop(self, key: str) -> None:
        with self._lock:
            player = self._players.pop(key, None)
        if player is not None:
            player.close()

    def _end_the_unwatched(self) -> None:
        while not self._is_closed.wait(1.0):
            for key, player in list(self._players.items()):
                if time.monotonic() - player.watched_at > _UNWATCHED_S:
                    self.stop(key)

    def close(self) -> None:
        self._is_closed.set()
        for key in list(self._players):
            self.stop(key)

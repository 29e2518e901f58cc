"""Keep a copy of a run folder up to date on another machine, by sending only what is new."""

from pathlib import Path
from typing import NamedTuple

from paceline.base.files import write_atomically, writing
from paceline.base.paths import stamp
from paceline.runs.status import FILE_NAME

_REPLACED, _LAST = (".safetensors", ".json", ".yaml"), "checkpoint.safetensors"
_TAIL_BYTES = 1024


class Piece(NamedTuple):
    name: str
    offset: int
    """Where `data` goes. At 0 it is the whole file."""
    data: bytes


class Sender:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sent: dict[str, tuple[int, int, bytes]] = {}
        """Each file's stamp, length and last bytes."""

    def changes(self) -> list[Piece]:
        """The checkpoint is read first and sent last, so that no other file lags behind it."""
        paths = sorted(self._folder.rglob("[!.]*"), key=lambda path: path.name != _LAST)
        files = [each for each in paths if each.is_file() and not each.is_symlink()]
        pieces = [self._change(each) for each in files if each != self._folder / FILE_NAME]
        return [each for each in reversed(pieces) if each is not None]

    def _change(self, path: Path) -> Piece | None:
        name = path.relative_to(self._folder).as_posix()
        known, length, tail = self._sent.get(name, (None, 0, b""))
        try:
            if (now := stamp(path)) == known:
                return None
            with path.open("rb") as file:
                file.seek(length - len(tail))
                if path.suffix in _REPLACED or file.read(len(tail)) != tail:
                    length, tail = file.seek(0), b""
                data = file.read()
        except FileNotFoundError:  # Its writer has removed it.
            return None
        self._sent[name] = now, length + len(data), (tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        return Piece(name, length, data)


def receive(folder: Path, pieces: list[Piece]) -> None:
    for name, offset, data in pieces:
        path = folder / name
        if not offset:
            write_atomically(path, data)
            continue
        with writing(path), path.open("r+b") as file:
            file.seek(offset)
            file.write(data)

"""Carry the user's own Python files to a node that may share no disk with this machine."""

import contextlib
import os
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from paceline.base.errors import InputError
from paceline.base.files import write_atomically
from paceline.base.variables import variables_set
from paceline.base.version import __version__
from paceline.ppo.ray.cluster import users_home
from paceline.settings import references

MAX_BYTES = 32 * 1024 * 1024
_PASSED_ON = ("WANDB_MODE", "WANDB_ENTITY", "WANDB_BASE_URL", "WANDB_ERROR_REPORTING")  # No key.
_INSTALLED = {"site-packages", "dist-packages"}


class Shipment(NamedTuple):
    version: str
    files: dict[str, bytes]
    """The source of each module that is imported but not installed, by its absolute path."""
    search_path: list[str]
    variables: dict[str, str]

    @classmethod
    def pack(cls) -> "Shipment":
        names = (
            getattr(each, "__dict__", {}).get("__file__") for each in list(sys.modules.values())
        )
        paths = {Path(str(name)).absolute() for name in names if str(name).endswith(".py")}
        own = [path for path in paths if _is_users(path) and path.is_file()]
        if (size := sum(path.stat().st_size for path in own)) > MAX_BYTES:
            raise InputError(
                f"Your own modules take {size:,} bytes, and at most {MAX_BYTES:,} are sent to Ray. "
                "Install them as a package on every node."
            )
        folders = [Path(each).absolute() for each in sys.path]
        search_path = [str(each) for each in folders if any(each in path.parents for path in own)]
        variables = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        return cls(
            __version__, {str(path): path.read_bytes() for path in own}, search_path, variables
        )

    @contextlib.contextmanager
    def unpacked(self, scratch: Path) -> Iterator[None]:
        """For the processes that start in this block. If the files are here too, they are used."""
        if self.version != __version__:
            raise InputError(f"A node has paceline {__version__}, and the driver {self.version}.")
        has_files = all(_holds(Path(name), source) for name, source in self.files.items())
        copies = {} if has_files else {references.COPIES: str(scratch)}
        folders, before = self.search_path, sys.path[:]
        with variables_set(self.variables | users_home() | copies):
            if copies:
                for name, source in self.files.items():
                    write_atomically(references.copy_of(Path(name)), source)
                folders = [str(references.copy_of(Path(each))) for each in folders]
            sys.path[:0] = folders
            try:
                yield
            finally:
                sys.path[:] = before  # Ray uses this process again, for any task.


def _is_users(path: Path) -> bool:
    homes = (Path(sysconfig.get_path("stdlib")), Path(sys.prefix, "bin"), Path(__file__).parents[2])
    return not _INSTALLED & set(path.parts) and not any(map(path.is_relative_to, homes))


def _holds(path: Path, source: bytes) -> bool:
    return os.access(path, os.R_OK) and path.read_bytes() == source

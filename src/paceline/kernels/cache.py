"""Keep compiled kernels on disk, so that a damaged or shared cache costs only a recompile.

Numba trusts its cache files, and numbers them through an index that it updates without a lock.
Here a file's name says what it was compiled for, and the file begins with a checksum.
"""

import contextlib
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import serialize
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys

from paceline.base.files import write_atomically
from paceline.base.imports import garbage_collection_paused

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(FunctionCache):
    """Numba's cache of one function, in the folder that Numba chooses, with our own files."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        self._cache_file: Any = _CheckedFiles(Path(self.cache_path), self._impl.filename_base)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba's own first loads all that its compiler needs, which takes a quarter of a second.

        Code that is already compiled needs only the runtime.
        """
        with garbage_collection_paused():
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # On a full disk the kernel still works, only uncached.
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


class _CheckedFiles:
    """One file for each key. A key holds the signature, the CPU's model and its features."""

    def __init__(self, folder: Path, stem: str) -> None:
        self._folder = folder
        self._stem = stem

    def load(self, key: Any) -> Any:
        """Return what was saved, or None if the file is missing or is not as it was written."""
        path = self._path(key)
        try:
            contents = path.read_bytes()
        except OSError:
            return None
        checksum, payload = contents[:_CHECKSUM_BYTES], contents[_CHECKSUM_BYTES:]
        return pickle.loads(payload) if checksum == _checksum(path, payload) else None

    def save(self, key: Any, data: Any) -> None:
        path = self._path(key)
        payload = serialize.dumps(data)
        write_atomically(path, _checksum(path, payload) + payload, sync=False)

    def _path(self, key: Any) -> Path:
        target = repr((key, numba.__version__, llvmlite.__version__))
        digest = hashlib.sha256(target.encode()).hexdigest()[:16]
        return self._folder / f"{self._stem}.{digest}.kernel"


def _checksum(path: Path, payload: bytes) -> bytes:
    """It covers the name too, so that another CPU's file cannot pass for this one."""
    return hashlib.sha256(path.name.encode() + payload).digest()

"""Compile kernels with Numba once, and keep them in its cache on disk."""

import functools
import hashlib
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.cpu import CPUTargetOptions

_Function = TypeVar("_Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    # Fused multiply-add and no more. Even "reassoc" compiles `isfinite` away, as x - x == 0.
    "fastmath": {"contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
# No kernel allocates. Without reference counts, passing an array costs a third as much.
if hasattr(CPUTargetOptions, "_nrt"):
    _OPTIONS["_nrt"] = False
_compiling = threading.Lock()


def helper(function: _Function) -> _Function:
    """Mark a function that only compiled code calls.

    It is always inlined. A process that has just compiled would otherwise call the helper's own
    copy, whose multiply-adds may be fused differently from those of the copy in the cache.
    """
    options = {**_OPTIONS, "no_cpython_wrapper": True, "forceinline": True}
    return cast(_Function, numba.njit(**options)(function))


class Kernel:
    """A compiled function that Python calls, with one signature for every network shape."""

    def __init__(self, function: Callable[..., Any], signature: str, nogil: bool) -> None:
        # Numba's cache notices a change to the kernel's own file, but not to the helpers it
        # calls. Its files are named after the function, so the name carries a digest of them all.
        function.__qualname__ += f"_{_source_digest()}"
        self._function = function
        self._signature = signature
        self._nogil = nogil
        self._compiled: Any = None

    def __call__(self, *arguments: Any) -> Any:
        return self.load()(*arguments)

    def load(self) -> Any:
        """Return the compiled function, from the cache if it is there."""
        if self._compiled is None:
            with _compiling:
                self._compiled = self._compiled or self._compile()
        return self._compiled

    def unchecked(self) -> Callable[..., Any]:
        """Return an entry that skips Numba's check of the argument types, for hot loops."""
        (overload,) = self.load().overloads.values()
        return cast(Callable[..., Any], overload.entry_point)

    def _compile(self) -> Any:
        jit = functools.partial(numba.njit, self._signature, nogil=self._nogil, **_OPTIONS)
        if can_cache():
            try:
                return jit(cache=True)(self._function)
            except OSError:  # The disk is full: the kernel still works, only uncached.
                return jit()(self._function)
        return jit()(self._function)


def kernel(signature: str, *, nogil: bool = False) -> Callable[[Callable[..., Any]], Kernel]:
    return lambda function: Kernel(function, signature, nogil)


def load_kernels(kernels: list[Kernel], say: Callable[[str], None]) -> None:
    """Load `kernels`, and explain the wait through `say` if any has to be compiled."""
    with event.install_listener("numba:compile", _Announcer(say)):
        for each in kernels:
            each.load()


@functools.cache
def can_cache() -> bool:
    """Whether Numba finds a folder to write to: beside the source, or the user's cache."""
    try:
        numba.njit(cache=True)(helper)
    except RuntimeError:
        return False
    return True


class _Announcer(event.Listener):
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._said = False

    def on_start(self, _: event.Event) -> None:
        if self._said:
            return
        self._said = True
        self._say(
            "Compiling the learner for this CPU, which takes about 10 s. "
            + (
                "This happens once, and serves every network shape."
                if can_cache()
                else "No cache folder is writable: set NUMBA_CACHE_DIR to do this only once."
            )
        )

    def on_end(self, _: event.Event) -> None:
        """Numba requires this method; only the start is of interest."""


@functools.cache
def _source_digest() -> str:
    here = Path(__file__)
    digest = hashlib.sha256()
    for path in [here, *sorted(here.parent.glob("fused/*.py"))]:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]

"""Compile kernels with Numba once, and keep them in a cache on disk.

A kernel is a compiled function that Python calls. A helper is one that only compiled code calls,
and is copied into each caller. A routine is compiled on its own, and kernels share it.
"""

import functools
import hashlib
import inspect
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
from numba import types
from numba.core import event, sigutils
from numba.core.ccallback import CFunc
from numba.core.cpu import CPUTargetOptions
from numba.extending import typeof_impl

from paceline.kernels.cache import KernelCache

_Function = TypeVar("_Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    # Of the fast-math options, only fused multiply-add is safe. Numba computes `isfinite(x)` as
    # x - x == 0, which even "reassoc" would simplify to True.
    "fastmath": {"contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
# No kernel allocates, so Numba's runtime is turned off. Without its reference counts, passing an
# array costs a third as much.
if hasattr(CPUTargetOptions, "_nrt"):
    _OPTIONS["_nrt"] = False
_compile_lock = threading.RLock()


def helper(function: _Function) -> _Function:
    """Mark a function that only compiled code calls.

    It is always inlined. A process that has just compiled would otherwise call the helper's own
    copy, whose multiply-adds may be fused differently from those of the copy in the cache.
    """
    options = {**_OPTIONS, "no_cpython_wrapper": True, "forceinline": True}
    return cast(_Function, numba.njit(**options)(function))


class Kernel:
    """A compiled function that Python calls, with one signature for every network shape."""

    def __init__(
        self,
        function: Callable[..., Any],
        signature: Any,
        nogil: bool = False,
        routines: Sequence["Kernel"] = (),
    ) -> None:
        # The cache's files are named after the function. So the name carries a digest of the
        # kernel's source, and of the helpers that it may call.
        function.__qualname__ += f"_{_source_digest(Path(inspect.getfile(function)).parent)}"
        self._function = function
        self._signature = signature
        self._nogil = nogil
        self._routines = routines
        self._compiled: Any = None

    def __call__(self, *arguments: Any) -> Any:
        return self.load()(*arguments)

    def load(self) -> Any:
        """Return the compiled function, from the cache if it is there."""
        if self._compiled is None:
            with _compile_lock:
                if self._compiled is None:  # Another thread may have compiled it meanwhile.
                    self._compiled = self._compile()
        return self._compiled

    def unchecked(self) -> Callable[..., Any]:
        """Return the kernel without Numba's check of the argument types, for hot loops."""
        (overload,) = self.load().overloads.values()
        return cast(Callable[..., Any], overload.entry_point)

    def _compile(self) -> Any:
        for each in self._routines:
            each.load()
        dispatcher = numba.njit(nogil=self._nogil, **_OPTIONS)(self._function)
        self._attach_cache(dispatcher)
        dispatcher.compile(self._signature)
        dispatcher.disable_compile()
        return dispatcher

    def _attach_cache(self, uncompiled: Any) -> None:
        """Do what Numba's `cache=True` does, with our own kind of cache."""
        if can_cache():
            uncompiled._cache = KernelCache(self._function)


class Routine(Kernel):
    """A C function of pointers and numbers, which kernels find by its name when they are loaded.

    A large helper that is called in many places takes long to compile. A routine is compiled once.
    """

    @functools.cached_property
    def declaration(self) -> Any:
        """The routine's type in a kernel that calls it."""
        arguments, result = sigutils.normalize_signature(self._signature)
        name = f"paceline_{self._function.__qualname__}"
        return types.ExternalFunction(name, result(*arguments))

    def _compile(self) -> Any:
        # Numba's runtime stays on here, because `carray` needs it to make an array of a pointer.
        options = {name: _OPTIONS[name] for name in ("fastmath", "error_model")}
        signature = sigutils.normalize_signature(self._signature)
        compiled = CFunc(self._function, signature, locals={}, options=options)
        self._attach_cache(compiled)
        compiled.compile()
        llvmlite.binding.add_symbol(self.declaration.symbol, compiled.address)
        return compiled


typeof_impl.register(Routine, lambda routine, _context: routine.declaration)


def kernel(
    signature: Any, *, nogil: bool = False, routines: Sequence[Kernel] = ()
) -> Callable[[Callable[..., Any]], Kernel]:
    """Mark a function as a `Kernel`, which is compiled for Numba's `signature` on first use.

    `routines` must list every routine that it calls.
    """
    return lambda function: Kernel(function, signature, nogil, routines)


def routine(signature: Any) -> Callable[[Callable[..., Any]], Routine]:
    return lambda function: Routine(function, signature)


def load_kernels(kernels: list[Kernel], notify: Callable[[str], None]) -> None:
    """Load `kernels`, and explain the wait through `notify` if any has to be compiled."""
    with event.install_listener("numba:compile", _CompileNotifier(notify)):
        for each in kernels:
            each.load()


@functools.cache
def can_cache() -> bool:
    """Whether Numba finds a folder to write to: beside the source, or the user's cache."""
    try:
        numba.njit(cache=True)(helper)  # Any function of this folder will do. It is not compiled.
    except RuntimeError:
        return False
    return True


class _CompileNotifier(event.Listener):
    """Tells the user once that Numba has started to compile."""

    def __init__(self, notify: Callable[[str], None]) -> None:
        self._notify = notify
        self._has_notified = False

    def on_start(self, _: event.Event) -> None:
        if self._has_notified:
            return
        self._has_notified = True
        if can_cache():
            advice = "This happens once, and serves every network shape."
        else:
            advice = "No cache folder is writable: set NUMBA_CACHE_DIR to do this only once."
        self._notify(f"Compiling the learner for this CPU, which takes about 10 s. {advice}")

    def on_end(self, _: event.Event) -> None:
        """Numba requires this method; only the start is of interest."""


@functools.cache
def _source_digest(kernel_folder: Path) -> str:
    """Hash the files whose helpers a kernel may call: this package's, and its own folder's."""
    digest = hashlib.sha256()
    for path in sorted({*Path(__file__).parent.rglob("*.py"), *kernel_folder.glob("*.py")}):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]

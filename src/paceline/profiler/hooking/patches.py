"""Put hooks on the classes of libraries as they are imported, and take them off again."""

import contextlib
import functools
import inspect
import operator
import sys
import weakref
from types import FunctionType, ModuleType
from typing import Any

from paceline.profiler.hooking import env_packages, hooks, targets
from paceline.profiler.hooking.targets import MethodHooks

_undo: contextlib.ExitStack | None = None
"""Closing this undoes every patch other than a hook. It is None while nothing is installed."""
_patched_modules: set[str] = set()
_base_classes: dict[type, MethodHooks] = {}
"""Those of `targets.BASE_CLASSES` that have been imported."""
_hooked_methods: weakref.WeakKeyDictionary[type, dict[str, bool]] = weakref.WeakKeyDictionary()
"""By class and method name, True if the class defined the method, and False if it inherited it."""


def install() -> None:
    """Patch the target modules that are loaded, and each of the others when it is imported."""
    global _undo
    if _undo is None:
        _undo = contextlib.ExitStack()
        _watch_imports()
        for name in targets.MODULES:
            module = sys.modules.get(name)
            if module is not None:
                _patch_module(name, module)


def uninstall() -> None:
    global _undo
    undo = _undo
    _undo = None
    for cls, methods in list(_hooked_methods.items()):
        for name, was_own in methods.items():
            method: Any = vars(cls).get(name)
            if hooks.is_hook(method):
                _restore(cls, name, method.__wrapped__ if was_own else None)
    _hooked_methods.clear()
    _base_classes.clear()
    _patched_modules.clear()
    if undo is not None:
        undo.close()


@functools.cache  # Import hooks cannot be removed, so they are registered only once.
def _watch_imports() -> None:
    from wrapt import register_post_import_hook

    for name in targets.MODULES:
        register_post_import_hook(functools.partial(_patch_module, name), name)


def _patch_module(name: str, module: ModuleType) -> None:
    if _undo is None or name in _patched_modules:
        return
    _patched_modules.add(name)
    for table, hook_class in (
        (targets.BASE_CLASSES, _hook_with_subclasses),
        (targets.SINGLE_CLASSES, _hook_methods),
    ):
        for class_name, methods in table.get(name, {}).items():
            cls = getattr(module, class_name, None)
            if isinstance(cls, type):
                hook_class(cls, methods)
    for function_name, hook in targets.FUNCTIONS.get(name, {}).items():
        _hook_function(module, function_name, hook)
    if name in targets.CLOUDPICKLE_MODULES:
        _keep_hooks_out_of_pickles(module)
    if name == targets.OPTIMIZER_MODULE and hasattr(module, "register_optimizer_step_post_hook"):
        handle = module.register_optimizer_step_post_hook(hooks.after_optimizer_step)
        _undo.callback(handle.remove)


def _hook_function(module: ModuleType, name: str, hook: hooks.Hook) -> None:
    original = vars(module).get(name)
    if isinstance(original, FunctionType) and not hooks.is_hook(original):
        hooked = hook(original)
        for importer in list(sys.modules.values()):
            if type(importer) is ModuleType and vars(importer).get(name) is original:
                _replace(importer, name, hooked)


def _hook_with_subclasses(base: type, methods: MethodHooks) -> None:
    _base_classes[base] = methods
    original = vars(base).get("__init_subclass__")

    def init_subclass(cls: type, /, **kwargs: Any) -> None:
        if original is None:
            super(base, cls).__init_subclass__(**kwargs)  # type: ignore[arg-type]
        else:
            original.__get__(None, cls)(**kwargs)
        _hook_like_its_base(cls)

    _replace(base, "__init_subclass__", classmethod(init_subclass))
    pending = [base]
    while pending:
        cls = pending.pop(0)
        _hook_like_its_base(cls)
        pending += type.__subclasses__(cls)


def _hook_like_its_base(cls: type) -> None:
    """Use the hooks of the nearest base class, since old Gym's `VectorEnv` is also an `Env`."""
    for ancestor in cls.__mro__:
        if ancestor in _base_classes:
            _hook_methods(cls, _base_classes[ancestor])
            if "step" in _base_classes[ancestor]:
                env_packages.note_class(cls)
            return


def _hook_methods(cls: Any, methods: MethodHooks) -> None:
    for name, hook in methods.items():
        method = inspect.getattr_static(cls, name, None)
        is_own = name in vars(cls)
        if hooks.is_hook(method):
            if not is_own:
                continue
            method = vars(cls)[name].__wrapped__  # A nearer base class may call for another hook.
        if isinstance(method, FunctionType) and _is_worth_timing(method):
            _hooked_methods.setdefault(cls, {}).setdefault(name, is_own)
            type.__setattr__(cls, name, hook(method))


def _is_worth_timing(method: FunctionType) -> bool:
    is_from_gym = str(method.__module__).partition(".")[0] in ("gymnasium", "gym")
    only_forwards = is_from_gym and method.__qualname__ in targets.FORWARDING_GYM_METHODS
    return not only_forwards and not inspect.iscoroutinefunction(method)


def _keep_hooks_out_of_pickles(cloudpickle: Any) -> None:
    """Pickle a hooked method as the original, and hook its class again when it is unpickled.

    This matters for the classes of `__main__`, which cloudpickle copies with their methods.
    """
    original_reducer = getattr(getattr(cloudpickle, "Pickler", None), "reducer_override", None)
    original_set_state = getattr(cloudpickle, "_class_setstate", None)
    if original_reducer is None or original_set_state is None:
        return

    def reducer_override(pickler: Any, value: Any) -> Any:
        if hooks.is_hook(value):
            # A reducer must return a call. This one is `(original,)[0]`, which needs no paceline.
            return operator.getitem, ((value.__wrapped__,), 0)
        return original_reducer(pickler, value)

    @functools.wraps(original_set_state)
    def set_state_and_hook(cls: type, state: Any) -> Any:
        result = original_set_state(cls, state)
        _hook_like_its_base(cls)
        return result

    _replace(cloudpickle.Pickler, "reducer_override", reducer_override)
    _replace(cloudpickle, "_class_setstate", set_state_and_hook)


def _replace(owner: Any, name: str, value: Any) -> None:
    """Set an attribute until `uninstall` is called."""
    assert _undo is not None
    _undo.callback(_restore, owner, name, vars(owner).get(name))
    setattr(owner, name, value)


def _restore(owner: Any, name: str, original: Any) -> None:
    """Put an attribute back. An `original` of None means that `owner` had no such attribute."""
    if original is None:
        delattr(owner, name)
    else:
        setattr(owner, name, original)

"""Put hooks on the classes of libraries as they are imported, and take them off again."""

import contextlib
import functools
import inspect
import operator
import sys
import weakref
from types import FunctionType, ModuleType
from typing import Any

from paceline.profiler import hooks

_Methods = dict[str, hooks.Hook]
_ENV: _Methods = {"step": hooks.single_step, "reset": hooks.reset, "render": hooks.render}
_VECTOR: _Methods = {**_ENV, "step": hooks.vector_step, "step_wait": hooks.vector_step}
_TORCHRL: _Methods = {"reset": hooks.reset}
_TORCHRL |= dict.fromkeys(("step", "step_and_maybe_reset"), hooks.torchrl_step)


def _waits(*names: str) -> _Methods:
    return dict.fromkeys(names, hooks.wait)


_FAMILIES: dict[str, dict[str, _Methods]] = {
    "gymnasium.core": {"Env": _ENV},
    "gymnasium.vector.vector_env": {"VectorEnv": _VECTOR},
    "gym.core": {"Env": _ENV},
    "gym.vector.vector_env": {"VectorEnv": _VECTOR},
    "dm_env": {"Environment": _ENV},
    "dm_control.mujoco.engine": {"Physics": {"render": hooks.render}},
    "stable_baselines3.common.vec_env.base_vec_env": {"VecEnv": _VECTOR},
    "stable_baselines3.common.base_class": {"BaseAlgorithm": {"train": hooks.update}},
    "torchrl.envs.common": {"EnvBase": _TORCHRL},
}
"""By module, the classes that are hooked with all their subclasses, now and later."""
_CLASSES: dict[str, dict[str, _Methods]] = {
    "paceline.ppo.fused.learner": {"FusedLearner": {"update": hooks.update}},
    "paceline.ppo.torch.learner": {"TorchLearner": {"update": hooks.update}},
    "multiprocessing.connection": {"Connection": _waits("recv", "recv_bytes")},
    "multiprocessing.process": {"BaseProcess": _waits("join")},
    "multiprocessing.queues": {"Queue": _waits("get"), "SimpleQueue": _waits("get")},
    "multiprocessing.synchronize": {"Condition": _waits("wait")},
    "selectors": {"PollSelector": _waits("select"), "SelectSelector": _waits("select")},
    "subprocess": {"Popen": _waits("wait", "communicate")},
    "threading": {
        "Thread": {**_waits("join"), "_delete": hooks.thread_end},
        "Condition": _waits("wait"),
    },
}
_PICKLERS = [f"{home}cloudpickle.cloudpickle" for home in ("", "ray.", "joblib.externals.")]
_FORWARDING = {"Wrapper.step", "OrderEnforcing.step", "PassiveEnvChecker.step"}
"""Gymnasium's, which take less time than a hook would."""
_OPTIMIZERS = "torch.optim.optimizer"

_undo: contextlib.ExitStack | None = None
_patched_modules: set[str] = set()
_families: dict[type, _Methods] = {}
_hooked: weakref.WeakKeyDictionary[type, dict[str, bool]] = weakref.WeakKeyDictionary()
"""For each method, whether the class had it of its own."""


def install() -> None:
    global _undo
    if _undo is None:
        _undo = contextlib.ExitStack()
        _watch_imports()
        for name in _modules():
            if (module := sys.modules.get(name)) is not None:
                _patch(name, module)


def uninstall() -> None:
    global _undo
    undo, _undo = _undo, None
    for owner, methods in list(_hooked.items()):
        for name, was_own in methods.items():
            if hooks.is_hook(hook := vars(owner).get(name)):
                _restore(owner, name, hook.__wrapped__ if was_own else None)  # type: ignore[union-attr]
    for record in (_hooked, _families, _patched_modules):
        record.clear()
    if undo is not None:
        undo.close()


def _modules() -> list[str]:
    return [*_FAMILIES, *_CLASSES, *_PICKLERS, _OPTIMIZERS]


@functools.cache
def _watch_imports() -> None:
    from wrapt import register_post_import_hook

    for name in _modules():
        register_post_import_hook(functools.partial(_patch, name), name)


def _patch(name: str, module: ModuleType) -> None:
    if _undo is None or name in _patched_modules:
        return
    _patched_modules.add(name)
    for class_name, methods in {**_FAMILIES.get(name, {}), **_CLASSES.get(name, {})}.items():
        if isinstance(owner := getattr(module, class_name, None), type):
            (_hook_family if name in _FAMILIES else _hook_methods)(owner, methods)
    if name in _PICKLERS:
        _keep_hooks_out_of_pickles(module)
    if name == _OPTIMIZERS and hasattr(module, "register_optimizer_step_post_hook"):
        _undo.callback(module.register_optimizer_step_post_hook(hooks.after_optimizer_step).remove)


def _hook_family(base: type, methods: _Methods) -> None:
    _families[base], own = methods, vars(base).get("__init_subclass__")

    def init_subclass(cls: type, /, **kwargs: Any) -> None:
        inherited = super(base, cls).__init_subclass__  # type: ignore[arg-type]
        (inherited if own is None else own.__get__(None, cls))(**kwargs)
        _hook_member(cls)

    _replace(base, "__init_subclass__", classmethod(init_subclass))
    members = [base]
    for member in members:
        _hook_member(member)
        members += type.__subclasses__(member)


def _hook_member(cls: type) -> None:
    """The nearest family decides: old Gym's vector environments are also its environments."""
    if base := next((each for each in cls.__mro__ if each in _families), None):
        _hook_methods(cls, _families[base])


def _hook_methods(cls: Any, methods: _Methods) -> None:
    for name, hook in methods.items():
        method, is_own = inspect.getattr_static(cls, name, None), name in vars(cls)
        if hooks.is_hook(method):
            if not is_own:
                continue
            method = vars(cls)[name].__wrapped__
        if isinstance(method, FunctionType) and _is_worth_timing(method):
            _hooked.setdefault(cls, {}).setdefault(name, is_own)
            type.__setattr__(cls, name, hook(method))


def _is_worth_timing(method: FunctionType) -> bool:
    is_gyms = str(method.__module__).partition(".")[0] in ("gymnasium", "gym")
    only_forwards = is_gyms and method.__qualname__ in _FORWARDING
    return not only_forwards and not inspect.iscoroutinefunction(method)


def _keep_hooks_out_of_pickles(cloudpickle: Any) -> None:
    """A class of `__main__` is pickled with its methods. It goes bare, and is hooked on arrival."""
    reduce, set_state = (
        getattr(getattr(cloudpickle, "Pickler", None), "reducer_override", None),
        getattr(cloudpickle, "_class_setstate", None),
    )
    if reduce is None or set_state is None:
        return

    def reducer_override(pickler: Any, value: Any) -> Any:
        if hooks.is_hook(value):
            return operator.getitem, ((value.__wrapped__,), 0)
        return reduce(pickler, value)

    @functools.wraps(set_state)
    def set_state_and_hook(cls: type, state: Any) -> Any:
        result = set_state(cls, state)
        _hook_member(cls)
        return result

    _replace(cloudpickle.Pickler, "reducer_override", reducer_override)
    _replace(cloudpickle, "_class_setstate", set_state_and_hook)


def _replace(owner: Any, name: str, value: Any) -> None:
    assert _undo is not None
    _undo.callback(_restore, owner, name, vars(owner).get(name))
    setattr(owner, name, value)


def _restore(owner: Any, name: str, value: Any) -> None:
    if value is None:
        delattr(owner, name)
    else:
        setattr(owner, name, value)

"""Reduce the three layouts of a trainer file to one behaviour's flat keys.

1. `behaviors: {NAME: {hyperparameters: {...}, network_settings: {...}, ...}}`, beside
   `default_settings` and sections for the whole run.
2. `behaviors: {NAME: {batch_size: ..., ...}}`, with flat keys.
3. `default:` and a section for each behaviour at the top, with flat keys.
"""

from typing import Any

from paceline.base.errors import InputError, brief, did_you_mean
from paceline.settings.schema import FIELDS

Keys = dict[str, Any]

_DEFAULT = "default"
_LIFTED = ("hyperparameters", "network_settings", "memory")
_RUN_SECTIONS = ("env_settings", "checkpoint_settings", "torch_settings")
_TELLTALES = {"trainer", "trainer_type", "buffer_size", "hidden_units", "max_steps", *_LIFTED}
_SIGNALS, _EXTRINSIC = "reward_signals", "extrinsic"
_NOT_BEHAVIORS = {
    *(*_LIFTED, _SIGNALS, "self_play", "behavioral_cloning", "curriculum"),
    *(*_RUN_SECTIONS, "engine_settings", "environment_parameters", "parameter_randomization"),
}


def is_trainer_file(data: dict[Any, Any]) -> bool:
    if {"behaviors", "default_settings", _DEFAULT} & set(data):
        return True
    sections = (each for key, each in data.items() if str(key).replace("-", "_") not in FIELDS)
    return any(isinstance(each, dict) and _TELLTALES & set(each) for each in sections)


def keys_of(data: dict[Any, Any], behavior: Any) -> tuple[str, Keys]:
    """The chosen behaviour's name, and all the keys that apply to it."""
    is_nested = "behaviors" in data or "default_settings" in data
    rest = _section("the file", data) if is_nested else {}
    behaviors = _section("behaviors", rest.pop("behaviors", None) if is_nested else data)
    _refuse_strays(behaviors)
    defaults = rest.pop("default_settings", None) or behaviors.get(_DEFAULT)
    name = _choose([each for each in behaviors if each != _DEFAULT], defaults, behavior)
    keys, own = _flatten(_DEFAULT, defaults), _flatten(name, behaviors.get(name))
    if _DEFAULT in behaviors and any(key.startswith(_SIGNALS) for key in own):
        # In the older layouts, a behaviour's reward signals replace the default's.
        keys = {key: value for key, value in keys.items() if not key.startswith(_SIGNALS)}
    for title in _RUN_SECTIONS:
        section = _section(title, rest.pop(title, None))
        rest |= {f"{title}.{key}": value for key, value in section.items()}
    keys |= own
    for key in keys:
        if rest.get(key) is not None:
            raise InputError(f"it sets {key} both at the top and for {name}. Keep one.")
    return name, {**rest, **keys}


def _refuse_strays(behaviors: Keys) -> None:
    """A key that is indented too little would pass for a behaviour that was not chosen."""
    for name, section in behaviors.items():
        if name in _NOT_BEHAVIORS or not isinstance(section, dict | None):
            raise InputError(
                f"{brief(name)} stands where a behaviour should: a name with its keys indented "
                "beneath it. Check the indentation."
            )


def _choose(names: list[str], defaults: Any, behavior: Any) -> str:
    offered = [*names, _DEFAULT] if defaults is not None else names
    if not offered:
        raise InputError("it holds no behaviour.")
    if behavior is None and len(names) <= 1:
        return offered[0]
    if behavior is not None and str(behavior) in offered:
        return str(behavior)
    listed = ", ".join(name[:60] for name in offered[:40]) + ", ..." * (len(offered) > 40)
    if behavior is None:
        raise InputError(f"it holds several behaviours: {listed}. Choose one with --behavior.")
    nearest = did_you_mean(behavior, offered)
    raise InputError(f"it has no behaviour {brief(behavior)}, only {listed}.{nearest}")


def _flatten(title: str, section: Any) -> Keys:
    keys: Keys = {}
    for key, value in _section(title, section).items():
        if key in _LIFTED:
            found = _flatten(key, value)
            found |= {"use_recurrent": value is not None} if key == "memory" else {}
        elif key == _SIGNALS:
            found = _reward_keys(value)
        else:
            found = {"trainer_type" if key == "trainer" else key: value}
        for repeated in keys.keys() & found.keys():
            raise InputError(f"{title} sets {repeated} twice. Keep one.")
        keys |= found
    return keys


def _reward_keys(section: Any) -> Keys:
    signals = _section(_SIGNALS, section)
    extrinsic = _section(_EXTRINSIC, signals.pop(_EXTRINSIC, None))
    return {
        **{f"{_SIGNALS}.{name}": True for name in signals},
        **{f"{_SIGNALS}.{_EXTRINSIC}.{key}": value for key, value in extrinsic.items()},
    }


def _section(title: str, value: Any) -> Keys:
    if not isinstance(value, dict | None):
        raise InputError(f"{title} must hold `name: value` lines, but holds {brief(value)}.")
    keys: Keys = {}
    for key, each in (value or {}).items():
        if (name := str(key).strip()) in keys:
            raise InputError(f"{title} sets {name} twice. Keep one.")
        keys[name] = each
    return keys

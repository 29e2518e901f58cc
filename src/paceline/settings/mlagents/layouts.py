"""Reduce the three layouts of an ML-Agents trainer file to a flat dict for each behaviour.

1. `behaviors: {NAME: {hyperparameters: {...}, network_settings: {...}, ...}}`, beside
   `default_settings` and sections for the whole run.
2. `behaviors: {NAME: {batch_size: ..., ...}}`, with flat keys.
3. `default:` and a section for each behaviour at the top, with flat keys.
"""

from typing import Any, NamedTuple

from paceline.base.errors import InputError, did_you_mean, short_repr
from paceline.settings.multi_agent import ANY_OTHER
from paceline.settings.schema import Schema

Keys = dict[str, Any]
"""The keys of a trainer file with their values."""

DEFAULT = ANY_OTHER
_REWARD_SIGNALS = "reward_signals"
_EXTRINSIC = "extrinsic"
# The keys inside these sections are treated as the behaviour's own, as in the flat layouts.
_FLATTENED_SECTIONS = ("hyperparameters", "network_settings", "memory")
# These sections apply to the whole run. Their keys are named `section.key`.
_RUN_SECTIONS = ("engine_settings", "env_settings", "checkpoint_settings", "torch_settings")
# A section that has one of these keys is taken to describe a behaviour.
_TYPICAL_BEHAVIOR_KEYS = {
    *_FLATTENED_SECTIONS,
    "trainer",
    "trainer_type",
    "buffer_size",
    "hidden_units",
    "max_steps",
}
# These are ML-Agents' own sections, so none of them is the name of a behaviour.
_SECTION_NAMES = {
    *_FLATTENED_SECTIONS,
    *_RUN_SECTIONS,
    _REWARD_SIGNALS,
    "self_play",
    "behavioral_cloning",
    "curriculum",
    "environment_parameters",
    "parameter_randomization",
}
_MAX_LISTED_NAMES = 40


def is_trainer_file(data: dict[Any, Any], schema: Schema) -> bool:
    """Tell a parsed ML-Agents trainer file from a file of paceline's own settings."""
    if {"behaviors", "default_settings", DEFAULT} & set(data):
        return True
    sections = (data[key] for key in data if str(key).replace("-", "_") not in schema.fields)
    return any(isinstance(each, dict) and _TYPICAL_BEHAVIOR_KEYS & set(each) for each in sections)


class Sections(NamedTuple):
    of_run: Keys
    behaviors: Keys
    """Each behaviour's own section, as the file has it."""
    defaults: Any
    """The section that all behaviours start from, or None."""
    is_old_layout: bool

    def all_names(self) -> list[str]:
        """The behaviours, followed by `DEFAULT` if the file has a section for any other."""
        names = [*self.behaviors] if self.defaults is None else [*self.behaviors, DEFAULT]
        if not names:
            raise InputError("it holds no behaviour.")
        return names

    def choose(self, requested: Any) -> str:
        """`requested` may be None if the file has only one behaviour."""
        available = self.all_names()
        if requested is None and len(self.behaviors) <= 1:
            return available[0]
        if requested is not None and str(requested) in available:
            return str(requested)
        listed = ", ".join(name[:60] for name in available[:_MAX_LISTED_NAMES])
        if len(available) > _MAX_LISTED_NAMES:
            listed += ", ..."
        if requested is None:
            raise InputError(f"it holds several behaviours: {listed}. Choose one with --behavior.")
        hint = did_you_mean(requested, available)
        raise InputError(f"it has no behaviour {short_repr(requested)}, only {listed}.{hint}")

    def keys_of(self, name: str) -> Keys:
        """All the keys that apply to a behaviour: its own, the defaults, and the run's."""
        keys = _flatten(DEFAULT, self.defaults)
        own_keys = _flatten(name, self.behaviors.get(name))
        if self.is_old_layout and any(key.startswith(_REWARD_SIGNALS) for key in own_keys):
            # There, a behaviour's reward signals replace all those of `default`.
            keys = {key: each for key, each in keys.items() if not key.startswith(_REWARD_SIGNALS)}
        keys |= own_keys
        for key in keys:
            if self.of_run.get(key) is not None:
                raise InputError(f"it sets {key} both at the top and for {name}. Keep one.")
        return {**self.of_run, **keys}


def sections_of(data: dict[Any, Any]) -> Sections:
    if "behaviors" in data or "default_settings" in data:
        top_level = _section("the file", data)
        behaviors = _section("behaviors", top_level.pop("behaviors", None))
    else:
        top_level = {}
        behaviors = _section("behaviors", data)
    _refuse_misplaced_keys(behaviors)
    is_old_layout = DEFAULT in behaviors
    old_defaults = behaviors.pop(DEFAULT, None)
    defaults = top_level.pop("default_settings", None)
    if not defaults and old_defaults is not None:
        defaults = old_defaults
    for title in _RUN_SECTIONS:
        section = _section(title, top_level.pop(title, None))
        top_level |= {f"{title}.{key}": value for key, value in section.items()}
    return Sections(top_level, behaviors, defaults, is_old_layout)


def _refuse_misplaced_keys(behaviors: Keys) -> None:
    """A key that is indented too little would look like another behaviour, and be ignored."""
    for name, section in behaviors.items():
        if name in _SECTION_NAMES or not isinstance(section, dict | None):
            raise InputError(
                f"{short_repr(name)} stands where a behaviour should: a name with its keys "
                "indented beneath it. Check the indentation."
            )


def _flatten(title: str, section: Any) -> Keys:
    """Bring the keys of a behaviour and of its subsections to one level."""
    keys: Keys = {}
    for key, value in _section(title, section).items():
        if key in _FLATTENED_SECTIONS:
            new_keys = _flatten(key, value)
            if key == "memory":
                new_keys["use_recurrent"] = value is not None
        elif key == _REWARD_SIGNALS:
            new_keys = _flatten_reward_signals(value)
        elif key == "trainer":
            new_keys = {"trainer_type": value}
        else:
            new_keys = {key: value}
        repeated = [new_key for new_key in new_keys if new_key in keys]
        if repeated:
            raise InputError(f"{title} sets {repeated[0]} twice. Keep one.")
        keys |= new_keys
    return keys


def _flatten_reward_signals(section: Any) -> Keys:
    """Keep the keys of the extrinsic signal. Of the others, record only that they are present."""
    signals = _section(_REWARD_SIGNALS, section)
    extrinsic = _section(_EXTRINSIC, signals.pop(_EXTRINSIC, None))
    return {
        **{f"{_REWARD_SIGNALS}.{name}": True for name in signals},
        **{f"{_REWARD_SIGNALS}.{_EXTRINSIC}.{key}": value for key, value in extrinsic.items()},
    }


def _section(title: str, content: Any) -> Keys:
    """Check that a section is a mapping or empty, and return a copy whose keys are strings."""
    if not isinstance(content, dict | None):
        raise InputError(f"{title} must hold `name: value` lines, but holds {short_repr(content)}.")
    keys: Keys = {}
    for key, value in (content or {}).items():
        name = str(key).strip()
        if name in keys:
            raise InputError(f"{title} sets {name} twice. Keep one.")
        keys[name] = value
    return keys

"""Say what each key of an entry of RL Zoo's means in paceline's settings."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from paceline.base.errors import InputError, did_you_mean, short_repr
from paceline.settings.fields import Field
from paceline.settings.values import Expected, boolean, count, parse
from paceline.settings.zoo.arguments import as_arguments, normalize_settings, policy_settings
from paceline.settings.zoo.literals import Name, as_dict

_SCHEDULES = {"learning_rate": "lr_schedule", "clip_range": "clip_schedule"}
ONLY_PPO_TAKES_IMAGES = "only PPO takes images"
_ONLY_FOR_GSDE = "it is only for gSDE"
_WITHOUT_EFFECT = {
    "sde_sample_freq": _ONLY_FOR_GSDE,
    "use_sde_at_warmup": _ONLY_FOR_GSDE,
    "optimize_memory_usage": "there is one kind of replay buffer",
    "verbose": "training always shows its progress",
    "stats_window_size": "means are of the last 100 episodes",
}
_GSDE_POLICY_KWARGS = ("use_expln", "full_std", "clip_mean", "squash_output")
_LACKING = {
    "replay_buffer_class": "there is one kind of replay buffer, and no HER",
    "replay_buffer_kwargs": "there is one kind of replay buffer, and no HER",
    "callback": "SB3's callbacks need an SB3 model",
    "vec_env_wrapper": "there is no VecEnv to wrap",
}
_ATARI_WRAPPER = "stable_baselines3.common.atari_wrappers.AtariWrapper"
_ATARI_WRAPPER_KWARGS = {
    "noop_max": "noop_max",
    "frame_skip": "frame_skip",
    "terminal_on_life_loss": "terminal_on_life_loss",
    "clip_reward": "clip_reward",
    "action_repeat_probability": "sticky_actions",
}


class Row(NamedTuple):
    """What became of one key, or of a part of its value."""

    source: str
    settings: Mapping[str, Any] = {}
    """They are as a user would give them, and may include `steps`."""
    remark: str = ""
    """Why the key gives no setting."""
    is_refused: bool = False


class Entry:
    """`fields` are the algorithm's settings. `is_atari` says that paceline runs the game itself."""

    def __init__(
        self, keys: Mapping[str, Any], fields: Mapping[str, Field], is_atari: bool
    ) -> None:
        self._keys = keys
        self._fields = fields
        self._is_atari = is_atari
        self._uses_gsde = str(keys.get("use_sde")).lower() == "true"

    def rows(self) -> list[Row]:
        rows = []
        for key, value in self._keys.items():
            source = f"{key}: {short_repr(value)}"
            try:
                rows += [self._checked(row) for row in self._rows_of(key, value, source)]
            except Expected as expected:
                rows.append(_refusal(source, f"it must be {expected.rule}.{expected.hint}"))
            except InputError as error:
                rows.append(_refusal(source, str(error)))
        return rows

    def _checked(self, row: Row) -> Row:
        for name, value in row.settings.items():
            if name != "steps" and name not in self._fields:
                hint = did_you_mean(name, self._fields)
                return _refusal(row.source, f"this algorithm has no setting {name}.{hint}")
            parse(name, count() if name == "steps" else self._fields[name].parser, value)
        return row

    def _rows_of(self, key: str, value: Any, source: str) -> Iterator[Row]:
        if value is None:
            yield Row(source, remark="it is empty")
        elif key in _WITHOUT_EFFECT:
            yield Row(source, remark=_WITHOUT_EFFECT[key])
        elif key in _LACKING:
            yield _refusal(source, _LACKING[key])
        elif key == "use_sde":
            yield (
                _refusal(source, "there is no gSDE")
                if boolean(value)
                else Row(source, {}, "it is off")
            )
        elif key == "n_timesteps":
            yield Row(source, {"steps": count()(value)})
        elif key == "policy":
            yield self._policy(value, source)
        elif key == "policy_kwargs":
            yield from self._policy_kwargs(as_dict(value))
        elif key == "normalize":
            settings, left_over = normalize_settings(value)
            yield Row(source, settings)
            yield from _without_settings(key, left_over)
        elif key in ("noise_type", "noise_std"):
            yield self._noise(key, source)
        elif key == "env_wrapper":
            yield from self._wrappers(value if isinstance(value, list) else [value])
        elif key == "monitor_kwargs":
            arguments = as_dict(value)
            yield Row(source, {"log_info": arguments.pop("info_keywords", [])})
            yield from _without_settings(key, arguments)
        elif key == "train_freq" and "episode" in str(value):
            yield _refusal(source, "train_freq counts steps, and not episodes")
        elif is_linear_schedule(key, value):
            yield self._schedule(key, value, source)
        else:
            yield Row(source, {key: value})

    def _policy(self, name: Any, source: str) -> Row:
        if name not in ("MlpPolicy", "CnnPolicy", "MultiInputPolicy"):
            return _refusal(source, "a policy class of SB3's needs an SB3 model")
        if name == "CnnPolicy" and "encoder" not in self._fields:
            return _refusal(source, ONLY_PPO_TAKES_IMAGES)
        return Row(source, remark="the observations choose the network")

    def _policy_kwargs(self, arguments: dict[str, Any]) -> Iterator[Row]:
        for key, value in arguments.items():
            source = f"policy_kwargs: {as_arguments({key: value})}"
            # With gSDE, log_std_init is that of other noise. Without it, SAC has no such weight.
            is_gsdes_std = key == "log_std_init" and (self._uses_gsde or key not in self._fields)
            settings, left_over = policy_settings({key: value}, self._fields)
            if key in _GSDE_POLICY_KWARGS or is_gsdes_std:
                yield Row(source, remark=_ONLY_FOR_GSDE)
            elif left_over or isinstance(settings.get("encoder"), Name):
                yield _refusal(source, "there is no setting for it")
            else:
                yield Row(source, settings, "" if settings else "it is always so")

    def _noise(self, key: str, source: str) -> Row:
        kind = self._keys.get("noise_type")
        if kind is None:
            return Row(source, remark="there is no noise_type")
        if "noise_std" not in self._keys:
            return _refusal(source, "it needs noise_std")
        if key == "noise_std":
            return Row(source, remark="it is a part of action_noise")
        return Row(source, {"action_noise": f"{str(kind).strip()} {self._keys['noise_std']}"})

    def _schedule(self, key: str, value: str, source: str) -> Row:
        if key == "clip_range_vf" and value == self._keys.get("clip_range"):
            return Row(source, {key: "same"})
        if key not in _SCHEDULES:
            return _refusal(source, f"only {' and '.join(_SCHEDULES)} have a schedule of their own")
        return Row(source, {key: value.removeprefix("lin_"), _SCHEDULES[key]: "linear"})

    def _wrappers(self, items: list[Any]) -> Iterator[Row]:
        wrappers = []
        for item in items:
            has_arguments = isinstance(item, dict) and len(item) == 1
            name, arguments = next(iter(item.items())) if has_arguments else (item, None)
            if not isinstance(name, str):
                raise Expected("a list of wrappers, each a name or `name: {argument: value}`")
            if name == _ATARI_WRAPPER and self._is_atari:
                yield from _atari_wrapper(as_dict(arguments or {}))
                continue
            reference = name if ":" in name else ":".join(name.rsplit(".", 1))
            wrappers.append({reference: arguments} if arguments else reference)
        if wrappers:
            yield Row("env_wrapper", {"wrappers": wrappers})


def is_linear_schedule(key: str, value: Any) -> bool:
    return key in (*_SCHEDULES, "clip_range_vf") and str(value).startswith("lin_")


def _atari_wrapper(arguments: dict[str, Any]) -> Iterator[Row]:
    """A game has all of this wrapper's steps built in. Only clipping rewards is off by default."""
    settings = {"clip_reward": True}
    for key, name in _ATARI_WRAPPER_KWARGS.items():
        if key in arguments:
            settings[name] = arguments.pop(key)
    yield Row("env_wrapper: AtariWrapper", settings)
    yield from _without_settings("AtariWrapper", arguments)


def _without_settings(owner: str, arguments: dict[str, Any]) -> Iterator[Row]:
    for key, value in arguments.items():
        yield _refusal(f"{owner}: {as_arguments({key: value})}", "there is no setting for it")


def _refusal(source: str, reason: str) -> Row:
    return Row(source, remark=reason.removesuffix("."), is_refused=True)

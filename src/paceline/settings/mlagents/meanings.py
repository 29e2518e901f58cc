"""What each key of a trainer file means here. The defaults are those of ML-Agents' PPO."""

from collections.abc import Callable
from typing import Any, NamedTuple

from paceline.base.errors import InputError, brief, did_you_mean
from paceline.settings.mlagents.layouts import Keys, keys_of
from paceline.settings.schema import FIELDS
from paceline.settings.structures import LINEAR_TO, MAX_LAYERS
from paceline.settings.values import BOOLEANS, Expected, Parser, boolean, choice, count, parse

RECIPE = "ml-agents"
_EXTRINSIC = "reward_signals.extrinsic"

# A key, with the setting that takes its value as it is, and its default. None is no default.
_RENAMED: dict[str, tuple[str, Any]] = {
    "batch_size": ("batch_size", 1024),
    "learning_rate": ("learning_rate", 3e-4),
    "beta": ("ent_coef", 5e-3),
    "epsilon": ("clip_range", 0.2),
    "lambd": ("gae_lambda", 0.95),
    "num_epoch": ("n_epochs", 3),
    "normalize": ("normalize_obs", False),
    f"{_EXTRINSIC}.gamma": ("gamma", 0.99),
    f"{_EXTRINSIC}.strength": ("reward_scale", 1.0),
    "time_horizon": ("time_horizon", 64),
    "threaded": ("overlap", None),
    "torch_settings.device": ("device", None),
}
# A key, with its setting and the value at which `linear` ends.
_SCHEDULES = {
    "learning_rate_schedule": ("lr_schedule", 1e-10),
    "epsilon_schedule": ("clip_schedule", 0.1),
    "beta_schedule": ("ent_schedule", 1e-5),
}
_ENCODERS = {"simple": "simple", "nature_cnn": "nature", "resnet": "impala"}

# What paceline does not have. Each is refused unless it is empty or false.
_ABSENT = {
    "self_play": "self-play",
    **dict.fromkeys(("behavioral_cloning", "pretraining"), "behavioural cloning"),
    **dict.fromkeys(("reward_signals.curiosity", "use_curiosity"), "curiosity"),
    "reward_signals.rnd": "RND",
    "reward_signals.gail": "GAIL",
    "curriculum": "curricula",
    **dict.fromkeys(
        ("environment_parameters", "parameter_randomization"),
        "curricula or randomised environment parameters",
    ),
    **dict.fromkeys(
        ("init_path", "checkpoint_settings.initialize_from"), "reader for ML-Agents' weights"
    ),
    "deterministic": "training without sampled actions",
    "checkpoint_settings.inference": "inference mode but `paceline eval`",
}
# What changes no learning, by the reason. A name that ends in a dot covers a section.
_UNUSED = {
    "No meaning outside Unity": (
        *("engine_settings", "env_settings.", "goal_conditioning_type", "framework", "debug"),
    ),
    "Not used, as every iteration is logged and one checkpoint is kept up to date": (
        *("summary_freq", "checkpoint_interval", "keep_checkpoints", "even_checkpoints"),
    ),
    "Not used, see --out and --resume": (
        *("checkpoint_settings.", "output_path", "summary_path", "model_path"),
    ),
    "Switched off in the file": (
        *("memory_size", "sequence_length", "curiosity_strength", "curiosity_enc_size"),
    ),
    "Not used by ML-Agents either": (
        f"{_EXTRINSIC}.network_settings",
        f"{_EXTRINSIC}.encoding_size",
        "gamma",
    ),
}
_FIXED = (
    f"The recipe {RECIPE} adds swish, clipped values and unclipped gradients, unless --recipe "
    "names another."
)
_DIFFERENCES = (
    "Still unlike ML-Agents: advantages are standardised by minibatch, a continuous action is not "
    "divided by 3, an LSTM comes before the hidden layers, and more. See docs/ml-agents.md."
)


class Translation(NamedTuple):
    settings: dict[str, Any]
    steps: int
    rollout_size: int
    notes: tuple[str, ...]


def translate(data: dict[Any, Any], file_name: str, behavior: Any) -> Translation:
    name, keys = keys_of(data, behavior)
    reader = _Reader(keys)
    _refuse_absent(reader)
    steps = reader.take("max_steps", count(), 500_000)
    reader.note("steps", f"{steps:,}")
    rollout_size = reader.take("buffer_size", count(), 10_240)
    reader.note("n_steps * n_envs", f"{rollout_size:,}")
    for key, (setting, default) in _renamed(reader).items():
        if (value := reader.take(key, FIELDS[setting].metadata["parser"], default)) is not None:
            reader.set(setting, value)
    _read_schedules(reader)
    _read_network(reader)
    if (n_envs := reader.take("env_settings.num_envs", count(1, 65_536), 1)) > 1:
        reader.set("n_envs", n_envs)
    if (seed := reader.take("env_settings.seed", count(-1), -1)) >= 0:
        reader.set("seed", seed)
    notes = (
        f"{file_name} is an ML-Agents trainer file. Behaviour {name}, before any flags:",
        *reader.table(),
        _FIXED,
        *_unused(reader),
        _DIFFERENCES,
    )
    return Translation(reader.settings, steps, rollout_size, notes)


class _Reader:
    """Takes keys out one by one, and remembers what came of each."""

    def __init__(self, keys: Keys) -> None:
        self.left = {key: value for key, value in keys.items() if value is not None}
        self.settings: dict[str, Any] = {}
        self.asked: list[str] = []
        self._rows: list[tuple[str, str]] = []
        self._source = ""

    def take(self, key: str, parser: Callable[[Any], Any], default: Any) -> Any:
        self.asked.append(key)
        is_given = key in self.left
        value = parse(key, parser, self.left.pop(key)) if is_given else default
        short = key.removeprefix("reward_signals.")
        self._source = f"{short}: {_shown(value)}" + ("" if is_given else " (default)")
        return value

    def note(self, name: str, value: str) -> None:
        """Say what came of the key that was taken last."""
        self._rows.append((self._source, f"{name} = {value}"))

    def set(self, setting: str, value: Any) -> None:
        self.settings[setting] = FIELDS[setting].metadata["parser"](value)
        self.note(setting, _shown(value))

    def table(self) -> list[str]:
        width = max(len(source) for source, _ in self._rows)
        return [f"  {source:<{width}}  ->  {result}" for source, result in self._rows]


def _shown(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _refuse_absent(reader: _Reader) -> None:
    trainer = reader.take("trainer_type", lambda value: str(value).strip().lower(), "ppo")
    if trainer != "ppo":
        raise InputError(f"its trainer is {brief(trainer.upper())}, and paceline has only PPO.")
    for key, feature in _ABSENT.items():
        value = reader.take(key, lambda value: value, None)
        is_empty = value is None or value == "" or (value == {} and key != "self_play")
        if not is_empty and BOOLEANS.get(str(value).strip().lower(), True):
            raise InputError(
                f"it sets {key}, but paceline has no {feature}. Remove that to train without."
            )


def _renamed(reader: _Reader) -> dict[str, tuple[str, Any]]:
    """Files from before reward signals have a plain `gamma`."""
    newer = f"{_EXTRINSIC}.gamma"
    is_older = "gamma" in reader.left and newer not in reader.left
    return {"gamma" if is_older and key == newer else key: each for key, each in _RENAMED.items()}


def _read_schedules(reader: _Reader) -> None:
    default = "linear"
    for key, (setting, end) in _SCHEDULES.items():
        shape = reader.take(key, choice("constant", "linear"), default)
        reader.set(setting, shape if shape == "constant" else f"{LINEAR_TO}{end}")
        default = shape if setting == "lr_schedule" else default  # The other two follow it.


def _read_network(reader: _Reader) -> None:
    width = reader.take("hidden_units", count(1, 65_536), 128)
    reader.set("features_dim", width)
    reader.set("net_arch", [width] * reader.take("num_layers", count(0, MAX_LAYERS), 2))
    reader.set("encoder", _ENCODERS[reader.take("vis_encode_type", _encoder, "simple")])
    reader.set("shared", "all" if reader.take("shared_critic", boolean, False) else "none")
    if reader.take("use_recurrent", boolean, False):
        reader.set("lstm_hidden_size", reader.take("memory_size", _memory_size, 128) // 2)
        reader.set("sequence_length", reader.take("sequence_length", count(), 64))


_encoder: Parser[str] = choice(*_ENCODERS)


def _memory_size(value: Any) -> int:
    size = count(2, 32_768)(value)
    if size % 2:
        raise Expected("even, since it counts both of the LSTM's states")
    return size


def _unused(reader: _Reader) -> list[str]:
    """Account for the keys that are left, or refuse them."""
    lines, left = [], list(reader.left)
    for reason, names in _UNUSED.items():
        sections = tuple(name for name in names if name.endswith("."))
        if found := [key for key in left if key in names or key.startswith(sections)]:
            lines.append(f"{reason}: {', '.join(found)}.")
            left = [key for key in left if key not in found]
    for key in left:
        known = [*reader.asked, *(name for names in _UNUSED.values() for name in names)]
        raise InputError(
            f"{brief(key)} is not a key of ML-Agents' PPO that paceline knows."
            + (" Pass it as a flag." if key in FIELDS else did_you_mean(key, known))
        )
    return lines

"""Translate the keys of a trainer file into settings. The defaults are those of ML-Agents' PPO."""

from collections.abc import Callable
from typing import Any, NamedTuple

from paceline.base.errors import InputError, did_you_mean, short_repr
from paceline.settings.mlagents.layouts import Keys, behavior_keys
from paceline.settings.schema import Schema
from paceline.settings.structures import LINEAR_TO, MAX_LAYERS
from paceline.settings.values import BOOLEANS, Expected, boolean, choice, count, parse

RECIPE = "ml-agents"
_EXTRINSIC = "reward_signals.extrinsic"

# These keys are settings under another name. Each maps to that setting and to ML-Agents' default.
# Where the default is None, a file without the key leaves the setting alone.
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
# Each of these keys maps to its setting and to the value at which ML-Agents' `linear` ends.
_SCHEDULES = {
    "learning_rate_schedule": ("lr_schedule", 1e-10),
    "epsilon_schedule": ("clip_schedule", 0.1),
    "beta_schedule": ("ent_schedule", 1e-5),
}
_ENCODERS = {"simple": "simple", "nature_cnn": "nature", "resnet": "impala"}

# These keys ask for a feature that paceline lacks. Each is refused unless it is empty or false.
_UNSUPPORTED = {
    "self_play": "self-play",
    "behavioral_cloning": "behavioural cloning",
    "pretraining": "behavioural cloning",
    "reward_signals.curiosity": "curiosity",
    "use_curiosity": "curiosity",
    "reward_signals.rnd": "RND",
    "reward_signals.gail": "GAIL",
    "curriculum": "curricula",
    "environment_parameters": "curricula or randomised environment parameters",
    "parameter_randomization": "curricula or randomised environment parameters",
    "init_path": "reader for ML-Agents' weights",
    "checkpoint_settings.initialize_from": "reader for ML-Agents' weights",
    "deterministic": "training without sampled actions",
    "checkpoint_settings.inference": "inference mode but `paceline eval`",
}
# These keys have no effect on learning. They are grouped by the reason that the user is given.
# A name that ends in a dot stands for all the keys of that section.
_UNUSED = {
    "No meaning outside Unity": (
        "engine_settings",
        "env_settings.",
        "goal_conditioning_type",
        "framework",
        "debug",
    ),
    "Not used, as every iteration is logged and one checkpoint is kept up to date": (
        "summary_freq",
        "checkpoint_interval",
        "keep_checkpoints",
        "even_checkpoints",
    ),
    "Not used, see --out and --resume": (
        "checkpoint_settings.",
        "output_path",
        "summary_path",
        "model_path",
    ),
    "Switched off in the file": (
        "memory_size",
        "sequence_length",
        "curiosity_strength",
        "curiosity_enc_size",
    ),
    "Not used by ML-Agents either": (
        f"{_EXTRINSIC}.network_settings",
        f"{_EXTRINSIC}.encoding_size",
        "gamma",
    ),
}
_RECIPE_NOTE = (
    f"The recipe {RECIPE} adds swish, clipped values and unclipped gradients, unless --recipe "
    "names another."
)
_DIFFERENCES_NOTE = (
    "Still unlike ML-Agents: advantages are standardised by minibatch, a continuous action is not "
    "divided by 3, an LSTM comes before the hidden layers, and more. See docs/ml-agents.md."
)


class Translation(NamedTuple):
    """A trainer file in paceline's terms."""

    settings: dict[str, Any]
    steps: int
    rollout_size: int
    """ML-Agents' `buffer_size`: the steps in a rollout, summed over all environments."""
    notes: tuple[str, ...]
    """The lines that tell the user what became of each key."""


def translate(data: dict[Any, Any], file_name: str, behavior: Any, schema: Schema) -> Translation:
    """Translate one behaviour of a parsed trainer file. It may be None if there is only one."""
    name, keys = behavior_keys(data, behavior)
    reader = _Reader(keys, schema)
    _refuse_unsupported(reader)
    steps = reader.take("max_steps", count(), 500_000)
    reader.add_row("steps", f"{steps:,}")
    rollout_size = reader.take("buffer_size", count(), 10_240)
    reader.add_row("n_steps * n_envs", f"{rollout_size:,}")
    for key, (setting, default) in _renamed_keys(reader).items():
        value = reader.take(key, schema.fields[setting].parser, default)
        if value is not None:
            reader.set(setting, value)
    _read_schedules(reader)
    _read_network(reader)
    n_envs = reader.take("env_settings.num_envs", count(1, 65_536), 1)
    if n_envs > 1:
        reader.set("n_envs", n_envs)
    seed = reader.take("env_settings.seed", count(-1), -1)  # To ML-Agents, -1 means no seed.
    if seed >= 0:
        reader.set("seed", seed)
    notes = (
        f"{file_name} is an ML-Agents trainer file. Behaviour {name}, before any flags:",
        *reader.table(),
        _RECIPE_NOTE,
        *_explain_unused_keys(reader),
        _DIFFERENCES_NOTE,
    )
    return Translation(reader.settings, steps, rollout_size, notes)


class _Reader:
    """Consumes a behaviour's keys one by one, and builds a table of what each was turned into."""

    def __init__(self, keys: Keys, schema: Schema) -> None:
        self.schema = schema
        self.remaining = {key: value for key, value in keys.items() if value is not None}
        self.settings: dict[str, Any] = {}
        self.known_keys: list[str] = []
        self._rows: list[tuple[str, str]] = []
        self._last_taken = ""

    def take(self, key: str, parser: Callable[[Any], Any], default: Any) -> Any:
        """Remove `key` and return its parsed value, or return `default` if the file lacks it."""
        self.known_keys.append(key)
        is_given = key in self.remaining
        value = parse(key, parser, self.remaining.pop(key)) if is_given else default
        self._last_taken = f"{key.removeprefix('reward_signals.')}: {_as_text(value)}"
        if not is_given:
            self._last_taken += " (default)"
        return value

    def add_row(self, name: str, value: str) -> None:
        """Record in the table that the key which was taken last became `name = value`."""
        self._rows.append((self._last_taken, f"{name} = {value}"))

    def set(self, setting: str, value: Any) -> None:
        """Store a setting, and record that it came from the key which was taken last."""
        self.settings[setting] = self.schema.fields[setting].parser(value)
        self.add_row(setting, _as_text(value))

    def table(self) -> list[str]:
        width = max(len(source) for source, _ in self._rows)
        return [f"  {source:<{width}}  ->  {result}" for source, result in self._rows]


def _as_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _refuse_unsupported(reader: _Reader) -> None:
    trainer = reader.take("trainer_type", lambda value: str(value).strip().lower(), "ppo")
    if trainer != "ppo":
        raise InputError(
            f"its trainer is {short_repr(trainer.upper())}, and paceline follows only PPO's files."
        )
    for key, feature in _UNSUPPORTED.items():
        value = reader.take(key, lambda value: value, None)
        # Even an empty `self_play` section switches self-play on.
        is_empty = value is None or value == "" or (value == {} and key != "self_play")
        is_false = BOOLEANS.get(str(value).strip().lower()) is False
        if not is_empty and not is_false:
            raise InputError(
                f"it sets {key}, but paceline has no {feature}. Remove that to train without."
            )


def _renamed_keys(reader: _Reader) -> dict[str, tuple[str, Any]]:
    """`_RENAMED` for this file. Those from before ML-Agents had reward signals say just `gamma`."""
    nested_gamma = f"{_EXTRINSIC}.gamma"
    if nested_gamma in reader.remaining or "gamma" not in reader.remaining:
        return _RENAMED
    return {("gamma" if key == nested_gamma else key): entry for key, entry in _RENAMED.items()}


def _read_schedules(reader: _Reader) -> None:
    default = "linear"
    for key, (setting, end) in _SCHEDULES.items():
        shape = reader.take(key, choice("constant", "linear"), default)
        reader.set(setting, shape if shape == "constant" else f"{LINEAR_TO}{end}")
        if setting == "lr_schedule":
            default = shape  # The other two schedules default to that of the learning rate.


def _read_network(reader: _Reader) -> None:
    width = reader.take("hidden_units", count(1, 65_536), 128)
    reader.set("features_dim", width)
    n_layers = reader.take("num_layers", count(0, MAX_LAYERS), 2)
    reader.set("net_arch", [width] * n_layers)
    encoder = reader.take("vis_encode_type", choice(*_ENCODERS), "simple")
    reader.set("encoder", _ENCODERS[encoder])
    is_shared = reader.take("shared_critic", boolean, False)
    reader.set("shared", "all" if is_shared else "none")
    if reader.take("use_recurrent", boolean, False):
        reader.set("lstm_hidden_size", reader.take("memory_size", _memory_size, 128) // 2)
        reader.set("sequence_length", reader.take("sequence_length", count(), 64))


def _memory_size(value: Any) -> int:
    size = count(2, 32_768)(value)
    if size % 2:
        raise Expected("even, since it counts both of the LSTM's states")
    return size


def _explain_unused_keys(reader: _Reader) -> list[str]:
    """Say why the remaining keys are not used, and refuse any that is unknown."""
    lines = []
    unexplained = list(reader.remaining)
    for reason, names in _UNUSED.items():
        sections = tuple(name for name in names if name.endswith("."))
        found = [key for key in unexplained if key in names or key.startswith(sections)]
        if found:
            lines.append(f"{reason}: {', '.join(found)}.")
            unexplained = [key for key in unexplained if key not in found]
    if unexplained:
        key = unexplained[0]
        known = [*reader.known_keys, *(name for names in _UNUSED.values() for name in names)]
        hint = " Pass it as a flag." if key in reader.schema.fields else did_you_mean(key, known)
        raise InputError(
            f"{short_repr(key)} is not a key of ML-Agents' PPO that paceline knows.{hint}"
        )
    return lines

"""Translate the keys of one behaviour into settings. The defaults are those of ML-Agents."""

from typing import Any

from paceline.base.errors import InputError, short_repr
from paceline.settings.mlagents.layouts import Keys
from paceline.settings.mlagents.reader import Reader
from paceline.settings.structures import LINEAR_TO, MAX_LAYERS
from paceline.settings.values import BOOLEANS, Expected, boolean, choice, count, real

EXTRINSIC = "reward_signals.extrinsic"

# These keys are settings under another name. Each maps to that setting and to ML-Agents' default.
# Where the default is None, a file without the key leaves the setting alone.
_RENAMED_FOR_BOTH: dict[str, tuple[str, Any]] = {
    "learning_rate": ("learning_rate", 3e-4),
    "normalize": ("normalize_obs", False),
    f"{EXTRINSIC}.strength": ("reward_scale", 1.0),
    "threaded": ("overlap", None),
}
_RENAMED_FOR_PPO: dict[str, tuple[str, Any]] = {
    "batch_size": ("batch_size", 1024),
    "beta": ("ent_coef", 5e-3),
    "epsilon": ("clip_range", 0.2),
    "lambd": ("gae_lambda", 0.95),
    "num_epoch": ("n_epochs", 3),
    "time_horizon": ("time_horizon", 64),
}
_RENAMED_FOR_SAC: dict[str, tuple[str, Any]] = {
    "batch_size": ("batch_size", 128),
    "buffer_size": ("buffer_size", 50_000),
    "tau": ("tau", 0.005),
    "save_replay_buffer": ("save_replay_buffer", False),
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
    "curriculum": "reader for curricula outside environment_parameters",
    "parameter_randomization": "reader for samplers outside environment_parameters",
    "init_path": "reader for ML-Agents' weights",
    "checkpoint_settings.initialize_from": "reader for ML-Agents' weights",
    "deterministic": "training without sampled actions",
    "checkpoint_settings.inference": "inference mode but `paceline eval`",
}


def pop_trainer(keys: Keys) -> str:
    """Remove `trainer_type` from a behaviour's keys, and return its algorithm."""
    given = keys.pop("trainer_type", None)
    trainer = "ppo" if given is None else str(given).strip().lower()
    if trainer not in ("ppo", "sac"):
        raise InputError(
            f"its trainer is {short_repr(trainer.upper())}, and paceline follows only the files of "
            "PPO and SAC."
        )
    return trainer


def read_behavior(reader: Reader) -> tuple[int, int | None]:
    """Fill in the reader's settings. Return the budget, and for PPO the samples of an update."""
    _refuse_unsupported(reader)
    steps = reader.take("max_steps", count(), 500_000)
    reader.add_row("steps", f"{steps:,}")
    # Files from before ML-Agents had reward signals say just `gamma`.
    has_plain_gamma = "gamma" in reader.remaining and f"{EXTRINSIC}.gamma" not in reader.remaining
    reader.rename("gamma" if has_plain_gamma else f"{EXTRINSIC}.gamma", "gamma", 0.99)
    _rename_each(reader, _RENAMED_FOR_BOTH)
    if reader.schema.algorithm == "sac":
        _read_sac(reader)
        return steps, None
    return steps, _read_ppo(reader)


def _refuse_unsupported(reader: Reader) -> None:
    for key, feature in _UNSUPPORTED.items():
        value = reader.take(key, lambda value: value, None)
        # Even an empty `self_play` section switches self-play on.
        is_empty = value is None or value == "" or (value == {} and key != "self_play")
        is_false = BOOLEANS.get(str(value).strip().lower()) is False
        if not is_empty and not is_false:
            raise InputError(
                f"it sets {key}, but paceline has no {feature}. Remove that to train without."
            )


def _rename_each(reader: Reader, renamed: dict[str, tuple[str, Any]]) -> None:
    for key, (setting, default) in renamed.items():
        reader.rename(key, setting, default)


def _read_ppo(reader: Reader) -> int:
    rollout_size: int = reader.take("buffer_size", count(), 10_240)
    reader.add_row("samples in an update", f"{rollout_size:,}")
    _rename_each(reader, _RENAMED_FOR_PPO)
    shape = _read_schedule(reader, "learning_rate_schedule", "linear")
    _read_schedule(reader, "epsilon_schedule", shape)
    _read_schedule(reader, "beta_schedule", shape)
    width = reader.take("hidden_units", count(1, 65_536), 128)
    reader.set("features_dim", width)
    _read_layers(reader, width)
    encoder = reader.take("vis_encode_type", choice(*_ENCODERS), "simple")
    reader.set("encoder", _ENCODERS[encoder])
    is_shared = reader.take("shared_critic", boolean, False)
    reader.set("shared", "all" if is_shared else "none")
    if reader.take("use_recurrent", boolean, False):
        reader.set("lstm_hidden_size", reader.take("memory_size", _memory_size, 128) // 2)
        reader.set("sequence_length", reader.take("sequence_length", count(), 64))
    return rollout_size


def _read_sac(reader: Reader) -> None:
    if reader.take("use_recurrent", boolean, False):
        raise InputError(
            "it gives SAC a memory, which only paceline's PPO can have. Remove that, or use PPO."
        )
    _rename_each(reader, _RENAMED_FOR_SAC)
    # ML-Agents also waits for one minibatch.
    first_steps = reader.take("buffer_init_steps", count(0), 0)
    reader.set("learning_starts", max(first_steps, reader.settings["batch_size"]))
    steps_per_update = reader.take("steps_per_update", real(1e-6), 1.0)
    reader.set("gradient_steps", f"{1 / steps_per_update:.6g} per step")
    reader.set("ent_coef", f"auto_{reader.take('init_entcoef', real(0, above=True), 1.0)}")
    _read_schedule(reader, "learning_rate_schedule", "constant")
    width = reader.take("hidden_units", count(1, 65_536), 128)
    reader.add_row("the width of a layer", width)
    _read_layers(reader, width)


def _read_schedule(reader: Reader, key: str, default: str) -> str:
    setting, end = _SCHEDULES[key]
    shape: str = reader.take(key, choice("constant", "linear"), default)
    reader.set(setting, shape if shape == "constant" else f"{LINEAR_TO}{end}")
    return shape


def _read_layers(reader: Reader, width: int) -> None:
    reader.set("net_arch", [width] * reader.take("num_layers", count(0, MAX_LAYERS), 2))


def _memory_size(value: Any) -> int:
    size = count(2, 32_768)(value)
    if size % 2:
        raise Expected("even, since it counts both of the LSTM's states")
    return size

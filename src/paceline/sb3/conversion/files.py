"""Read SB3's zips and `VecNormalize` files. This is the only code that unpickles a user's file."""

import contextlib
import importlib
import importlib.util
import json
import pickle
import re
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stable_baselines3.common.vec_env import VecNormalize

from paceline.base.errors import InputError, short_repr
from paceline.base.sb3_zips import is_sb3_zip, with_zip_suffix_if_absent
from paceline.base.text import cannot_read
from paceline.base.warnings import warn

MAX_UNPACKED_BYTES = 2_000_000_000
# A zip does not name its algorithm. The module of its policy's class tells those of sb3-contrib.
# The others are told by the first of these keys that its data has.
_CLASSES_BY_MODULE = {
    "sb3_contrib.ars.policies": "ARS",
    "sb3_contrib.common.maskable.policies": "MaskablePPO",
    "sb3_contrib.common.recurrent.policies": "RecurrentPPO",
    "sb3_contrib.crossq.policies": "CrossQ",
    "sb3_contrib.qrdqn.policies": "QRDQN",
    "sb3_contrib.tqc.policies": "TQC",
}
_CLASSES_BY_KEY = {
    "cg_max_steps": "TRPO",
    "clip_range": "PPO",
    "gae_lambda": "A2C",
    "exploration_rate": "DQN",
    "target_policy_noise": "TD3",
    "target_entropy": "SAC",
}
CLASS_NAMES = ("PPO", "MaskablePPO", "SAC", "TD3", "DQN")
_STAND_INS = {"learning_rate": 3e-4, "clip_range": 0.2}
"""For each schedule that may be a pickled function, the number that replaces it."""


def sb3_class(name: str) -> Any:
    """SB3's own class, and not the drop-in, even under `python -m paceline.sb3`."""
    package = "sb3_contrib" if name == "MaskablePPO" else "stable_baselines3"
    if importlib.util.find_spec(package) is None:
        raise InputError("A policy with action masks needs sb3-contrib: pip install sb3-contrib")
    found = getattr(importlib.import_module(package), name)
    return next(each for each in found.__mro__ if each.__module__.startswith(package))


def refusal_of_algorithm(name: str) -> InputError:
    return InputError(f"{name} cannot be converted. Only {', '.join(CLASS_NAMES)} can.")


def read_model(path: Path) -> Any:
    path = with_zip_suffix_if_absent(path)
    _require_readable(path)
    if not is_sb3_zip(path):
        raise InputError(f"{path} is not a model that SB3 saved, or is cut off.")
    with _explaining_errors(path), zipfile.ZipFile(path) as archive:
        if sum(each.file_size for each in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"{path} unpacks to more than {MAX_UNPACKED_BYTES:,} bytes.")
        data = json.loads(archive.read("data"))
        by_key = (name for key, name in _CLASSES_BY_KEY.items() if key in data)
        name = _CLASSES_BY_MODULE.get(data["policy_class"].get("__module__"))
        name = name or next(by_key, "This zip's algorithm")
        if name not in CLASS_NAMES:
            raise refusal_of_algorithm(name)
        # The buffer is not needed, and its class may be HER's, which needs an environment.
        replaced: dict[str, Any] = {"replay_buffer_class": None, "replay_buffer_kwargs": {}}
        if not _is_from_this_python(archive):
            replaced |= _stand_ins_for_functions(data)
        return sb3_class(name).load(path, device="cpu", custom_objects=replaced)


def _is_from_this_python(archive: zipfile.ZipFile) -> bool:
    if "system_info.txt" not in archive.namelist():
        return False
    version = re.search(rb"Python: (\d+)\.(\d+)", archive.read("system_info.txt"))
    return version is not None and tuple(map(int, version.groups())) == sys.version_info[:2]


def _stand_ins_for_functions(data: dict[str, Any]) -> dict[str, Any]:
    """Calling a function that another version of Python has pickled can crash this one."""
    replaced: dict[str, Any] = {"lr_schedule": None, "exploration_schedule": None}
    for name, stand_in in {**_STAND_INS, "clip_range_vf": None}.items():
        if "function" in str(data.get(name)):
            replaced[name] = stand_in
            warn(
                f"{name} is a function from another version of Python, which cannot be read. The "
                f"actions are the same, but further training takes {name}={stand_in}."
            )
    return replaced


def statistics_near(zip_path: Path) -> Path | None:
    """A file that seems to be `VecNormalize`'s, beside the zip or where RL Zoo keeps it."""
    candidates = [*zip_path.parent.glob("*.pkl"), *zip_path.parent.glob("*/vecnormalize.pkl")]
    return next((each for each in candidates if "normalize" in each.name.lower()), None)


def read_vec_normalize(path: Path) -> VecNormalize:
    _require_readable(path)
    with _explaining_errors(path), path.open("rb") as file:
        found = pickle.load(file)
    if not isinstance(found, VecNormalize):
        raise InputError(
            f"{path} holds {short_repr(found)}, and not what VecNormalize.save writes."
        )
    return found


def _require_readable(path: Path) -> None:
    try:
        path.open("rb").close()
    except OSError as error:
        raise cannot_read(path, error) from None


@contextlib.contextmanager
def _explaining_errors(path: Path) -> Iterator[None]:
    """Unpickling a damaged file can raise an exception of any type."""
    try:
        yield
    except InputError:
        raise
    except ModuleNotFoundError as error:
        raise InputError(
            f"{path} needs the module {error.name}. Install it, or put it on PYTHONPATH."
        ) from error
    except Exception as error:
        raise InputError(
            f"{path} is damaged, or this version of SB3 cannot read it: {short_repr(error)}"
        ) from error

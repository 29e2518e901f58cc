"""The package versions and the hardware that a run records."""

import functools
import hashlib
import os
import platform
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

from paceline.base.version import __version__
from paceline.settings.config import ENV_DIGEST
from paceline.timing import system

_ALWAYS_RECORDED = ("numpy", "numba", "gymnasium")
_RECORDED_IF_IMPORTED = (
    "mujoco",
    "dm_control",
    "Box2D",
    "gym",
    "stable_baselines3",
    "torch",
    "ale_py",
)


def provenance(env: str | None = None) -> dict[str, Any]:
    packages = [*_ALWAYS_RECORDED, *(name for name in _RECORDED_IF_IMPORTED if name in sys.modules)]
    return {
        "versions": {
            "paceline": __version__,
            "python": platform.python_version(),
            **{name: _version(name) for name in packages},
            **_digest_of_env(env),
        },
        "hardware": {
            "cpu": system.cpu_name() or platform.processor() or platform.machine(),
            "cores": os.cpu_count(),
            "memory_gb": round(system.installed_bytes() / 1e9),
            "system": f"{platform.system()} {platform.machine()}",
        },
    }


def _digest_of_env(env: str | None) -> dict[str, str]:
    """Hash the file of `file.py:name`, or of `module:name` if that module has been imported."""
    place = (env or "").rpartition(":")[0]
    file = place if place.endswith(".py") else getattr(sys.modules.get(place), "__file__", None)
    digest = source_digest(file)
    return {} if digest is None else {ENV_DIGEST: digest}


def source_digest(file: str | None) -> str | None:
    """Return a short hash of a module's file, or None if it has no file on disk."""
    if not file or not Path(file).is_file():
        return None
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()[:12]


@functools.cache
def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "unknown"

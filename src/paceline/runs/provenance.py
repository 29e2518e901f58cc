"""The package versions and the hardware that a run records."""

import functools
import os
import platform
import sys
from importlib import metadata
from typing import Any

from paceline.base.version import __version__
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


def provenance() -> dict[str, Any]:
    packages = [*_ALWAYS_RECORDED, *(name for name in _RECORDED_IF_IMPORTED if name in sys.modules)]
    return {
        "versions": {
            "paceline": __version__,
            "python": platform.python_version(),
            **{name: _version(name) for name in packages},
        },
        "hardware": {
            "cpu": system.cpu_name() or platform.processor() or platform.machine(),
            "cores": os.cpu_count(),
            "memory_gb": round(system.installed_bytes() / 1e9),
            "system": f"{platform.system()} {platform.machine()}",
        },
    }


@functools.cache
def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "unknown"

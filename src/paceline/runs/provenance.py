"""The package versions and the hardware that a run records."""

import functools
import os
import platform
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from paceline.base.version import __version__

_ALWAYS = ("numpy", "numba", "gymnasium")
_IF_IMPORTED = ("mujoco", "dm_control", "Box2D", "gym", "stable_baselines3", "torch", "ale_py")


def provenance() -> dict[str, Any]:
    packages = [*_ALWAYS, *(name for name in _IF_IMPORTED if name in sys.modules)]
    return {
        "versions": {
            "paceline": __version__,
            "python": platform.python_version(),
            **{name: _version(name) for name in packages},
        },
        "hardware": {
            "cpu": _cpu_name(),
            "cores": os.cpu_count(),
            "memory_gb": round(psutil.virtual_memory().total / 1e9),
            "system": f"{platform.system()} {platform.machine()}",
        },
    }


@functools.cache
def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "unknown"


@functools.cache
def _cpu_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text(errors="replace").splitlines() if os.access(cpuinfo, os.R_OK) else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()

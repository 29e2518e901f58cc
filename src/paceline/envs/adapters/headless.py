"""Choose MuJoCo's renderer on a machine without a display."""

import ctypes
import os
import sys
from pathlib import Path

from paceline.base.errors import InputError

_LIBRARIES = {"osmesa": ("libOSMesa.so.8", "libOSMesa.so.6"), "egl": ("libEGL.so.1",)}
"""The shared libraries of each renderer. Any one of them is enough."""


def has_display() -> bool:
    return sys.platform != "linux" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ


def choose_renderer() -> None:
    """Set `MUJOCO_GL` to an installed renderer, unless there is a display or the user chose one.

    EGL is preferred with a GPU, and OSMesa without. Call this before MuJoCo is imported, which is
    when it reads the variable.
    """
    if has_display() or "MUJOCO_GL" in os.environ or "PYOPENGL_PLATFORM" in os.environ:
        return
    has_gpu = Path("/dev/nvidiactl").exists() or any(Path("/dev/dri").glob("renderD*"))
    preferred = ("egl", "osmesa") if has_gpu else ("osmesa", "egl")
    for renderer in preferred:
        if any(map(_is_installed, _LIBRARIES[renderer])):
            os.environ["MUJOCO_GL"] = renderer
            return


def require_renderer(name: str) -> None:
    """Refuse the task `name` if dm_control, which must be imported already, found no renderer."""
    if sys.modules["dm_control._render"].BACKEND in (None, "off"):
        raise InputError(
            f"{name} needs OpenGL, and there is neither a display nor a headless renderer. "
            "Install OSMesa (Debian: apt-get install libosmesa6) or EGL, and leave MUJOCO_GL unset."
        )


def _is_installed(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True

"""Choose MuJoCo's renderer where there is no display. MuJoCo reads the choice on import."""

import ctypes
import os
import sys
from pathlib import Path

from paceline.base.errors import InputError


def has_display() -> bool:
    return sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ))


def choose_renderer() -> None:
    """Set `MUJOCO_GL`, unless the user has: EGL if there is a GPU, or else OSMesa."""
    if has_display() or "MUJOCO_GL" in os.environ or "PYOPENGL_PLATFORM" in os.environ:
        return
    has_gpu = Path("/dev/nvidiactl").exists() or any(Path("/dev/dri").glob("renderD*"))
    libraries = {"osmesa": ("libOSMesa.so.8", "libOSMesa.so.6"), "egl": ("libEGL.so.1",)}
    for backend in reversed(libraries) if has_gpu else libraries:
        if any(map(_is_installed, libraries[backend])):
            os.environ["MUJOCO_GL"] = backend
            return


def require_renderer(name: str) -> None:
    """Refuse a dm_control task that has to draw, if dm_control found nothing to draw with."""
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

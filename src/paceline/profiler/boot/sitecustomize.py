"""Python imports this at start-up when this folder is on PYTHONPATH. It starts the profiler."""

import importlib.util
import os
import sys


def _import_hidden_sitecustomize() -> None:
    """Take this folder off the path, and import any other `sitecustomize` that this one hid."""
    own_folder = os.path.dirname(__file__)  # noqa: PTH120
    sys.path[:] = [entry for entry in sys.path if entry != own_folder]
    this_module = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__):
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, this_module)


def _start_profiler() -> None:
    """Start it only in the installation of Python that began the job. Another may lack paceline."""
    parts_path = os.environ.get("PACELINE_PROFILE")
    if parts_path and os.environ.get("PACELINE_PROFILE_PYTHON") == sys.prefix:
        modules_before = set(sys.modules)
        from paceline.profiler.program import start_profiling

        start_profiling(parts_path, modules_before)


_import_hidden_sitecustomize()
_start_profiler()

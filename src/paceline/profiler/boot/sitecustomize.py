"""Python imports this at start-up when this folder is on PYTHONPATH. It starts the profiler."""

import importlib.util
import os
import sys


def _start() -> None:
    here = os.path.dirname(__file__)  # noqa: PTH120
    sys.path[:] = [each for each in sys.path if each != here]
    own = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__):  # The installation's own, which this one hides.
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, own)
    parts = os.environ.get("PACELINE_PROFILE")
    if parts and os.environ.get("PACELINE_PROFILE_PYTHON") == sys.prefix:
        before = set(sys.modules)
        from paceline.profiler.program import begin

        begin(parts, before)


_start()

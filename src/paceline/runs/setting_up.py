"""The status of a run's folder before training has begun, and so before its other files change.

A new run that fails then leaves its cause. A run that has trained keeps the status that it had,
however its next set-up ends, since nothing else in its folder has changed.
"""

import contextlib
from collections.abc import Iterator

from paceline.base.errors import EnvStoppedError, InputError
from paceline.runs.folder import RunFolder
from paceline.runs.locks import FolderClaim
from paceline.runs.status import Heartbeat, StatusReader, known_state


@contextlib.contextmanager
def setting_up(folder: RunFolder, claim: FolderClaim) -> Iterator[None]:
    """Mark the folder as running while the block resets environments and compiles kernels."""
    earlier = StatusReader(folder.home).status() if folder.holds_files() else None
    heartbeat = Heartbeat(folder.home, claim)
    heartbeat.begin(earlier)
    try:
        yield
    except BaseException as error:
        with contextlib.suppress(OSError):  # A fault of the disk must not hide the real error.
            claim.require_in_place()
            if earlier is not None:
                heartbeat.write(earlier)
            elif is_failure(error):
                heartbeat.end(error)
            else:
                folder.status.unlink()
        raise


def record_early_end(folder: RunFolder, error: BaseException) -> None:
    """Write why a new run ended, if it ended outside `setting_up` or was killed within it."""
    # An unreadable status may be another program's, and a running one is another process's.
    may_replace_status = known_state(folder.home) not in (None, "running")
    if not folder.holds_files() and may_replace_status:
        Heartbeat(folder.home).end(error)


def is_failure(error: BaseException) -> bool:
    """Whether an error is the failure of a run, and not a refusal of its input or an interrupt."""
    return isinstance(error, Exception) and not isinstance(error, InputError | EnvStoppedError)

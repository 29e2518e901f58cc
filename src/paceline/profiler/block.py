"""Profile a block of code."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from paceline.base.paths import as_path
from paceline.base.variables import environment_variables
from paceline.profiler.hooking import patches
from paceline.profiler.jobs.members import JobLeader
from paceline.profiler.launch import claim_folder, variables_for_children
from paceline.runs.folder import RunFolder
from paceline.timing.account import Account


@contextlib.contextmanager
def profile(out: str | os.PathLike[str] | None = None) -> Iterator[Account]:
    """Keep the time account of a block, and of the threads and processes that it starts.

        with profile() as account:
            model.learn(10_000)
        print(account)

    The account is filled in when the block ends, however it ends.

    Args:
        out: A folder to keep `profile.json` in, for `paceline report` and `compare`.
    """
    if out is None:
        parts_path = Path(tempfile.mkdtemp(prefix="paceline-"))
        profile_path = None
    else:
        folder = RunFolder(as_path(out, "out"))
        parts_path = claim_folder(folder)
        profile_path = folder.profile
    leader = JobLeader(parts_path, profile_path, command=[])
    account = Account()
    leader_pid = os.getpid()
    with environment_variables(variables_for_children(parts_path)):
        leader.start()
        try:
            yield account
        except BaseException as error:
            leader.error = error
            raise
        finally:
            if os.getpid() == leader_pid:  # A child that was forked in the block may leave it too.
                _finish(leader, account)


def _finish(leader: JobLeader, account: Account) -> None:
    """End the job, and copy its result into the account that the block was given."""
    try:
        leader.finish()
    finally:
        leader.error = None  # Its traceback holds this frame, and so the leader.
        is_nested = leader.leave()
        if not is_nested:
            patches.uninstall()
        for field in Account.__struct_fields__:
            setattr(account, field, getattr(leader.account, field))

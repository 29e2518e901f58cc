"""Profile a block of code."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from paceline.base.paths import as_path
from paceline.base.variables import variables_set
from paceline.profiler import job, patches
from paceline.profiler.launch import claim, variables_for_children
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
    folder = None if out is None else RunFolder(as_path(out, "out"))
    parts = Path(tempfile.mkdtemp(prefix="paceline-")) if folder is None else claim(folder)
    leader = job.Leader(parts, None if folder is None else folder.profile, command=[])
    account, pid = Account(), os.getpid()
    with variables_set(variables_for_children(parts)):
        leader.start()
        try:
            yield account
        finally:
            if os.getpid() == pid:  # A child that was forked in the block may leave it too.
                _finish(leader, account)


def _finish(leader: job.Leader, account: Account) -> None:
    try:
        leader.finish()
    finally:
        if not job.leave(leader, leader.account):
            patches.uninstall()
        for field in Account.__struct_fields__:
            setattr(account, field, getattr(leader.account, field))

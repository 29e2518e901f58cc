"""`profile.json`: the time account, which says where the time of a run or a program went."""

from pathlib import Path

import msgspec

from paceline.base.errors import InputError
from paceline.base.files import write_atomically
from paceline.base.formats import parse_versioned
from paceline.base.text import read_text
from paceline.timing.account import Account

FORMAT_VERSION = 1
MAX_BYTES = 64 * 1024 * 1024
MAX_OBJECTS = 1_000_000
MAX_LANES = 10_000


class _ProfileFile(msgspec.Struct):
    account: Account


def write_profile(path: Path, account: Account) -> None:
    """Write the account, and a summary of it for other programs. Only `account` is read back."""
    data = {"format_version": FORMAT_VERSION, **account.to_dict(), "account": account}
    write_atomically(path, msgspec.json.encode(data) + b"\n")


def read_profile(path: Path) -> Account:
    return parse_profile(read_text(path, MAX_BYTES), path)


def parse_profile(text: str, path: Path) -> Account:
    """Parse a profile's text, unless it has too many JSON objects or lanes.

    A limit on bytes is not enough, because an empty object takes far more memory than its text.
    """
    if text.count("{") <= MAX_OBJECTS:
        account = parse_versioned(text, path, _ProfileFile, FORMAT_VERSION).account
        if max(len(account.lanes), len(account.processes)) <= MAX_LANES:
            return account
    raise InputError(f"{path} is beyond the limit of {MAX_LANES:,} lanes, {MAX_OBJECTS:,} objects.")

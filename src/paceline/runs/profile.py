"""`profile.json`: the time account."""

from pathlib import Path

import msgspec

from paceline.base.errors import InputError
from paceline.base.files import write_atomically
from paceline.base.formats import parse_versioned
from paceline.base.text import read_text
from paceline.timing.account import Account

FORMAT_VERSION = 1
MAX_BYTES = 64 * 1024 * 1024
MAX_OBJECTS, MAX_LANES = 1_000_000, 10_000


class _Stored(msgspec.Struct):
    account: Account


def write_profile(path: Path, account: Account) -> None:
    """The summary is there for other programs. Only `account` is read back."""
    data = {"format_version": FORMAT_VERSION, **account.to_dict(), "account": account}
    write_atomically(path, msgspec.json.encode(data) + b"\n")


def read_profile(path: Path) -> Account:
    return parse_profile(read_text(path, MAX_BYTES), path)


def parse_profile(text: str, path: Path) -> Account:
    """An empty object takes far more memory than text, so the limit in bytes is not enough."""
    if text.count("{") <= MAX_OBJECTS:
        account = parse_versioned(text, path, _Stored, FORMAT_VERSION).account
        if max(len(account.lanes), len(account.processes)) <= MAX_LANES:
            return account
    raise InputError(f"{path} is beyond the limit of {MAX_LANES:,} lanes, {MAX_OBJECTS:,} objects.")

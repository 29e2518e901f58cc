"""Open whatever holds a record: a run, a profile, a timing log or ML-Agents' timers."""

import contextlib
import io
import itertools
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from paceline.base.errors import InputError, brief, did_you_mean
from paceline.base.formats import damaged
from paceline.base.paths import as_path
from paceline.base.text import TextStream, cannot_read
from paceline.findings import diagnose
from paceline.report.occurrences import Occurrences
from paceline.report.record import Report, Run
from paceline.runs.folder import SUITE_FILE, RunFolder
from paceline.runs.profile import MAX_BYTES, parse_profile, read_profile
from paceline.settings.config import read_config
from paceline.settings.references import is_not_repeatable
from paceline.timing.account import Account
from paceline.timing.logs import read_log
from paceline.timing.timers import Timer, timers_account

if TYPE_CHECKING:
    from paceline.report.suite import SuiteReport

STANDARD_INPUT = "-"
_PROFILE = re.compile(r'\s*\{.*?"(format_version|account)"\s*:', re.DOTALL)
_TIMERS = re.compile(r'\s*\{.*?"(gauges|children|self)"\s*:', re.DOTALL)
_NOT_A_NUMBER = re.compile(r"(?<=:)\s*-?(NaN|Infinity)(?=\s*[,}])")


def report(path: str | os.PathLike[str], *, each: str | None = None) -> "Report | SuiteReport":
    """Read a record. Nothing that its files name is imported or run.

    Args:
        path: The folder of a run, a profile or a suite, a `profile.json`, ML-Agents' `timers.json`,
            or a log of `"NAME" took: 1.5ms` lines. A file may be gzipped. `-` is standard input.
        each: A name in a log, whose every occurrence is to be listed.
    """
    if each is None and (home := _suite_at(as_path(path, "path"))):
        from paceline.report.suite import SuiteReport  # Loaded late: it brings NumPy.

        return SuiteReport.read(home)
    return read_record(path, each)


def _suite_at(where: Path) -> Path | None:
    home = where.parent if where.name == SUITE_FILE else where
    return home if home.is_dir() and (home / SUITE_FILE).exists() else None


def read_record(path: str | os.PathLike[str], each: str | None = None) -> Report:
    where = as_path(path, "path")
    if _suite_at(where):
        raise InputError(f"{where} is a suite, which has no time account. Name one of its runs.")
    result = _folder(RunFolder(where)) if where.is_dir() else _file(path, where, each)
    if each is not None and result._occurrences is None:
        raise InputError(f"{where} holds totals. Only a timing log has each occurrence.")
    return result


def _folder(folder: RunFolder) -> Report:
    folder.require_run()
    account = read_profile(folder.profile)
    if not folder.config.exists() and not folder.metrics.exists():
        return _diagnosed(account, str(folder.path))
    run = Run(read_config(folder.config), folder.metrics)
    if not account.command and not is_not_repeatable(run.config.env):
        account.command = ["paceline", "train", "--config", str(folder.path / folder.config.name)]
    return _diagnosed(account, str(folder.path), run)


def _diagnosed(account: Account, label: str, run: Run | None = None) -> Report:
    account.findings = diagnose(account)
    return Report(account, label, run)


def _file(path: object, where: Path, each: str | None) -> Report:
    label = "standard input" if path == STANDARD_INPUT else str(where)
    with _opened(path, where) as file:
        stream = TextStream(file, label)
        chunks = iter(stream)
        start = "".join(itertools.islice(chunks, 2))
        chunks = itertools.chain([start], chunks)
        is_document = "took:" not in start or '"format_version"' in start[:99]
        if where.name == "profile.json" or (is_document and _PROFILE.match(start)):
            return _diagnosed(parse_profile(_whole(chunks, label), Path(label)), label)
        if where.name.endswith("timers.json") or (is_document and _TIMERS.match(start)):
            return Report(_timers(_whole(chunks, label), label), label)
        occurrences = None if each is None else Occurrences(each)
        account, broken = read_log(chunks, label, occurrences.hear if occurrences else _ignore)
    if stream.is_cut_off:
        account.notes.append(f"{label} is cut off. This is what it holds up to there.")
    if occurrences is not None and not occurrences.count:
        raise InputError(f"{label} has no {brief(each)}.{did_you_mean(each, account.spans)}")
    return Report(account, label, None, broken, occurrences)


def _ignore(_name: str, _seconds: list[float]) -> None:
    """No occurrence was asked for."""


@contextlib.contextmanager
def _opened(path: object, where: Path) -> Iterator[io.BufferedReader]:
    if path == STANDARD_INPUT:
        yield io.BufferedReader(io.FileIO(sys.stdin.fileno(), closefd=False))
        return
    try:
        file = where.open("rb")
    except OSError as error:
        raise cannot_read(where, error) from None
    with file:
        yield file


def _whole(chunks: Iterator[str], label: str) -> str:
    text = io.StringIO()
    for chunk in chunks:
        if text.write(chunk) and text.tell() > MAX_BYTES:
            raise InputError(f"{label} is larger than the limit of {MAX_BYTES:,} bytes for JSON.")
    return text.getvalue()


def _timers(text: str, label: str) -> Account:
    try:  # Python wrote it, so a gauge may be NaN, which is not JSON.
        root = msgspec.json.decode(_NOT_A_NUMBER.sub("null", text), type=Timer, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise damaged(Path(label), error, "ML-Agents' timers") from None
    return timers_account(root, label)

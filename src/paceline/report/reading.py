"""Find out what a path holds, and read it: a run, a profile, a suite or a timing file."""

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

from paceline.algorithms.table import schema_of
from paceline.base.errors import InputError, did_you_mean, short_repr
from paceline.base.formats import damaged
from paceline.base.paths import as_path
from paceline.base.sb3_zips import refuse_sb3_zip
from paceline.base.text import TextStream, cannot_read
from paceline.findings import diagnose
from paceline.report.occurrences import Occurrences
from paceline.report.run_summary import RunSummary
from paceline.report.timing_report import Report
from paceline.runs.folder import SUITE_FILE, RunFolder
from paceline.runs.profile import MAX_BYTES, parse_profile, read_profile
from paceline.runs.status import FILE_NAME as STATUS_FILE
from paceline.runs.status import StatusReader
from paceline.settings.config import read_config
from paceline.settings.env_arguments import env_arguments
from paceline.settings.references import is_not_repeatable
from paceline.timing.account import Account
from paceline.timing.data.evidence import Training
from paceline.timing.readers.logs import read_log
from paceline.timing.readers.timers import Timer, timers_account

if TYPE_CHECKING:
    from paceline.report.suite_report import SuiteReport

STANDARD_INPUT = "-"
_PROFILE_START = re.compile(r'\s*\{.*?"(format_version|account)"\s*:', re.DOTALL)
_TIMERS_START = re.compile(r'\s*\{.*?"(gauges|children|self)"\s*:', re.DOTALL)
_NOT_A_NUMBER = re.compile(r"(?<=:)\s*-?(NaN|Infinity)(?=\s*[,}])")


def report(path: str | os.PathLike[str], *, each: str | None = None) -> "Report | SuiteReport":
    """Read a run, a profile, a timing file or a suite. No code that it names is imported or run.

    Args:
        path: The folder of a run, a profile or a suite, a `profile.json`, ML-Agents' `timers.json`,
            or a log of `"NAME" took: 1.5ms` lines. A file may be gzipped. `-` is standard input.
        each: A name in a log. The report then also lists the duration of each of its occurrences.
    """
    suite = _suite_folder(as_path(path, "path")) if each is None else None
    if suite is not None:
        # This is imported late, because it imports NumPy.
        from paceline.report.suite_report import SuiteReport

        return SuiteReport.read(suite)
    return read_timing_report(path, each)


def _suite_folder(path: Path) -> Path | None:
    """Return the suite's folder, if the path is one or is the plan in one."""
    folder = path.parent if path.name == SUITE_FILE else path
    return folder if folder.is_dir() and (folder / SUITE_FILE).exists() else None


def read_timing_report(path: str | os.PathLike[str], each: str | None = None) -> Report:
    """Read anything that has a time account. The arguments are those of `report`."""
    location = as_path(path, "path")
    if _suite_folder(location):
        raise InputError(f"{location} is a suite, which has no time account. Name one of its runs.")
    if location.is_dir():
        result = _read_folder(RunFolder(location))
    else:
        result = _read_file(path, location, each)
    if each is not None and result._occurrences is None:
        raise InputError(f"{location} holds totals. Only a timing log has each occurrence.")
    return result


def _read_folder(folder: RunFolder) -> Report:
    folder.require_run()
    account = read_profile(folder.profile)
    if not folder.config.exists() and not folder.metrics.exists():
        return _report_with_findings(account, str(folder.path), folder.path)
    run = RunSummary(read_config(folder.config, schema_of), folder.metrics)
    account.training = account.training or Training(run.config.schema.algorithm)
    account.training.env_arguments = env_arguments(run.config.env, run.config.all_settings())
    if not account.command and not is_not_repeatable(run.config.env):
        account.command = ["paceline", "train", "--config", str(folder.path / folder.config.name)]
    return _report_with_findings(account, str(folder.path), folder.path, run)


def _report_with_findings(
    account: Account, source: str, home: Path | None, run: RunSummary | None = None
) -> Report:
    """`home` is the folder that may have the account's `status.json`."""
    account.findings = diagnose(account)
    status = None
    if home is not None:
        try:
            status = StatusReader(home).status()
        except InputError as error:
            account.notes.append(f"Whether it finished is unknown. {error}")
    return Report(account, source, run, _status=status)


def _read_file(path: object, location: Path, each: str | None) -> Report:
    """Read a profile, ML-Agents' timers or a log. Its name or its first text tells which it is."""
    source = "standard input" if path == STANDARD_INPUT else str(location)
    with _open(path, location) as file:
        stream = TextStream(file, source)
        chunks = iter(stream)
        start = "".join(itertools.islice(chunks, 2))
        chunks = itertools.chain([start], chunks)
        may_be_json = "took:" not in start or '"format_version"' in start[:99]
        if location.name == "profile.json" or (may_be_json and _PROFILE_START.match(start)):
            account = parse_profile(_join_chunks(chunks, source), Path(source))
            has_status = (
                location.name == "profile.json" and location.with_name(STATUS_FILE).exists()
            )
            home = location.parent if has_status else None
            return _report_with_findings(account, source, home)
        if location.name.endswith("timers.json") or (may_be_json and _TIMERS_START.match(start)):
            return Report(_parse_timers(_join_chunks(chunks, source), source), source)
        occurrences = None if each is None else Occurrences(each)
        account, broken_lines = read_log(
            chunks, source, occurrences.add if occurrences else _ignore
        )
    if stream.is_cut_off:
        account.notes.append(f"{source} is cut off. This is what it holds up to there.")
    if occurrences is not None and not occurrences.count:
        raise InputError(f"{source} has no {short_repr(each)}.{did_you_mean(each, account.spans)}")
    return Report(account, source, None, broken_lines, occurrences)


def _ignore(_name: str, _seconds: list[float]) -> None:
    """Take the place of `Occurrences.add` when no occurrences were asked for."""


@contextlib.contextmanager
def _open(path: object, location: Path) -> Iterator[io.BufferedReader]:
    if path == STANDARD_INPUT:
        yield io.BufferedReader(io.FileIO(sys.stdin.fileno(), closefd=False))
        return
    refuse_sb3_zip(location)
    try:
        file = location.open("rb")
    except OSError as error:
        raise cannot_read(location, error) from None
    with file:
        yield file


def _join_chunks(chunks: Iterator[str], source: str) -> str:
    text = io.StringIO()
    for chunk in chunks:
        text.write(chunk)
        if text.tell() > MAX_BYTES:
            raise InputError(f"{source} is larger than the limit of {MAX_BYTES:,} bytes for JSON.")
    return text.getvalue()


def _parse_timers(text: str, source: str) -> Account:
    # Python's json module wrote the file, so a gauge may be NaN, which is not valid JSON.
    try:
        root = msgspec.json.decode(_NOT_A_NUMBER.sub("null", text), type=Timer, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise damaged(Path(source), error, "ML-Agents' timers") from None
    return timers_account(root, source)

"""One folder that the page lists: a run, a profile, a recording or a suite."""

import os
import threading
from pathlib import Path
from typing import Any

from paceline.algorithms.table import schema_of
from paceline.base.errors import PacelineError
from paceline.base.text import printable
from paceline.findings import diagnose
from paceline.runs import metrics, status
from paceline.runs.curves import Curves
from paceline.runs.folder import SUITE_FILE, RunFolder
from paceline.runs.frames import layout
from paceline.runs.frames.reader import Recording
from paceline.runs.profile import read_profile
from paceline.settings import references
from paceline.settings.config import Config, read_config
from paceline.timing.display.sections import finding_title, headline, measurements
from paceline.viewer.file_checks import checked_stamp
from paceline.viewer.suites import SuiteView, json_sections

_POINTS_PER_CURVE = 600
_MAX_LANES = 9


def kinds_in(folder: Path, files: set[str], folders: set[str]) -> list[str]:
    """Return what a folder holds, given the names in it. A run may also have a recording."""
    if SUITE_FILE in files:
        return ["suite"]
    kinds = []
    if {"config.yaml", "metrics.jsonl"} <= files and files & {status.FILE_NAME, "profile.json"}:
        kinds.append("run")
    elif "profile.json" in files:
        kinds.append("profile")
    if layout.FOLDER in folders and os.path.lexists(folder / layout.FOLDER / layout.INFO_FILE):
        kinds.append("recording")
    return kinds


class Entry:
    """Reads one folder as it changes. The methods return data for the page.

    Requests arrive on several threads, so the caller must hold `lock`.
    """

    def __init__(self, key: str, path: Path) -> None:
        self.key = key
        self.folder = RunFolder(path)
        self.lock = threading.Lock()
        self.kinds: list[str] = []
        self.suite = SuiteView(key, path)
        self._frames_folder = path / layout.FOLDER
        self._status = status.StatusReader(path)
        self._frames_status = status.StatusReader(self._frames_folder)
        self._curves = Curves(self.folder.metrics, _POINTS_PER_CURVE)
        self._recording = Recording(self._frames_folder)
        self._config = Config(schema_of())
        self._config_stamp = 0
        self._last_summary: dict[str, Any] = {}
        self._last_summary_stamps: list[int] | None = None
        """While the files have these stamps, `_last_summary` is still right."""

    def summary(self) -> dict[str, Any]:
        """Return what the page's list shows about this entry."""
        name = self.key if self.key != "." else printable(self.folder.path.name)
        identity = {"key": self.key, "name": name, "kinds": self.kinds}
        try:
            return identity | (self.suite.summary() if "suite" in self.kinds else self._summary())
        except FileNotFoundError:  # The folder is being deleted, or its oldest frames are.
            return identity | (self._last_summary or {"state": "dead"})
        except (PacelineError, OSError) as error:
            return identity | {"state": "damaged", "cause": printable(str(error))}

    def _summary(self) -> dict[str, Any]:
        folder = self.folder
        frames_status = self._frames_folder / status.FILE_NAME
        files = (folder.metrics, folder.profile, folder.config, folder.status, frames_status)
        stamps = [checked_stamp(file) for file in files]
        if stamps == self._last_summary_stamps:
            return self._last_summary
        # The page asks for the curves and the details again when these two values change.
        metrics_stamp, profile_stamp, config_stamp, *_ = stamps
        data: dict[str, Any] = {
            "curves": str(metrics_stamp),
            "details": str([profile_stamp, config_stamp]),
        }
        last_write_at = max(stamps) / 1e9
        statuses = []
        if self.kinds != ["recording"]:
            statuses.append(self._status.status())
        if "recording" in self.kinds:
            data["frames"] = len(self.recording().refresh())
            last_frame_at = self._recording.last_write_at()
            statuses.append(self._frames_status.status(last_frame_at))
            last_write_at = max(last_write_at, last_frame_at)
        if "run" in self.kinds:
            data |= self._run_progress()
        main = statuses[0]
        data |= {
            "state": main.state,
            "host": main.host,
            "cause": main.cause,
            "written": last_write_at,
        }
        # A writer can die, or turn out to be alive, without any of the files changing.
        may_change = any(each.state in ("running", "dead") for each in statuses)
        self._last_summary = data
        self._last_summary_stamps = None if may_change else stamps
        return data

    def _run_progress(self) -> dict[str, Any]:
        row = metrics.last_row(self.folder.metrics)
        config = self.config()
        names = ("steps", "mean_return", "steps_per_s", "wall_s", "episodes")
        numbers = {name: row[name] for name in names if metrics.is_number(row.get(name))}
        return numbers | {
            "env": printable(references.label(config.env or "")),
            "algo": config.schema.class_name,
            "total": config.steps,
        }

    def config(self) -> Config:
        stamp = checked_stamp(self.folder.config)
        if stamp != self._config_stamp:
            self._config = read_config(self.folder.config, schema_of)
            self._config_stamp = stamp
        return self._config

    def curves(self) -> dict[str, Any]:
        """Return `{name: [steps, seconds, values]}`, where each of the three is a list."""
        checked_stamp(self.folder.metrics)
        curves = self._curves.read()
        return {name: points.T.tolist() for name, points in curves.items()}

    def details(self) -> dict[str, Any]:
        """Return the time account with its findings, and a run's settings.

        Each setting is `(group, name, value, whether it differs from the default)`.
        """
        data: dict[str, Any] = {}
        if checked_stamp(self.folder.profile):
            account = read_profile(self.folder.profile)
            lanes = [lane for lane in account.lanes if lane.phases][:_MAX_LANES]
            data["account"] = {
                "headline": headline(account),
                "lanes": [
                    {
                        "name": lane.name,
                        "phases": {phase: stats.total_s for phase, stats in lane.phases.items()},
                    }
                    for lane in lanes
                ],
                "sections": json_sections(measurements(account)),
                "findings": [(finding_title(each), each) for each in diagnose(account)],
            }
        if "run" in self.kinds:
            data["settings"] = _setting_rows(self.config())
        return data

    def recording(self) -> Recording:
        checked_stamp(self._frames_folder / layout.INFO_FILE)
        return self._recording

    def frames_state(self) -> str:
        """Return the state of the recording's writer, such as "running"."""
        checked_stamp(self._frames_folder / status.FILE_NAME)
        return self._frames_status.status(self._recording.last_write_at()).state


def _setting_rows(config: Config) -> list[tuple[str, str, str, bool]]:
    values = config.to_plain() | {"algo": config.schema.algorithm}
    defaults = config.schema.plain({})
    of_run = ("env", "algo", "steps", "recipe")
    rows = [("Run", name, _setting_text(values[name]), True) for name in of_run]
    for name, field in config.schema.fields.items():
        is_changed = values[name] != defaults[name]
        rows.append((field.group.value, name, _setting_text(values[name]), is_changed))
    return rows


def _setting_text(value: object) -> str:
    """Format a setting's value, with `true`, `false` and `none` in lower case."""
    return str(value).lower() if value is None or isinstance(value, bool) else printable(str(value))

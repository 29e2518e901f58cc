"""One folder that the page lists: a run, a profile, a recording or a suite, read as it changes."""

import os
import threading
from pathlib import Path
from typing import Any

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
from paceline.settings.schema import FIELDS, Settings, to_plain
from paceline.timing.sections import finding_title, headline, measurements
from paceline.viewer.confinement import stamp
from paceline.viewer.suites import SuiteView, plain_sections

_POINTS = 600


def kinds_in(folder: Path, files: set[str], folders: set[str]) -> list[str]:
    if SUITE_FILE in files:
        return ["suite"]
    kinds = []
    if {"config.yaml", "metrics.jsonl"} <= files and files & {status.FILE_NAME, "profile.json"}:
        kinds.append("run")
    elif "profile.json" in files:
        kinds.append("profile")
    if layout.FOLDER in folders and os.path.lexists(folder / layout.FOLDER / layout.HEAD):
        kinds.append("recording")
    return kinds


class Entry:
    """Its methods return what the page gets. The caller holds `lock`."""

    def __init__(self, key: str, path: Path) -> None:
        self.key, self.folder, self.lock = key, RunFolder(path), threading.Lock()
        self.kinds: list[str] = []
        self._frames = path / layout.FOLDER
        self._watch, self._frames_watch = status.Watch(path), status.Watch(self._frames)
        self._curves = Curves(self.folder.metrics, _POINTS)
        self._recording = Recording(self._frames)
        self.suite = SuiteView(key, path)
        self._config_stamp, self._config = 0, Config()
        self._at_rest: tuple[object, dict[str, Any]] = (None, {})

    def summary(self) -> dict[str, Any]:
        name = self.key if self.key != "." else printable(self.folder.path.name)
        known = {"key": self.key, "name": name, "kinds": self.kinds}
        try:
            return known | (self.suite.summary() if "suite" in self.kinds else self._summary())
        except FileNotFoundError:  # It is being deleted, or its oldest frames are.
            return known | (self._at_rest[1] or {"state": "dead"})
        except (PacelineError, OSError) as error:
            return known | {"state": "damaged", "cause": printable(str(error))}

    def _summary(self) -> dict[str, Any]:
        folder, is_only_frames = self.folder, self.kinds == ["recording"]
        files = (folder.metrics, folder.profile, folder.config, folder.status)
        stamps = [stamp(each) for each in (*files, self._frames / status.FILE_NAME)]
        if self._at_rest[0] == stamps:
            return self._at_rest[1]
        data: dict[str, Any] = {"curves": str(stamps[0]), "details": str(stamps[1:3])}
        written, statuses = max(stamps) / 1e9, []
        if not is_only_frames:
            statuses.append(self._watch.status())
        if "recording" in self.kinds:
            data["frames"] = len(self.recording().refresh())
            statuses.append(self._frames_watch.status(self._recording.written()))
            written = max(written, self._recording.written())
        if "run" in self.kinds:
            row, config = metrics.last_row(folder.metrics), self.config()
            names = ("steps", "mean_return", "steps_per_s", "wall_s", "episodes")
            data |= {name: row[name] for name in names if metrics.is_number(row.get(name))}
            data |= {"env": printable(references.label(config.env or "")), "total": config.steps}
        first = statuses[0]
        data |= {"state": first.state, "host": first.host, "cause": first.cause, "written": written}
        may_change = any(each.state in ("running", "dead") for each in statuses)
        self._at_rest = (None if may_change else stamps, data)
        return data

    def config(self) -> Config:
        if (now := stamp(self.folder.config)) != self._config_stamp:
            self._config, self._config_stamp = read_config(self.folder.config), now
        return self._config

    def curves(self) -> dict[str, Any]:
        """`{name: [steps, seconds, values]}`."""
        stamp(self.folder.metrics)
        curves = self._curves.read()
        return {name: points.T.tolist() for name, points in curves.items()}

    def details(self) -> dict[str, Any]:
        """The time account with its findings, and a run's settings."""
        data: dict[str, Any] = {}
        if stamp(self.folder.profile):
            account = read_profile(self.folder.profile)
            lanes = [lane for lane in account.lanes if lane.phases][:9]
            data["account"] = {
                "headline": headline(account),
                "lanes": [
                    {"name": lane.name, "phases": {k: v.total_s for k, v in lane.phases.items()}}
                    for lane in lanes
                ],
                "sections": plain_sections(measurements(account)),
                "findings": [(finding_title(each), each) for each in diagnose(account)],
            }
        if "run" in self.kinds:
            config = self.config()
            values, usual = to_plain(Settings(**config.settings)), to_plain(Settings())
            head = {"env": config.env, "steps": config.steps, "recipe": config.recipe}
            data["settings"] = [("Run", name, _text(each), True) for name, each in head.items()] + [
                (field.metadata["group"], name, _text(values[name]), values[name] != usual[name])
                for name, field in FIELDS.items()
            ]
        return data

    def recording(self) -> Recording:
        stamp(self._frames / layout.HEAD)
        return self._recording

    def frames_state(self) -> str:
        stamp(self._frames / status.FILE_NAME)
        return self._frames_watch.status(self._recording.written()).state


def _text(value: object) -> str:
    return str(value).lower() if value is None or isinstance(value, bool) else printable(str(value))

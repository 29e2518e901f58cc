"""One folder that the page lists: a run, a profile, a recording or a suite."""

import contextlib
import math
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from paceline.algorithms.table import schema_of
from paceline.base.errors import InputError, PacelineError
from paceline.base.text import printable
from paceline.runs import metrics, status
from paceline.runs.curves import MAX_CURVES, TIMING_KEYS, Curves, seconds_of_training
from paceline.runs.folder import RunFolder
from paceline.runs.frames import layout
from paceline.runs.frames.reader import Recording
from paceline.runs.profile import read_profile
from paceline.runs.tensors import read_tensors
from paceline.settings.config import Config, read_config
from paceline.viewer import run_data
from paceline.viewer.file_checks import checked_stamp
from paceline.viewer.suites import SuiteView

_KEEP_CURVES_S = 60.0
_FIGURES = ("steps", "mean_return", "steps_per_s", "episodes", metrics.LOADED_STEPS)


class Entry:
    """Reads one folder as it changes. The methods return data for the page.

    Requests arrive on several threads, so the caller of any method but `summary` must hold `lock`.
    """

    def __init__(self, key: str, path: Path, modified_at: float) -> None:
        self.key = key
        self.folder = RunFolder(path)
        self.modified_at = modified_at
        """When the folder had last changed, at the time that it was found."""
        self.lock = threading.Lock()
        self.kinds: list[str] = []
        self.suite = SuiteView(key, path)
        self.refreshed_at = -math.inf
        self._frames_folder = path / layout.FOLDER
        self._status = status.StatusReader(path)
        self._frames_status = status.StatusReader(self._frames_folder)
        self._curves = Curves(self.folder.metrics)
        self._curves_read_at = -math.inf
        self._has_more_curves = False
        self._recording = Recording(self._frames_folder)
        self._config = Config(schema_of())
        self._config_stamp = 0
        self._summary: dict[str, Any] = {"state": "unread", "written": modified_at}
        self._stamps: list[int] = []
        """The stamps of the files when `_summary` was made."""
        self._may_change = True
        """Whether `_summary` can go out of date while the files stay the same."""
        self._is_checked = False
        self._damage: str | None = None
        """What a reading of whole files found wrong. `_summary` comes only from parts of them."""

    @property
    def state(self) -> str:
        return str(self._summary["state"])

    def summary(self) -> dict[str, Any]:
        """Return what the page's list shows about this entry, as of the last `refresh`."""
        name = self.key if self.key != "." else printable(self.folder.path.name)
        data = {"key": self.key, "name": name, "kinds": self.kinds} | self._summary
        if self._damage and self.state not in ("running", "damaged"):
            causes = filter(None, [self._summary.get("cause"), self._damage])
            data |= {"state": "damaged", "cause": "\n".join(causes)}
        if self._has_more_curves:
            data["curve_limit"] = MAX_CURVES
        return data

    def refresh(self, deadline: float = math.inf) -> None:
        """Bring the summary up to date. A large suite goes on later from where `deadline` fell."""
        self.refreshed_at = time.monotonic()
        if self.refreshed_at - self._curves_read_at > _KEEP_CURVES_S:
            self._curves.clear()
        try:
            if "suite" in self.kinds:
                self._summary = self.suite.summary(deadline)
            else:
                self._refresh_summary()
        except FileNotFoundError:  # The folder is being deleted, or its oldest frames are.
            if self.state == "unread":
                self._summary = {"state": "dead"}
        except (PacelineError, OSError) as error:
            self._summary = {"state": "damaged", "cause": printable(str(error))}
            self._may_change = True

    def _refresh_summary(self) -> None:
        folder = self.folder
        files = [folder.metrics, folder.profile, folder.config, folder.policy, folder.checkpoint]
        files += [folder.episodes, folder.status]
        if "recording" in self.kinds:
            files.append(self._frames_folder / status.FILE_NAME)
        stamps = [checked_stamp(file) for file in files]
        if stamps != self._stamps:
            self._damage = None
            self._is_checked = False
        elif not self._may_change:
            return
        # The page asks for the curves and the details again when these two values change.
        metrics_stamp, profile_stamp, config_stamp, policy_stamp, *_ = stamps
        data: dict[str, Any] = {
            "curves": str(metrics_stamp),
            "details": str([profile_stamp, config_stamp]),
            "has_policy": policy_stamp > 0,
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
        if "run" in self.kinds and config_stamp:
            data |= self._latest_figures() | run_data.description(self._read_config())
        main = statuses[0]
        self._summary = data | main.summary() | {"host": main.host, "written": last_write_at}
        self._stamps = stamps
        # A writer can die, or turn out to be alive, without any of the files changing.
        self._may_change = any(each.state in ("running", "dead") for each in statuses)

    def _latest_figures(self) -> dict[str, float]:
        row = metrics.last_row(self.folder.metrics)
        numbers = {name: value for name, value in row.items() if metrics.is_number(value)}
        timing = (float(numbers.get(name, "nan")) for name in TIMING_KEYS)
        figures = {name: numbers[name] for name in _FIGURES if name in numbers}
        return figures | {"seconds": float(seconds_of_training(*timing))}

    def _read_config(self) -> Config:
        stamp = checked_stamp(self.folder.config)
        if stamp != self._config_stamp:
            self._config = read_config(self.folder.config, schema_of)
            self._config_stamp = stamp
        return self._config

    @property
    def needs_check(self) -> bool:
        """Whether the writer has gone, and its files have not been read whole since."""
        has_ended = self.state in ("finished", "stopped", "failed", "dead")
        return has_ended and not self._is_checked and "suite" not in self.kinds

    def check_files(self, keep_curves: bool) -> None:
        """Read the files whole, so that damage to any of them shows in the state."""
        self._is_checked = True
        folder = self.folder
        try:
            if checked_stamp(folder.profile):
                read_profile(folder.profile)
            if "run" not in self.kinds:
                return
            for file in filter(checked_stamp, (folder.policy, folder.checkpoint)):
                read_tensors(file)
            if checked_stamp(folder.episodes):
                metrics.last_row(folder.episodes)
            self._curves.clear()  # The rows that were read earlier may be the damaged ones.
            checked_stamp(folder.metrics)
            self._curves.update()
            if keep_curves:
                self._curves_read_at = time.monotonic()
            else:
                self._curves.clear()
        except (PacelineError, OSError) as error:
            self._damage = printable(str(error))

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Hold the lock. If a file cannot be read meanwhile, the entry's state says so too."""
        with self.lock:
            try:
                yield
            except InputError as error:
                self._damage = printable(str(error))
                raise

    def curves(self, request: run_data.CurveRequest) -> dict[str, Any]:
        checked_stamp(self.folder.metrics)
        self._curves_read_at = time.monotonic()
        data = run_data.thinned_curves(self._curves, request)
        self._has_more_curves = self._curves.has_more_curves
        return data

    def details(self) -> dict[str, Any]:
        """Return the time account with its findings, and a run's settings."""
        data: dict[str, Any] = {}
        if checked_stamp(self.folder.profile):
            data["account"] = run_data.account_parts(read_profile(self.folder.profile))
        if "run" in self.kinds and checked_stamp(self.folder.config):
            data["settings"] = run_data.setting_rows(self._read_config())
        return data

    def recording(self) -> Recording:
        checked_stamp(self._frames_folder / layout.INFO_FILE)
        return self._recording

    def frames_state(self) -> str:
        """Return the state of the recording's writer, such as "running"."""
        checked_stamp(self._frames_folder / status.FILE_NAME)
        return self._frames_status.status(self._recording.last_write_at()).state

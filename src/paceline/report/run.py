"""The report of a run folder, or of a `profile.json` alone."""

import os
from dataclasses import dataclass
from typing import Any

from paceline.base.text import printable
from paceline.runs import metrics
from paceline.runs.folder import RunFolder, as_path
from paceline.runs.profile import read_profile
from paceline.settings.config import Config, read_config
from paceline.timing.account import Account

_SHOWN = (
    "policy_loss",
    "value_loss",
    "entropy",
    "approx_kl",
    "clip_fraction",
    "explained_variance",
)


@dataclass(frozen=True, repr=False)
class Report:
    """`print` it for the table of `paceline report`; `to_dict` gives what `--json` prints."""

    _account: Account
    _config: Config | None = None
    _last_row: dict[str, Any] | None = None
    _last_update: dict[str, Any] | None = None

    def to_dict(self) -> dict[str, Any]:
        if self._config is None:
            return self._account.to_dict()
        row = self._last_row or {}
        return {
            "env": self._config.env,
            "mean_return": row.get("mean_return"),
            **self._account.to_dict(),
            "metrics": row,
        }

    def __repr__(self) -> str:
        if self._config is None:
            return str(self._account)
        return "\n".join([*self._learning(self._config), "", str(self._account)])

    def _learning(self, config: Config) -> list[str]:
        row = self._last_row or {"steps": 0}
        of_total = f" of {config.steps:,}" if config.steps and row["steps"] < config.steps else ""
        lines = [f"{printable(str(config.env))}: {row['steps']:,}{of_total} steps"]
        mean, length, episodes = (
            _number(row.get(key)) for key in ("mean_return", "mean_length", "episodes")
        )
        if mean is None or length is None or episodes is None:
            lines.append("Mean return unknown: no episode has finished.")
        else:
            lines.append(
                f"Mean return {mean:.5g} and length {length:.5g}, "
                f"over the last {min(episodes, 100):.0f} of {episodes:,.0f} episodes"
            )
        losses = {name: _number((self._last_update or {}).get(name)) for name in _SHOWN}
        shown = [f"{name} {value:.3g}" for name, value in losses.items() if value is not None]
        return lines + [", ".join(part) for part in (shown[:3], shown[3:]) if part]


def _number(value: Any) -> float | None:
    return value if isinstance(value, int | float) else None


def report(path: str | os.PathLike[str]) -> Report:
    """Read a run folder or a `profile.json`. Nothing that its files name is imported or run."""
    where = as_path(path, "path")
    if not where.is_dir():
        return Report(read_profile(where))
    folder = RunFolder(where)
    folder.require_run()
    last_row = last_update = None
    for last_row in metrics.read_rows(folder.metrics):
        last_update = last_update if last_row.get("value_loss") is None else last_row
    return Report(read_profile(folder.profile), read_config(folder.config), last_row, last_update)

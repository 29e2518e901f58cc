"""What a run learned, summarised from its config and its metrics."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from paceline.runs import metrics
from paceline.runs.episodes import RETURN_WINDOW
from paceline.settings.config import Config
from paceline.settings.schema import UNNAMED_ALGORITHM

_UPDATE_METRICS = {
    "ppo": (
        "policy_loss",
        "value_loss",
        "entropy",
        "approx_kl",
        "clip_fraction",
        "explained_variance",
    ),
    "sac": ("actor_loss", "critic_loss", "ent_coef", "n_updates"),
    "td3": ("actor_loss", "critic_loss", "n_updates"),
    "dqn": ("loss", "exploration_rate", "n_updates"),
}
"""The metrics that the report shows of the last update, for each algorithm."""
_LOSSES = ("value_loss", "critic_loss", "loss")
"""A row is that of an update if it has whichever of these its algorithm logs."""
_UPDATE_METRICS_PER_LINE = 3
_MAX_POLICIES_SHOWN = 8


class RunSummary:
    """The part of a run's report that is about learning, and not about time."""

    def __init__(self, config: Config, metrics_file: Path) -> None:
        self.config = config
        self.metrics_file = metrics_file
        self.last_row: dict[str, Any] = {}
        self._last_update_row: dict[str, Any] = {}
        self._policies: dict[str, dict[str, Any]] = {}
        """In a run with several policies, the latest value of each one's metrics."""
        self.best_eval: dict[str, Any] = {}
        """The `steps` and the `mean_return` of the best evaluation, if there was one."""
        self._update_metrics = _UPDATE_METRICS.get(config.schema.algorithm, ())
        losses = [name for name in _LOSSES if name in self._update_metrics]
        for row in metrics.read_rows(metrics_file):
            self.last_row = row
            if any(row.get(name) is not None for name in losses):
                self._last_update_row = row
            for policy, own in metrics.by_policy(row).items():
                known = {name: value for name, value in own.items() if value is not None}
                self._policies.setdefault(policy, {}).update(known)
            score = _number_or_none(row.get("eval_mean_return"))
            if score is not None and (not self.best_eval or score > self.best_eval["mean_return"]):
                self.best_eval = {"steps": row["steps"], "mean_return": score}

    def lines(self) -> list[str]:
        """Return the lines that head the report."""
        lines = [self._progress_line(), self._return_line()]
        if self.best_eval:
            score, steps = self.best_eval["mean_return"], self.best_eval["steps"]
            lines.append(f"Best evaluation: mean return {score:.5g}, at step {steps:,}")
        env_metrics = _formatted(self.last_row, filter(is_env_metric, self.last_row), digits=4)
        update_metrics = _formatted(self._last_update_row, self._update_metrics, digits=3)
        groups = (
            env_metrics,
            update_metrics[:_UPDATE_METRICS_PER_LINE],
            update_metrics[_UPDATE_METRICS_PER_LINE:],
        )
        return lines + [", ".join(group) for group in groups if group] + self._policy_lines()

    def _policy_lines(self) -> list[str]:
        lines = []
        for policy, own in list(self._policies.items())[:_MAX_POLICIES_SHOWN]:
            of_episodes = _formatted(own, ("mean_return", "mean_length", "success_rate"), digits=5)
            lines.append(f"Policy {policy}: {', '.join(of_episodes) or 'no episode has finished'}")
            of_update = _formatted(own, self._update_metrics, digits=3)
            for first in range(0, len(of_update), _UPDATE_METRICS_PER_LINE):
                lines.append("  " + ", ".join(of_update[first : first + _UPDATE_METRICS_PER_LINE]))
        if len(self._policies) > _MAX_POLICIES_SHOWN:
            lines.append(f"The other policies are in {self.metrics_file.name}.")
        return lines

    def _progress_line(self) -> str:
        steps = self.last_row.get("steps", 0)
        budget = self.config.steps
        of_budget = f" of {budget:,}" if budget and steps < budget else ""
        schema = self.config.schema
        trained = "" if schema.algorithm == UNNAMED_ALGORITHM else f" with {schema.class_name}"
        return f"{self.config.env}{trained}: {steps:,}{of_budget} steps"

    def _return_line(self) -> str:
        mean = _number_or_none(self.last_row.get("mean_return"))
        length = _number_or_none(self.last_row.get("mean_length"))
        episodes = _number_or_none(self.last_row.get("episodes"))
        if mean is None or length is None or episodes is None:
            if self.last_row.get("wall_s") == 0:  # It was converted, and has not trained since.
                return "Mean return unknown: it has not trained here. Try paceline eval."
            return (
                "Mean return unknown: no episode has finished. If none can, set max_episode_steps."
            )
        return (
            f"Mean return {mean:.5g} and length {length:.5g}, "
            f"over the last {min(episodes, RETURN_WINDOW):.0f} of {episodes:,.0f} episodes"
        )


def is_env_metric(name: str) -> bool:
    """Return whether the metric is the environment's: from its `info`, a statistic or a lesson."""
    is_success_rate = name.endswith("success_rate") and not metrics.is_of_a_policy(name)
    return is_success_rate or name.startswith(
        ("info/", metrics.STATISTIC_PREFIX, metrics.LESSON_PREFIX)
    )


def is_return_of_a_policy(name: str) -> bool:
    return metrics.is_of_a_policy(name) and name.endswith("mean_return")


def _formatted(row: dict[str, Any], names: Iterable[str], digits: int) -> list[str]:
    """Return "name value" for each of the names whose value in the row is a number."""
    values = {name: _number_or_none(row.get(name)) for name in names}
    return [
        f"{name} {value:,.0f}" if name == "n_updates" else f"{name} {value:.{digits}g}"
        for name, value in values.items()
        if value is not None
    ]


def _number_or_none(value: Any) -> float | None:
    return value if isinstance(value, int | float) else None

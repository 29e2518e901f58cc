"""Render a record. `report` is public."""

from paceline.report.run import report

__all__ = ["report"]

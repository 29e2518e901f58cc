"""Render a record. `report` and `compare` are public."""

from paceline.report.comparison import compare
from paceline.report.reading import report

__all__ = ["compare", "report"]

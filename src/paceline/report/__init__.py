"""Show a run, a profile, a timing log or a suite as text, JSON, HTML or a trace."""

from paceline.report.comparison import compare
from paceline.report.reading import report

__all__ = ["compare", "report"]

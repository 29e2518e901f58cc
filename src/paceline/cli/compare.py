"""`paceline compare`"""

from paceline.cli.output import show_result
from paceline.cli.report import RecordPath


def compare(a: RecordPath, b: RecordPath, /, *, json: bool = False) -> None:
    """Set two records side by side, by phase and span.

    Example: paceline compare runs/before runs/after

    Args:
        a: Anything that paceline report reads.
        b: The record to set beside it.
        json: Print one JSON object.
    """
    from paceline.report import compare as compare_records

    show_result(compare_records(a, b), json)

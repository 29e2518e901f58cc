"""`paceline compare`"""

from paceline.cli.output import show_result
from paceline.cli.report import ReportPath


def compare(a: ReportPath, b: ReportPath, /, *, json: bool = False) -> None:
    """Compare where the time went in two runs, profiles or timing files.

    Example: paceline compare runs/before runs/after

    Args:
        a: A run, a profile or a timing file, as for paceline report.
        b: The one to compare it with. Ratios are B's time divided by A's.
        json: Print the comparison as one JSON object.
    """
    from paceline.report import compare as compare_timings

    show_result(compare_timings(a, b), json)

"""`paceline report`"""

from paceline.cli.output import show, show_json


def report(path: str, /, *, json: bool = False) -> None:
    """Show how a run went, and where its time went.

    Example: paceline report runs/cartpole

    Args:
        path: A run folder, or a profile.json.
        json: Print one JSON object.
    """
    from paceline.report import report as read_report

    result = read_report(path)
    if json:
        show_json(result.to_dict())
    else:
        show(str(result))

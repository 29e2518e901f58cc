"""`paceline report`"""

from typing import Annotated

from cyclopts import Parameter

from paceline.base.text import printable
from paceline.cli.flags import PathText
from paceline.cli.output import print_to_stderr, show, show_json

ReportPath = Annotated[PathText, Parameter(allow_leading_hyphen=True)]


def report(
    path: ReportPath,
    /,
    *,
    html: PathText | None = None,
    trace: PathText | None = None,
    csv: PathText | None = None,
    markdown: PathText | None = None,
    each: str | None = None,
    json: bool = False,
) -> None:
    """Show where the time went in a run, a profile or a timing file, or show a suite's scores.

    Example: paceline report runs/cartpole --html report.html

    Args:
        path: The folder of a run, a profile or a suite, a profile.json, ML-Agents' timers.json, or
            a log of "NAME" took: 1.5ms lines. A file may be gzipped, and - is standard input.
        html: Also write the report to this HTML file, with plots. The page works offline.
        trace: Also write a Chrome trace to this file, to open in Perfetto.
        csv: Also write a suite's scores to this CSV file.
        markdown: Also write a suite's scores to this Markdown file.
        each: List the duration of every occurrence of this name in a log.
        json: Print the report as one JSON object.
    """
    from paceline.report import report as read_report
    from paceline.timing.display.sections import duration

    result = read_report(path, each=each)
    writers = (result.html, result.trace, result.csv, result.markdown)
    for write, file in zip(writers, (html, trace, csv, markdown), strict=True):
        if file is not None:
            write(file)
            print_to_stderr(f"Wrote {file}")
    if json:
        show_json(result.to_dict(), None if each is None else ("each_s", result.occurrences()))
        return
    for number, seconds in enumerate(result.occurrences(), 1):
        show(f"{printable(str(each))} {number}: {duration(seconds, digits=6)}")
    if each is not None:
        show("")
    show(str(result))

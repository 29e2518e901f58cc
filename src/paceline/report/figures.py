"""What the HTML pages share: the template, and the style of their Plotly figures."""

import html
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from paceline.base.text import printable, shortened

Figure = dict[str, Any]


def render(title: str, **parts: Any) -> str:
    loader = jinja2.PackageLoader("paceline.report", "")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("page.html")
    return template.render(title=printable(title), plotly=get_plotlyjs(), **parts)


def layout(title: str, x_title: str, y_title: str) -> Figure:
    return {
        "title": {"text": plot_label(title), "font": {"size": 15}},
        "height": 280,
        "margin": {"t": 40, "r": 15, "l": 55, "b": 45},
        "xaxis": _axis(x_title),
        "yaxis": _axis(y_title),
    }


def _axis(title: str) -> Figure:
    return {"title": {"text": title}, "automargin": True, "exponentformat": "SI"}


def plot_label(name: str) -> str:
    """Shorten a name and escape it, because Plotly interprets some HTML in its labels."""
    return html.escape(shortened(printable(name), 60), quote=False)

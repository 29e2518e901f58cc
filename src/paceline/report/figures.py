"""What the HTML pages share: the template, and the look of a Plotly figure."""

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


def layout(title: str, x: str, y: str) -> Figure:
    axes = {
        f"{name}axis": {"title": {"text": words}, "automargin": True, "exponentformat": "SI"}
        for name, words in (("x", x), ("y", y))
    }
    heading = {"text": text(title), "font": {"size": 15}}
    return {"title": heading, "height": 280, "margin": {"t": 40, "r": 15, "l": 55, "b": 45}, **axes}


def text(name: str) -> str:
    """Plotly reads some HTML in its labels."""
    return html.escape(shortened(printable(name), 60), quote=False)

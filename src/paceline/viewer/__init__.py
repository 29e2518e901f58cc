"""The server behind `paceline watch`, and in `static/` the page that it serves."""

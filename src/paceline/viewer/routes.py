"""The HTTP routes. They are private: only the viewer's own page calls them."""

import mimetypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from paceline.base.errors import InputError, PacelineError
from paceline.base.text import printable
from paceline.runs import curves
from paceline.settings.values import count, optional, parse, real
from paceline.viewer import frames, listing
from paceline.viewer.catalogue import Catalogue
from paceline.viewer.entries import Entry
from paceline.viewer.file_checks import checked_stamp
from paceline.viewer.players import Player, Players
from paceline.viewer.run_data import CurveRequest

_Query = dict[str, str]


def application(catalogue: Catalogue, players: Players) -> Starlette:
    mimetypes.add_type("text/javascript", ".js")  # The Windows registry may give another type.
    api = _Api(catalogue, players)
    readers = (api.entries, api.curves, api.details, api.scores, api.frame, api.static, api.history)
    routes = [_route(each, "GET") for each in readers]
    routes += [_route(each, "POST") for each in (api.play, api.stop)]
    page = Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    compression = Middleware(GZipMiddleware, minimum_size=50_000, compresslevel=1)
    return Starlette(routes=[*routes, page], middleware=[compression])


def _route(handler: Callable[[_Query], Any], method: str) -> Route:
    """Serve a method of `_Api` at `/api/NAME`, with its result or its error as JSON."""

    def endpoint(request: Request) -> Response:
        # Errors get status 200 too, because a browser logs every failed request in its console.
        try:
            data = {"result": handler(dict(request.query_params))}
        except FileNotFoundError:
            data = {"missing": True}
        except (PacelineError, OSError) as error:
            data = {"error": "\n".join(map(printable, str(error).splitlines()))}
        return Response(msgspec.json.encode(data), media_type="application/json")

    return Route(f"/api/{handler.__name__}", endpoint, methods=[method])


class _Api:
    """Each public method is a route. It takes the request's query, and returns the result."""

    def __init__(self, catalogue: Catalogue, players: Players) -> None:
        self._catalogue = catalogue
        self._players = players

    def entries(self, query: _Query) -> Any:
        shown_keys = set(query.get("shown", "").split("\0"))
        summaries = listing.summaries(self._catalogue.entries(), shown_keys)
        root = printable(str(self._catalogue.root))
        return {"root": root, "entries": summaries, "is_cut_short": self._catalogue.is_cut_short}

    def curves(self, query: _Query) -> Any:
        entry = self._entry(query)
        request = CurveRequest(_zoom(query), only_returns="returns" in query)
        with entry.reading():
            return entry.curves(request)

    def details(self, query: _Query) -> Any:
        entry = self._entry(query)
        with entry.reading():
            return entry.details()

    def scores(self, query: _Query) -> Any:
        entry = self._entry(query)
        with entry.lock:
            return entry.suite.scores()

    def frame(self, query: _Query) -> Any:
        request = frames.FrameRequest(
            number=_optional_count(query, "number"),
            episode=_optional_count(query, "episode"),
            known_id=query.get("known"),
            is_paused="hold" in query,
        )
        source = self._frame_source(query)
        with source.reading():
            return {**frames.frame_at(source.recording(), request), "writer": source.frames_state()}

    def static(self, query: _Query) -> Any:
        number = _optional_count(query, "number") or 0
        source = self._frame_source(query)
        with source.reading():
            return frames.static_at(source.recording(), number)

    def history(self, query: _Query) -> Any:
        number = _optional_count(query, "number") or 0
        first = _optional_count(query, "first") or 0
        source = self._frame_source(query)
        with source.reading():
            return frames.history_before(source.recording(), number, first, "live" in query)

    def play(self, query: _Query) -> None:
        entry = self._entry(query)
        if "run" not in entry.kinds or not checked_stamp(entry.folder.policy):
            raise InputError("There is no policy here to play.")
        self._players.start(entry.key, entry.folder.home, query.get("tab", ""))

    def stop(self, query: _Query) -> None:
        self._players.stop(query.get("key", ""), query.get("tab", ""))

    def _entry(self, query: _Query) -> Entry:
        return self._catalogue.find(query.get("key", ""))

    def _frame_source(self, query: _Query) -> Entry | Player:
        if "play" in query:
            return self._players.find(query.get("key", ""), query.get("tab", ""))
        return self._entry(query)


def _zoom(query: _Query) -> tuple[int, float, float] | None:
    if "low" not in query:
        return None
    low, high = (parse(name, real(), query.get(name)) for name in ("low", "high"))
    return curves.SECONDS if query.get("axis") == "time" else curves.STEPS, low, high


def _optional_count(query: _Query, name: str) -> int | None:
    return parse(name, optional(count(0)), query.get(name))

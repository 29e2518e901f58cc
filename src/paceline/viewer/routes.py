"""What the page may ask for. These routes are private to it."""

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
from paceline.settings.values import count, optional, parse
from paceline.viewer import frames
from paceline.viewer.catalogue import Catalogue
from paceline.viewer.confinement import stamp
from paceline.viewer.entries import Entry
from paceline.viewer.players import Player, Players

_Query = dict[str, str]


def application(catalogue: Catalogue, players: Players) -> Starlette:
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise.
    api = _Api(catalogue, players)
    reading = (api.entries, api.curves, api.details, api.scores, api.frame, api.static, api.history)
    routes = [_route(each, "GET") for each in reading]
    routes += [_route(each, "POST") for each in (api.play, api.stop)]
    page = Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    packing = Middleware(GZipMiddleware, minimum_size=50_000, compresslevel=1)
    return Starlette(routes=[*routes, page], middleware=[packing])


def _route(answer: Callable[[_Query], Any], method: str) -> Route:
    def endpoint(request: Request) -> Response:
        # A refusal is an answer like any other, since a browser logs a failed request as an error.
        try:
            data = {"result": answer(dict(request.query_params))}
        except FileNotFoundError:
            data = {"missing": True}
        except (PacelineError, OSError) as error:
            data = {"error": "\n".join(map(printable, str(error).splitlines()))}
        return Response(msgspec.json.encode(data), media_type="application/json")

    return Route(f"/api/{answer.__name__}", endpoint, methods=[method])


class _Api:
    def __init__(self, catalogue: Catalogue, players: Players) -> None:
        self._catalogue, self._players = catalogue, players

    def entries(self, _: _Query) -> Any:
        summaries = []
        for entry in self._catalogue.entries():
            with entry.lock:
                summaries.append(entry.summary())
        root = printable(str(self._catalogue.root))
        return {"root": root, "entries": summaries, "is_cut_short": self._catalogue.is_cut_short}

    def curves(self, query: _Query) -> Any:
        with (entry := self._entry(query)).lock:
            return entry.curves()

    def details(self, query: _Query) -> Any:
        with (entry := self._entry(query)).lock:
            return entry.details()

    def scores(self, query: _Query) -> Any:
        with (entry := self._entry(query)).lock:
            return entry.suite.scores()

    def frame(self, query: _Query) -> Any:
        wanted = frames.Wanted(
            _number(query, "number"), _number(query, "episode"), query.get("known"), "hold" in query
        )
        with (source := self._source(query)).lock:
            return {**frames.frame_at(source.recording(), wanted), "writer": source.frames_state()}

    def static(self, query: _Query) -> Any:
        with (source := self._source(query)).lock:
            return frames.static_at(source.recording(), _number(query, "number") or 0)

    def history(self, query: _Query) -> Any:
        with (source := self._source(query)).lock:
            return frames.history_before(source.recording(), _number(query, "number") or 0)

    def play(self, query: _Query) -> None:
        entry = self._entry(query)
        if "run" not in entry.kinds or not stamp(entry.folder.policy):
            raise InputError("There is no policy here to play.")
        self._players.start(entry.key, entry.folder.home)

    def stop(self, query: _Query) -> None:
        self._players.stop(query.get("key", ""))

    def _entry(self, query: _Query) -> Entry:
        return self._catalogue.find(query.get("key", ""))

    def _source(self, query: _Query) -> Entry | Player:
        return self._players.find(query.get("key", "")) if "play" in query else self._entry(query)


def _number(query: _Query, name: str) -> int | None:
    return parse(name, optional(count(0)), query.get(name))

"""Keep other sites, and with a token other people, away from the server."""

import hashlib
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOCAL_NAMES = ("127.0.0.1", "localhost", "::1")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


class Guard:
    """Without a token, only a local Host is served: a site could point its own name at 127.0.0.1.

    Any port will do, since a tunnel changes it.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token
        # A browser shares cookies between ports, so each token names its own.
        self._cookie = f"paceline-{hashlib.sha256(str(token).encode()).hexdigest()[:8]}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        refusal = self._refusal(request)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if self._token and not refusal and scope["path"] == "/":
                    headers["Set-Cookie"] = f"{self._cookie}={self._token}; HttpOnly; SameSite=Lax"
            await send(message)

        app = PlainTextResponse(refusal, 403) if refusal else self._app
        await app(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> str | None:
        host = request.headers.get("host", "")
        is_own_origin = request.headers.get("origin") in (None, f"http://{host}", f"https://{host}")
        is_link = request.method == "GET" and request.scope["path"] == "/"
        site = request.headers.get("sec-fetch-site", "none")
        if not is_own_origin or not (is_link or site in ("same-origin", "none")):
            return "This server answers only its own page."
        if self._token is None:
            is_local = _name_in(host) in LOCAL_NAMES
            return None if is_local else "This server answers only to 127.0.0.1 and localhost."
        offers = (request.query_params.get("token", ""), request.cookies.get(self._cookie, ""))
        if any(secrets.compare_digest(each.encode(), self._token.encode()) for each in offers):
            return None
        return "Open the address that `paceline watch` printed, with its token."


def _name_in(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None

"""Refuse requests from other web sites and, if there is a token, from anyone who lacks it."""

import hashlib
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOCAL_NAMES = ("127.0.0.1", "localhost", "::1")
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


class Guard:
    """ASGI middleware that checks each request, and adds security headers to each response.

    Without a token, the Host header must name this machine. That defeats DNS rebinding, in which
    a site points its own name at 127.0.0.1. Any port is accepted, since an SSH tunnel changes it.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token
        # A browser shares cookies between ports, so each token needs a cookie name of its own.
        self._cookie_name = f"paceline-{hashlib.sha256(str(token).encode()).hexdigest()[:8]}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        refusal = self._refusal(request)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_SECURITY_HEADERS)
                if self._token and not refusal and scope["path"] == "/":
                    cookie = f"{self._cookie_name}={self._token}"
                    headers["Set-Cookie"] = f"{cookie}; HttpOnly; SameSite=Lax"
            await send(message)

        app = PlainTextResponse(refusal, 403) if refusal else self._app
        await app(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> str | None:
        """Return the reason for refusing the request, or None if it is allowed."""
        host = request.headers.get("host", "")
        is_own_origin = request.headers.get("origin") in (None, f"http://{host}", f"https://{host}")
        opens_page = request.method == "GET" and request.scope["path"] == "/"
        site = request.headers.get("sec-fetch-site", "none")
        if not is_own_origin or not (opens_page or site in ("same-origin", "none")):
            return "This server answers only its own page."
        if self._token is None:
            is_local = _hostname(host) in LOCAL_NAMES
            return None if is_local else "This server answers only to 127.0.0.1 and localhost."
        offered_tokens = (
            request.query_params.get("token", ""),
            request.cookies.get(self._cookie_name, ""),
        )
        if any(
            secrets.compare_digest(each.encode(), self._token.encode()) for each in offered_tokens
        ):
            return None
        return "Open the address that `paceline watch` printed, with its token."


def _hostname(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None

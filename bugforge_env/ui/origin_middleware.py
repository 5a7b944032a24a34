"""ASGI middleware that blocks cross-origin access, since the server runs submitted code."""

from collections.abc import Iterable
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

# The page loads no third-party resource, and no other site may frame it (clickjacking).
_CONTENT_SECURITY_POLICY = "default-src 'self' blob: data: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'none'"


class SameOriginMiddleware:
    """Rejects cross-origin requests, and host names other than `localhost` and `host_names` (DNS rebinding).

    Streamlit's own check accepts any port of localhost, and queries an external service before it rejects an origin.
    """

    def __init__(self, app: ASGIApp, host_names: Iterable[str] = ()) -> None:
        self._app, self._allowed_host_names = app, {"localhost", *map(str.lower, host_names)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Content-Security-Policy"] = _CONTENT_SECURITY_POLICY
            await send(message)

        if scope["type"] == "lifespan" or self._is_allowed(Headers(scope=scope)):
            await self._app(scope, receive, send_with_policy)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            response = PlainTextResponse("Refused: another origin, or a host name not listed in --host-name.", 403)
            await response(scope, receive, send)

    def _is_allowed(self, headers: Headers) -> bool:
        host = headers.get("host", "")
        if headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            return False
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name not in self._allowed_host_names:
                ip_address(name)  # an IP address needs no DNS lookup, so it cannot be rebound
        except ValueError:
            return False
        return True

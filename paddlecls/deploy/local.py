"""What the local web apps share: listening, keeping other web sites out, and serving a page."""

import contextlib
import ipaddress
import os
import socket
from pathlib import Path
from urllib.parse import urlsplit

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import HTMLResponse, JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from paddlecls.errors import InputError

_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; connect-src 'self'; "
    "img-src 'self' blob: data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'self'",
    "Cache-Control": "no-store",
}
_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_ALLOWED = "PADDLECLS_ALLOWED_HOSTS"


def page(path: Path) -> HTMLResponse:
    """Answer with a page that can load nothing from outside, and that no other site can frame."""
    return HTMLResponse(path.read_text(encoding="utf-8"), headers=_PAGE_HEADERS)


def listen(host: str, port: int) -> socket.socket:
    """Take a port; 0 takes any free one."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=1024
        )
    except (OSError, OverflowError, TypeError) as error:
        raise InputError(
            f"Cannot listen on {host} port {port} ({error}). Choose another with --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address(listener: socket.socket) -> str:
    """Return the address to open in a browser."""
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until interrupted."""
    with contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


class Guard:
    """Middleware that refuses what another web site makes the user's browser send.

    Such a site either calls our address, and then the browser names it in Origin, or points its own
    name at 127.0.0.1, and then Host names it. `host` is where the app was told to listen.
    """

    def __init__(self, app: ASGIApp, host: str = "127.0.0.1") -> None:
        self._app = app
        named = os.environ.get(_ALLOWED, "").replace(",", " ").split()
        self._named = {_split(each)[0] for each in named} - {""}
        self._own_name = host.lower()
        self._is_public = host in ("", "0.0.0.0", "::")  # it has names that we cannot know

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] in ("http", "websocket") else None
        app = JSONResponse({"detail": refusal}, 403) if refusal else self._app
        await app(scope, receive, send)

    def _refusal(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        if not self._knows_host(headers, *(scope.get("server") or ("", None))):
            return f"This server is not known as {headers['host']}. If it is, add it to {_ALLOWED}."
        if not self._is_from_own_page(headers):
            return f"Pages of other sites may not use this server, unless {_ALLOWED} names them."
        return None

    def _knows_host(self, headers: Headers, local_address: str, local_port: int | None) -> bool:
        if self._is_public or not _is_loopback(local_address) or "host" not in headers:
            return True
        name, port = _split(headers["host"])
        if _is_loopback(name) or name == self._own_name or name in self._named:
            return True
        # A page can forge a proxy's headers, but it must ask for our port, which no proxy here has.
        return (port or 80) != local_port and any(each in headers for each in _PROXY_HEADERS)

    def _is_from_own_page(self, headers: Headers) -> bool:
        site = headers.get("sec-fetch-site")
        if "origin" not in headers:  # a program, a link, or another site's <img> or <script>
            is_link = headers.get("sec-fetch-mode") == "navigate"
            return is_link or site not in ("cross-site", "same-site")
        origin = _split(headers["origin"])
        return (
            origin == _split(headers.get("host", ""))
            or origin[0] in self._named
            # A proxy may rewrite Host. Browsers let only our own page send either of these.
            or site == "same-origin"
            or headers.get("x-requested-with") == "paddlecls"
        )


def _split(place: str) -> tuple[str, int | None]:
    """Return the name and port in a Host or an Origin."""
    try:
        parts = urlsplit(place if "://" in place else f"//{place}")
        return parts.hostname or "", parts.port
    except ValueError:
        return "", None


def _is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return name.rstrip(".").rpartition(".")[2] == "localhost"

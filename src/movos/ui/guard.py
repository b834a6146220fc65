"""Lets in only the page that has the server's address. Other sites, and other users, can reach the port too."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    """The token is the first part of every path. In a cookie, it would go to every other port of this machine too."""

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self.app, self.token, self.hosts = app, token, {f"127.0.0.1:{port}", f"localhost:{port}"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = PlainTextResponse("Open the address that `movos ui` has printed.", 403)
        await (self.app if self._admits(scope) else refusal)(scope, receive, send_with_headers)

    def _admits(self, scope: Scope) -> bool:
        headers, token = Headers(scope=scope), scope["path"].removeprefix("/").partition("/")[0]
        own_origin = f"http://{headers.get('host')}"
        is_ours = headers.get("host") in self.hosts and headers.get("origin", own_origin) == own_origin
        return is_ours and secrets.compare_digest(token.encode(errors="replace"), self.token.encode())

"""Who may talk to the server: only a page of its own, at the address that was printed.

The token is the first part of every path, so each file and the websocket need it. A cookie would
not do, since a browser sends it to every other port of the machine as well.
"""

import secrets

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HOST = "127.0.0.1"
REFUSAL = "Open the whole address that `mdpdsl play` printed. It is new at each start."
HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'none'",
    ),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]


class Guard:
    def __init__(self, app: ASGIApp, port: int) -> None:
        self.app = app
        self.hosts = {f"{HOST}:{port}", f"localhost:{port}"}
        self.token = secrets.token_hex(16)
        self.address = f"http://{HOST}:{port}/{self.token}/"
        self._invitation: str | None = None

    def invitation(self) -> str:
        """An address that works once. Other users can read the arguments of a browser."""
        self._invitation = secrets.token_hex(16)
        return self.address.replace(self.token, self._invitation)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *HEADERS]
            await send(message)

        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
        elif self._admits(scope, self.token):
            await self.app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        elif self._invitation and self._admits(scope, self._invitation):
            self._invitation = None
            await RedirectResponse(self.address)(scope, receive, send)
        else:
            await PlainTextResponse(REFUSAL, 403)(scope, receive, send)

    def _admits(self, scope: Scope, token: str) -> bool:
        headers = Headers(scope=scope)
        host = headers.get("host")
        given = scope["path"].removeprefix("/").partition("/")[0]
        return (
            host in self.hosts
            and all(origin == f"http://{host}" for origin in headers.getlist("origin"))
            and secrets.compare_digest(given.encode(errors="replace"), token.encode())
        )

"""The smallest application, for WSGI and for ASGI."""

from collections.abc import Awaitable, Callable
from typing import Any

Message = dict[str, Any]


def wsgi(_: Message, start: Callable[[str, list[tuple[str, str]]], object]) -> list[bytes]:
    start("200 OK", [("Content-Length", "2")])
    return [b"ok"]


async def asgi(scope: Message, _: object, send: Callable[[Message], Awaitable[None]]) -> None:
    if scope["type"] == "http":
        headers = [(b"content-length", b"2")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": b"ok"})

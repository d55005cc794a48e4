"""hotcold's `asyncio` backend: server.py HOST PORT BYTES MODE THREADS [CERTIFICATE KEY]."""

from __future__ import annotations

import asyncio
import re
import ssl
import sys
from typing import Any

BACKLOG = 65535
MAX_MESSAGE_BYTES = 16 << 20
CONNECTION = re.compile(rb"\r\nconnection:([^\r]*)")


def persistence(head: bytes) -> bytes:
    """The reply's `Connection` option, by RFC 9112, 9.3. Empty where it needs none."""
    head = head.lower()
    options = [it.strip() for line in CONNECTION.findall(head) for it in line.split(b",")]
    if b"close" in options:
        return b"close"
    if head.endswith(b" http/1.0", 0, head.find(b"\r\n")):
        return b"keep-alive" if b"keep-alive" in options else b"close"
    return b""


async def serve_http(host: str, port: int, size: int, tls: ssl.SSLContext | None) -> None:
    def reply(option: bytes) -> bytes:
        field = b"Connection: %s\r\n" % option if option else b""
        return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n%s\r\n" % (size, field) + b"x" * size

    replies = {option: reply(option) for option in (b"", b"keep-alive", b"close")}

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            option = b""
            while option != b"close":
                option = persistence(await reader.readuntil(b"\r\n\r\n"))
                writer.write(replies[option])
                await writer.drain()
        except (asyncio.IncompleteReadError, asyncio.LimitOverrunError, OSError):
            pass
        writer.close()

    server = await asyncio.start_server(converse, host, port, ssl=tls, backlog=BACKLOG)
    await server.serve_forever()


async def serve_websocket(host: str, port: int, mode: str, tls: ssl.SSLContext | None) -> None:
    # Imported here, so that HTTP works without the library.
    import websockets

    peers: set[Any] = set()

    # The library's type for a connection differs between its versions.
    async def converse(peer: Any) -> None:
        peers.add(peer)
        try:
            async for message in peer:
                if mode == "broadcast":
                    websockets.broadcast(peers, message)
                else:
                    await peer.send(message)
        except websockets.ConnectionClosed:
            pass
        finally:
            peers.remove(peer)

    async with websockets.serve(
        converse, host, port, ssl=tls, backlog=BACKLOG, max_size=MAX_MESSAGE_BYTES
    ):
        await asyncio.Future()


def main() -> None:
    host, port, size, mode, _threads, *files = sys.argv[1:]
    tls = None
    if files:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(files[0], files[1])
    if mode == "http":
        asyncio.run(serve_http(host, int(port), int(size), tls))
    else:
        asyncio.run(serve_websocket(host, int(port), mode, tls))


if __name__ == "__main__":
    main()

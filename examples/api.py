"""The server of api.toml: api.py PORT. Every hundredth order is announced on one stream."""

import asyncio
import json
import re
import sys

STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n"
CREATED = b"HTTP/1.1 201 Created\r\nContent-Length: 0\r\n\r\n"
streams: list[asyncio.StreamWriter] = []


async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while head := await reader.readuntil(b"\r\n\r\n"):
            if length := re.search(rb"(?i)\r\ncontent-length: *(\d+)", head):
                order = json.loads(await reader.readexactly(int(length[1])))["order"]
                if streams and order % 100 == 0:
                    streams[order // 100 % len(streams)].write(b"data: %d\n\n" % order)
                writer.write(CREATED)
            else:
                writer.write(STREAM)
                streams.append(writer)
    except (asyncio.IncompleteReadError, ConnectionError):
        if writer in streams:
            streams.remove(writer)
        writer.close()


async def main() -> None:
    server = await asyncio.start_server(converse, "127.0.0.1", int(sys.argv[1]), backlog=1024)
    await server.serve_forever()


asyncio.run(main())

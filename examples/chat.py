"""The server of chat.toml: chat.py PORT."""

import asyncio
import sys

users: set[bytes] = set()


async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    writer.write(b"hello\n")
    name = None
    try:
        async for line in reader:
            match line.split():
                case [b"login", wanted] if name is None and wanted not in users:
                    users.add(name := wanted)
                    writer.write(b"welcome\n")
                case [b"say", number, *_] if name:
                    writer.write(b"said %s\n" % number)
                case [b"ping"]:
                    writer.write(b"pong\n")
                case _:
                    writer.write(b"refused\n")
    except ConnectionError:
        pass
    if name:
        users.remove(name)
    writer.close()


async def main() -> None:
    server = await asyncio.start_server(converse, "127.0.0.1", int(sys.argv[1]), backlog=1024)
    await server.serve_forever()


asyncio.run(main())

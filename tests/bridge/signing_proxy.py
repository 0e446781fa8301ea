"""Lets a client that can't sign reach a bridge. It adds four headers, and changes no other byte."""

import asyncio
import re
from contextlib import closing, suppress

from deployment import Bridge


async def start(bridge: Bridge) -> asyncio.Server:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        bridge_reader, bridge_writer = await asyncio.open_connection("127.0.0.1", bridge.port)
        await asyncio.gather(sign_requests(bridge, reader, bridge_writer), copy(bridge_reader, writer))

    return await asyncio.start_server(serve, "127.0.0.1", 0)


async def read_message(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    """The head and body of an HTTP message that isn't chunked."""
    head = await reader.readuntil(b"\r\n\r\n")
    length = re.search(rb"(?im)^content-length: *(\d+)", head)
    return head, await reader.readexactly(int(length[1]) if length else 0)


def with_headers(head: bytes, headers: dict[str, str]) -> bytes:
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return head.removesuffix(b"\r\n") + lines.encode() + b"\r\n"


async def sign_requests(bridge: Bridge, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            head, body = await read_message(reader)
            writer.write(with_headers(head, bridge.project.sign(body)) + body)


async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(ConnectionError):
        while chunk := await reader.read(1 << 16):
            writer.write(chunk)

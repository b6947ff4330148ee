"""A TCP proxy on loopback that delays traffic in both directions."""

import asyncio
import threading
from contextlib import suppress


def start_latency_proxy(upstream_port: int, round_trip_s: float) -> int:
    """Return a port that forwards to `upstream_port`, adding `round_trip_s` to each round trip."""
    loop = asyncio.new_event_loop()

    async def forward_bytes(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError):
            while chunk := await reader.read(2**20):
                loop.call_later(round_trip_s / 2, writer.write, chunk)
        loop.call_later(round_trip_s / 2, writer.close)

    async def handle_client(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError):
            upstream_reader, upstream_writer = await asyncio.open_connection(
                "127.0.0.1", upstream_port
            )
            await asyncio.gather(
                forward_bytes(reader, upstream_writer), forward_bytes(upstream_reader, writer)
            )

    threading.Thread(target=loop.run_forever, daemon=True).start()
    coroutine = asyncio.start_server(handle_client, "127.0.0.1", 0)
    server = asyncio.run_coroutine_threadsafe(coroutine, loop).result()
    return int(server.sockets[0].getsockname()[1])

"""Carry connections from one node's loopback to the API server, which is on another's.

A socket stays in the network namespace that it was made in. So the node makes one that listens,
and hands it to a process beside the server. Both have a Unix socket as their standard input.
"""

import asyncio
import contextlib
import socket

from mountgate.kube.kubelet.settings import PORT

_ADDRESS = ("127.0.0.1", PORT)


def hand_over_listener() -> None:
    """This runs in the node."""
    with socket.create_server(_ADDRESS) as listener:
        socket.send_fds(socket.socket(fileno=0), [b"."], [listener.fileno()])


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()


async def _join(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
    from_server, to_server = await asyncio.open_connection(*_ADDRESS)
    await asyncio.gather(_copy(from_client, to_server), _copy(from_server, to_client))


def carry() -> None:
    """This runs beside the server, until its standard input is closed."""
    control = socket.socket(fileno=0)
    _, (listener,), _, _ = socket.recv_fds(control, 1, 1)

    async def serve() -> None:
        await asyncio.start_server(_join, sock=socket.socket(fileno=listener))
        control.setblocking(False)
        await asyncio.get_running_loop().sock_recv(control, 1)

    asyncio.run(serve())

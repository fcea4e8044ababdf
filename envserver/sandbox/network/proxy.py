"""An HTTP proxy that answers a port inside one sandbox, from the host."""

import asyncio
import contextlib
import re
import socket
from dataclasses import dataclass
from ipaddress import IPv6Address, ip_address
from urllib.parse import urlsplit

import h11

from envserver.sandbox.errors import SandboxError
from envserver.sandbox.frames import CHUNK_BYTES
from envserver.sandbox.network.rules import Address, AllowList, is_public
from envserver.sandbox.streams import Listener, Stream
from envserver.sandbox.threads import in_thread

PORT = 3128
_ADDRESS = f"http://127.0.0.1:{PORT}"
_SETTINGS = {"http_proxy": _ADDRESS, "https_proxy": _ADDRESS, "no_proxy": "localhost,127.0.0.1"}
VARIABLES = _SETTINGS | {name.upper(): value for name, value in _SETTINGS.items()}

MAX_CONNECTIONS = 32
MAX_HEAD_BYTES = 64 * 1024
TIMEOUT_S = 30
RELAYED = 0x0C
"""A traffic class for local use. By it a server of ours tells a sandbox's calls from its user's."""
_TRAFFIC_CLASS = {
    4: (socket.IPPROTO_IP, socket.IP_TOS),
    6: (socket.IPPROTO_IPV6, socket.IPV6_TCLASS),
}
_HOST = re.compile(r"[a-z0-9_.:-]{1,253}")
_HOST_HEADER = re.compile(rb"\nhost:", re.IGNORECASE)
_DROPPED = (b"host", b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization")


class _HttpError(Exception):
    def __init__(self, status: str, reason: str) -> None:
        # Tools show only the status line of an answer to CONNECT.
        self.answer = f"HTTP/1.1 {status}: {reason}\r\nConnection: close\r\n\r\n{reason}\n".encode()


@dataclass(frozen=True)
class _Request:
    host: str
    port: int
    opening: bytes
    """What goes to that host first."""
    is_tunnel: bool


async def serve(listener: Listener, allowed: AllowList) -> None:
    """Until it is cancelled, or the sandbox has gone."""
    slots = asyncio.Semaphore(MAX_CONNECTIONS)
    async with asyncio.TaskGroup() as connections:
        while await slots.acquire() and (inside := await _accept(listener)):
            answering = connections.create_task(_answer(inside, allowed))
            answering.add_done_callback(lambda _: slots.release())


async def _accept(listener: Listener) -> Stream | None:
    while True:
        try:
            return await listener.accept()
        except SandboxError:
            return None
        except OSError:  # the guest has no descriptor to spare just now
            await asyncio.sleep(1)


async def _answer(inside: Stream, allowed: AllowList) -> None:
    with contextlib.closing(inside), contextlib.suppress(OSError, SandboxError):
        try:
            async with asyncio.timeout(TIMEOUT_S):
                request = await _read_request(inside)
                reader, writer = await _connect(request, allowed)
        except _HttpError as error:
            await inside.write(error.answer)
            return
        try:
            if request.is_tunnel:
                await inside.write(b"HTTP/1.1 200 Connected\r\n\r\n")
            writer.write(request.opening)
            await _relay(inside, reader, writer)
        finally:
            writer.transport.abort()


async def _read_request(inside: Stream) -> _Request:
    received = b""
    while (head_end := received.find(b"\r\n\r\n")) < 0:
        more = await inside.read() if len(received) < MAX_HEAD_BYTES else b""
        if not more:
            raise _HttpError("400 Bad Request", "The request's head is unfinished or too long.")
        received += more
    # h11 requires this header. Simple clients leave it out, and only the target counts here.
    if not _HOST_HEADER.search(received, 0, head_end):
        received = received.replace(b"\n", b"\nHost: unused\r\n", 1)
    http = h11.Connection(h11.SERVER)
    http.receive_data(received)
    with contextlib.suppress(h11.RemoteProtocolError, ValueError):
        if isinstance(head := http.next_event(), h11.Request):
            return _route(head, http.trailing_data[0])
    reason = "This is a proxy. Send it a valid CONNECT, or a whole http:// address."
    raise _HttpError("400 Bad Request", reason)


def _route(head: h11.Request, rest: bytes) -> _Request:
    """Raises ValueError for a target that is not a proxy's."""
    is_tunnel, target = head.method == b"CONNECT", head.target.decode()
    url = urlsplit(f"//{target}" if is_tunnel else target)
    host = url.hostname or ""
    if not _HOST.fullmatch(host) or not (url.port if is_tunnel else url.scheme == "http"):
        raise ValueError(target)
    if is_tunnel:
        return _Request(host, url.port or 0, rest, is_tunnel=True)
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    # h11 would write HTTP/1.1, and an HTTP/1.0 client could not read the answer to that.
    lines = [
        b"%s %s HTTP/%s" % (head.method, path.encode(), head.http_version),
        b"Host: " + url.netloc.rpartition("@")[2].encode(),
        b"Connection: close",  # the next request may be for another host
        *(b"%s: %s" % each for each in head.headers.raw_items() if each[0].lower() not in _DROPPED),
    ]
    return _Request(host, url.port or 80, b"\r\n".join([*lines, b"", rest]), is_tunnel=False)


async def _connect(
    request: _Request, allowed: AllowList
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    host, port = request.host, request.port
    if not allowed.may_look_up(host, port):
        raise _HttpError("403 Forbidden", f"{host}:{port} is not in this task's allowed hosts.")
    try:
        found = await in_thread(socket.getaddrinfo, host, port, 0, socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise _HttpError("502 Bad Gateway", f"{host} could not be resolved.") from None
    addresses = [ip_address(each[4][0]) for each in found]
    addresses = [address for address in addresses if allowed.may_connect(host, address, port)]
    if not addresses:
        reason = f"{host} has a private address, which is not in this task's allowed hosts."
        raise _HttpError("403 Forbidden", reason)
    # To the address that was checked: the name might give another if it were asked again.
    for address in addresses:
        with contextlib.suppress(OSError):
            async with asyncio.timeout(TIMEOUT_S / 3):
                return await _open(address, port)
    raise _HttpError("502 Bad Gateway", f"{host}:{port} does not answer.")


async def _open(address: Address, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    outside = socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6)
    try:
        outside.setblocking(False)
        if not is_public(address):
            with contextlib.suppress(OSError):  # a kernel that lacks it names no owners either
                outside.setsockopt(*_TRAFFIC_CLASS[address.version], RELAYED)
        await asyncio.get_running_loop().sock_connect(outside, (str(address), port))
        return await asyncio.open_connection(sock=outside)
    except BaseException:
        outside.close()
        raise


async def _relay(
    inside: Stream, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    async def send() -> None:
        with contextlib.suppress(OSError, SandboxError, RuntimeError):  # uvloop's, once closed
            while data := await inside.read():
                writer.write(data)
                await writer.drain()
            writer.write_eof()
            return
        writer.transport.abort()

    sending = asyncio.create_task(send())
    try:
        while data := await reader.read(CHUNK_BYTES):
            await inside.write(data)
    finally:
        sending.cancel()

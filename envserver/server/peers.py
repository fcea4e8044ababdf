"""Asks the kernel whose socket is at the other end of a TCP connection within this machine."""

import os
import socket
import struct
from dataclasses import dataclass
from typing import Any

from envserver.sandbox.network.proxy import RELAYED
from envserver_protocol.owners import stands_for_many

Address = tuple[Any, ...]

# From linux/netlink.h, linux/sock_diag.h and linux/inet_diag.h.
_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_INET_DIAG_TOS, _INET_DIAG_TCLASS = 5, 6
_HEADER = struct.Struct("=IHHII")
_REQUEST = struct.Struct("=BBBxI")
_SOCKET_ID = struct.Struct("!HH16s16sI8s")
_REPLY = struct.Struct("=xB2x48x12xII")
_ATTRIBUTE = struct.Struct("=HHB")
_ANY_STATE = 0xFFFFFFFF
_ANY_COOKIE = b"\xff" * 8
_LISTENING = 10


@dataclass(frozen=True)
class _Socket:
    user: int
    inode: int
    is_relayed: bool
    """Whether the proxy has opened it for a sandbox."""


def is_owners(client: Address, server: Address) -> bool:
    """Whether this process's user, or root, has made the connection, and not for a sandbox."""
    found = _look_up(client, server)
    if found is None or found.is_relayed or stands_for_many(found.user):
        return False
    return found.user in (0, os.geteuid())


def kernel_knows_owners(listener: socket.socket) -> bool:
    """Tries it on a connection of our own, at the listener's address."""
    host = listener.getsockname()[0]
    try:
        with (
            socket.create_server((host, 0), family=listener.family) as other,
            socket.create_connection(other.getsockname()[:2]) as client,
        ):
            ends = client.getsockname(), client.getpeername()
            found = _look_up(*ends)
            inode = os.fstat(client.fileno()).st_ino
            return found is not None and found.inode == inode and is_owners(*ends)
    except OSError:
        return False


def _look_up(own: Address, other: Address) -> _Socket | None:
    """The open socket with these two ends. It is one look-up in a hash table."""
    family = socket.AF_INET6 if ":" in own[0] else socket.AF_INET
    wanted = 1 << _INET_DIAG_TOS - 1 | 1 << _INET_DIAG_TCLASS - 1
    try:
        hosts = [socket.inet_pton(family, end[0]) for end in (own, other)]
        request = _REQUEST.pack(family, socket.IPPROTO_TCP, wanted, _ANY_STATE)
        request += _SOCKET_ID.pack(own[1], other[1], *hosts, 0, _ANY_COOKIE)
        size = _HEADER.size + len(request)
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(_HEADER.pack(size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0) + request)
            reply, (sender, _) = kernel.recvfrom(8192, socket.MSG_DONTWAIT)
    except (OSError, AttributeError):  # only Linux has AF_NETLINK
        return None
    if sender != 0 or _HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    state, user, inode = _REPLY.unpack_from(reply, _HEADER.size)
    # A socket that has been closed passes for root's. For one that has gone altogether, the kernel
    # offers whatever listens on its port.
    if inode == 0 or state == _LISTENING:
        return None
    return _Socket(user, inode, RELAYED in _classes_in(reply[_HEADER.size + _REPLY.size :]))


def _classes_in(attributes: bytes) -> list[int]:
    """The traffic class of IPv4, and that of IPv6."""
    classes = []
    while len(attributes) >= _ATTRIBUTE.size:
        size, kind, first_byte = _ATTRIBUTE.unpack_from(attributes)
        if kind in (_INET_DIAG_TOS, _INET_DIAG_TCLASS):
            classes.append(first_byte)
        attributes = attributes[max(size + -size % 4, 4) :]
    return classes

"""The JSON lines between a private server and a process that owns it. Both are of one release."""

import os
import socket
import struct
from dataclasses import dataclass

_CREDENTIALS = struct.Struct("iII")


@dataclass(frozen=True)
class Wish:
    """For an environment to be served."""

    environment: str
    tasks: str | None
    columns: dict[str, str]
    holdout: float


@dataclass(frozen=True)
class Offer:
    """Where it is served, or why it is not."""

    url: str | None = None
    token: str | None = None
    error: str = ""
    wish_at_fault: bool = False


def is_same_user(connection: socket.socket) -> bool:
    """Any user can connect to an abstract socket, and any can bind its name."""
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    _, user, _ = _CREDENTIALS.unpack(peer)
    return bool(user == os.geteuid())

"""The JSON lines between a private server and a process that owns it. Both are of one release."""

import functools
import os
import socket
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

USER_URL, USER_MODEL, USER_KEY = (f"ENVSERVER_USER_{name}" for name in ("URL", "MODEL", "KEY"))
_CREDENTIALS = struct.Struct("iII")
_ALL_IDS = 2**32 - 1
_USUAL_OVERFLOW_ID = 65534


@dataclass(frozen=True)
class ServeRequest:
    """Asks the server to load an environment and serve it."""

    environment: str
    tasks: str | None
    columns: dict[str, str]
    holdout: float
    trusted: bool = False
    user: Sequence[str] = field(default=("", "", ""), repr=False)
    """What `user_variables` gives in the owner, which may have set them since the server began."""


@dataclass(frozen=True)
class Offer:
    """Where it is served, or why it is not."""

    url: str | None = None
    token: str | None = None
    error: str = ""
    request_at_fault: bool = False


def user_variables() -> tuple[str, ...]:
    """The address, the name and the key of the user model."""
    return tuple(os.environ.get(name, "") for name in (USER_URL, USER_MODEL, USER_KEY))


def is_same_user(connection: socket.socket) -> bool:
    """Any user can connect to an abstract socket, and any can bind its name."""
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    process, user, _ = _CREDENTIALS.unpack(peer)
    return user == os.geteuid() and (not stands_for_many(user) or _may_signal(process))


@functools.cache
def stands_for_many(user: int) -> bool:
    """A user namespace shows all the users that it does not map under one id."""
    try:
        overflow = int(Path("/proc/sys/kernel/overflowuid").read_text())
        mapped = sum(map(int, Path("/proc/self/uid_map").read_text().split()[2::3]))
    except OSError:
        return user == _USUAL_OVERFLOW_ID
    return user == overflow and mapped < _ALL_IDS


def _may_signal(process: int) -> bool:
    """The kernel decides this by the true ids. A process that we cannot see is given as 0."""
    try:
        os.kill(process, 0)
    except OSError:
        return False
    return process > 0

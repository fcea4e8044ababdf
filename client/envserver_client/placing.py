"""Asks a gateway where an episode belongs, and goes there directly if it can."""

import contextlib
import time
from collections.abc import Mapping
from urllib.parse import urlsplit

from envserver_client.errors import ClientError
from envserver_client.link import Link
from envserver_client.server import Server

DIRECT_WITHIN_S = 3
TRY_DIRECT_AGAIN_AFTER_S = 300

_failed_at: dict[str, float] = {}
"""By host."""


async def placed(link: Link, request: Mapping[str, object]) -> Link:
    """A link to the member that should have the episode. Another one is closed."""
    gateway = link.server
    placement = await gateway.post("/place", request)
    if link.member == placement.member and link.is_open:
        return link
    await link.close()
    member = Server(placement.url, placement.get("token") or gateway.token)
    if _may_go_directly(gateway, member):
        with contextlib.suppress(ClientError):
            return await Link.to_member(gateway, placement.member, member, DIRECT_WITHIN_S)
        _failed_at[_host_of(member)] = time.monotonic()
    return await Link.to_member(gateway, placement.member)


def _may_go_directly(gateway: Server, member: Server) -> bool:
    """The token must not travel in the clear if the user chose TLS, nor go to a stranger's port."""
    failed_at = _failed_at.get(_host_of(member))
    is_due = failed_at is None or time.monotonic() > failed_at + TRY_DIRECT_AGAIN_AFTER_S
    return is_due and gateway.url.startswith("http:") and gateway.is_local == member.is_local


def _host_of(server: Server) -> str:
    """Workers share a host, and one that has just died says nothing of the others."""
    parts = urlsplit(server.url)
    return parts.netloc if server.is_local else parts.hostname or ""

"""Who a server is among those behind one gateway."""

import contextlib
import os
import secrets
import time
from collections.abc import Iterable
from pathlib import Path

from envserver_protocol.fleet import ID_LENGTH


class Membership:
    def __init__(self, data: Path) -> None:
        self.id = secrets.token_hex(ID_LENGTH // 2)
        self.secret_prefix = f"{self.id}."
        """What its secrets begin with, so that a gateway can tell whose they are."""
        self.site = _site_of(data)
        self.sites: frozenset[str] | None = None
        """Those of the fleet that answer. None until it has been told."""
        self._last_seen: dict[str, float] = {}
        self._first_told = 0.0

    def learn(self, sites: Iterable[str]) -> None:
        now = time.monotonic()
        self._first_told = self._first_told or now
        self._last_seen |= dict.fromkeys(self.sites or (), now)
        self.sites = frozenset(sites)

    def is_gone(self, site: str, for_s: float = 0) -> bool:
        if self.sites is None or site in self.sites:
            return False
        return time.monotonic() >= self._last_seen.get(site, self._first_told) + for_s


def _site_of(data: Path) -> str:
    """The target of a link, since making one is atomic."""
    with contextlib.suppress(FileExistsError):
        (data / "site").symlink_to(secrets.token_hex(8))
    return os.readlink(data / "site")

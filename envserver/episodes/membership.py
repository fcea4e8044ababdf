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
        self.folder_id = _id_of(data)
        """Servers that share a data folder can resume each other's episodes without a store."""
        self.live_folder_ids: frozenset[str] | None = None
        """Those of the fleet's servers that answer. None until it has been told."""
        self._last_seen: dict[str, float] = {}
        self._first_told = 0.0

    def learn(self, live_folder_ids: Iterable[str]) -> None:
        now = time.monotonic()
        self._first_told = self._first_told or now
        self._last_seen |= dict.fromkeys(self.live_folder_ids or (), now)
        self.live_folder_ids = frozenset(live_folder_ids)

    def is_gone(self, folder_id: str, for_s: float = 0) -> bool:
        """Whether no server of that data folder has answered for so long."""
        if self.live_folder_ids is None or folder_id in self.live_folder_ids:
            return False
        return time.monotonic() >= self._last_seen.get(folder_id, self._first_told) + for_s


def _id_of(data: Path) -> str:
    """It is kept as the target of a link, since making one is atomic."""
    with contextlib.suppress(FileExistsError):
        (data / "site").symlink_to(secrets.token_hex(8))
    return os.readlink(data / "site")

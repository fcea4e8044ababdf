"""Finds an episode by a client's secret. Only the secret's hash is stored."""

import contextlib
import hashlib
import math
import os
import random
import time
from collections.abc import Callable
from pathlib import Path

from envserver.journal.store import is_id

SHARDS = 256


def key_for(kind: str, environment: str, secret: str) -> str:
    return f"{kind}\0{environment}\0{secret}"


def digest_of(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


class Keys:
    """Each is a symbolic link whose target is a trajectory id, since making one is atomic."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._next_shard = random.SystemRandom().randrange(SHARDS)
        self._swept_at = time.monotonic()

    def find(self, key: str) -> str | None:
        path = self._path(key)
        if not os.path.lexists(path):
            return None
        with contextlib.suppress(FileNotFoundError):
            if path.is_symlink() and is_id(trajectory_id := os.readlink(path)):
                return trajectory_id
            path.unlink()  # a power cut has taken its target
        return None

    def add(self, key: str, trajectory_id: str) -> None:
        """Raises FileExistsError if the key is taken."""
        path = self._path(key)
        path.parent.mkdir(exist_ok=True)
        path.symlink_to(trajectory_id)

    def replace(self, key: str, trajectory_id: str) -> None:
        self.forget(key)
        with contextlib.suppress(FileExistsError):  # a neighbour has done the same
            self.add(key, trajectory_id)

    def forget(self, key: str) -> None:
        self._path(key).unlink(missing_ok=True)

    def forget_old(self, age_s: float, is_open: Callable[[str], bool]) -> None:
        """Those of ended episodes. Each call looks at a part, and all are seen within `age_s`."""
        now = time.monotonic()
        share, self._swept_at = min((now - self._swept_at) / age_s, 1), now
        for _ in range(math.ceil(SHARDS * share)):
            self._next_shard = (self._next_shard + 1) % SHARDS
            for path in (self._folder / f"{self._next_shard:02x}").glob("*"):
                with contextlib.suppress(OSError):  # a neighbour has done the same
                    is_old = path.lstat().st_mtime < time.time() - age_s
                    if is_old and not is_open(os.readlink(path)):
                        path.unlink()

    def _path(self, key: str) -> Path:
        digest = digest_of(key)
        return self._folder / digest[:2] / digest

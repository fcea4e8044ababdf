"""Finds an episode by a client's secret. Only the secret's hash is stored."""

import contextlib
import hashlib
import os
from pathlib import Path


def key_for(kind: str, environment: str, secret: str) -> str:
    return f"{kind}\0{environment}\0{secret}"


def digest_of(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


class Keys:
    """Each is a symbolic link whose target is a trajectory id, since making one is atomic."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find(self, key: str) -> str | None:
        with contextlib.suppress(FileNotFoundError):
            return os.readlink(self._path(key))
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

    def _path(self, key: str) -> Path:
        digest = digest_of(key)
        return self._folder / digest[:2] / digest

"""Finds an episode by a client's secret. Only the secret's hash is stored."""

import contextlib
import hashlib
import os
from pathlib import Path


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

    def forget(self, key: str) -> None:
        self._path(key).unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        digest = hashlib.sha256(key.encode(errors="replace")).hexdigest()
        return self._folder / digest[:2] / digest

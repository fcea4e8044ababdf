"""Uploads and downloads the layers of a sandbox's files, with their owners and deletions."""

import contextlib
import functools
import secrets
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from envserver.episodes.recovery.layers import Layers
from envserver.sandbox import Backend
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.ids import as_owner
from envserver.sandbox.programs import Word, run_program
from envserver.sandbox.threads import in_thread
from envserver.storage.objects import ObjectStore
from envserver_protocol.errors import EnvserverError

# An overlay marks a folder that replaces another with an attribute. `--posix` keeps whole times.
TAR = ("tar", "--gzip", "--numeric-owner", "--xattrs", "--xattrs-include=user.*")


class LayerTransfer:
    """Its methods raise StoreError or SandboxError."""

    def __init__(self, store: ObjectStore, backend: Backend, layers: Layers) -> None:
        if "portable snapshots" not in backend.capabilities:
            raise EnvserverError(
                f"The files of the {backend.name} backend cannot move to another machine, as a "
                "store needs. Use a backend that offers portable snapshots, such as namespace."
            )
        self._store = store
        self._backend = backend
        self._layers = layers

    @contextlib.asynccontextmanager
    async def scratch(self) -> AsyncIterator[Path]:
        """In the backend's folder, which is cleared also after a crash."""
        folder = self._backend.folder / f"transfer-{secrets.token_hex(8)}"
        folder.mkdir()
        try:
            yield folder
        finally:
            await in_thread(remove_tree, folder)

    async def send(self, layer: Path, folder: str) -> str:
        """Gives the archive's name in `folder` of the store. The layer must not change."""
        name = f"layer-{secrets.token_hex(8)}.tar.gz"
        async with self.scratch() as scratch:
            await _tar("--create", "--posix", "--sparse", "-f", scratch / name, "-C", layer, ".")
            await self._store.put(f"{folder}/{name}", scratch / name)
        return name

    async def fetch(self, folder: str, names: Sequence[str], user: Path) -> None:
        """The named archives become the layers of `user`, an episode's directory or a snapshot."""
        for name in names:
            async with self.scratch() as scratch:
                await self._store.download(f"{folder}/{name}", archive := scratch / "archive")
                await self._layers.add(user, functools.partial(_unpack, archive))


async def _unpack(archive: Path, layer: Path) -> int:
    layer.mkdir()
    await _tar("--extract", "--same-permissions", "--same-owner", "-f", archive, "-C", layer)
    return archive.stat().st_size


async def _tar(*arguments: Word) -> None:
    await in_thread(run_program, as_owner([*TAR, *arguments]), "Could not move a sandbox's files")

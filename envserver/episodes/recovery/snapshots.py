"""Points in episodes from which others can start."""

import asyncio
import contextlib
import hashlib
import math
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from envserver.episodes.errors import DamagedError, ExpiredError, ResumeError, StorageError
from envserver.episodes.limits import Limits
from envserver.episodes.recovery.directories import EpisodeDirectory
from envserver.episodes.recovery.layers import Layers
from envserver.journal.records import Origin
from envserver.sandbox import Backend, Sandbox, SandboxError
from envserver.sandbox.limits import MIB
from envserver.sandbox.starting import take_layer

FORMAT = 1
# Each is an option of the mount, and those must fit in a page.
MAX_LAYERS = 100
# Cleaning up leaves one that has just expired, since a fork may be starting from it.
GRACE_S = 5

Fill = Callable[[Path], Awaitable[None]]


class _Manifest(BaseModel):
    format: int = FORMAT
    origin: Origin
    expires: float
    layers: int | None = None


class Snapshots:
    """An id is a secret that begins with its expiry. A folder is named by its hash."""

    def __init__(
        self, folder: Path, layers: Layers, backend: Backend, limits: Limits, secret_prefix: str
    ) -> None:
        self._secret_prefix = secret_prefix
        self._folder = folder
        self._layers = layers
        self._backend = backend
        self._limits = limits
        self._one_at_a_time = asyncio.Lock()
        """Or several could each fit the budget, and together pass it."""

    async def take(
        self,
        origin: Origin,
        directory: Path | None,
        sandbox: Sandbox | None,
        lifetime_s: float,
        share: float,
        most_bytes: int | None = None,
    ) -> str:
        """Of the files in `directory`, if any, and their sandbox.

        It may fill the budget up to `share`, and add at most `most_bytes`.
        """
        expires = time.time() + lifetime_s
        snapshot_id = f"{math.floor(expires)}-{self._secret_prefix}{secrets.token_urlsafe(18)}"

        async def copy(folder: Path) -> None:
            if directory is not None:
                await self._copy(directory, sandbox, folder, share, most_bytes)

        await self._build(snapshot_id, _Manifest(origin=origin, expires=expires), copy)
        return snapshot_id

    async def adopt(self, snapshot_id: str, origin: Origin, fill: Fill) -> None:
        """One that another machine has taken."""
        manifest = _Manifest(origin=origin, expires=expiry_of(snapshot_id))
        while not self.has(snapshot_id):
            try:
                await self._build(snapshot_id, manifest, fill)
            except FileExistsError:  # a neighbour is at it
                await asyncio.sleep(0.05)

    def has(self, snapshot_id: str) -> bool:
        return _read_manifest(self._path(snapshot_id)) is not None

    def layers_of(self, snapshot_id: str) -> Sequence[Path]:
        return self._layers.disk_of(self._path(snapshot_id)).layers

    def origin_of(self, snapshot_id: str) -> Origin:
        """Raises ExpiredError or ResumeError."""
        manifest = _read_manifest(self._path(snapshot_id))
        expires = manifest.expires if manifest else expiry_of(snapshot_id)
        if expires < time.time():
            raise ExpiredError("The snapshot has expired (snapshot_s). Take another.")
        if manifest is None:
            raise ResumeError("No snapshot has this id. It must come from this server's /snapshot.")
        if manifest.layers not in (None, len(self.layers_of(snapshot_id))):
            raise DamagedError("The snapshot's files")
        return manifest.origin

    def fill(self, directory: Path, snapshot_id: str) -> None:
        """Give a new episode the snapshot's files. They stay when the snapshot expires."""
        self._layers.share(self._path(snapshot_id), directory)

    async def remove(self, snapshot_id: str) -> None:
        """Ahead of its time. Its forks go on."""
        with contextlib.suppress(OSError):  # it has expired, and a sweep is at it
            await asyncio.to_thread(EpisodeDirectory.claim(self._path(snapshot_id)).remove)

    def remove_expired(self) -> None:
        """It blocks for as long as the files take to delete."""
        for folder in self._folder.iterdir():
            with contextlib.suppress(OSError, ResumeError):  # being made, gone, or a newer format
                manifest = _read_manifest(folder)
                # One with no manifest is being made, or its maker has died.
                ended = manifest.expires if manifest else folder.stat().st_mtime
                if ended + GRACE_S < time.time():
                    EpisodeDirectory.claim(folder).remove()
        self._layers.collect_garbage()

    async def _build(self, snapshot_id: str, manifest: _Manifest, fill: Fill) -> None:
        building = None
        try:
            building = EpisodeDirectory.create(self._path(snapshot_id))
            await fill(building.folder)
            manifest.layers = len(self._layers.disk_of(building.folder).layers)
            (building.folder / "snapshot.json").write_text(manifest.model_dump_json())
        except BaseException as error:
            if building is not None:
                await asyncio.to_thread(building.remove)
            if isinstance(error, OSError | SandboxError) and not isinstance(error, FileExistsError):
                raise StorageError(
                    f"The snapshot failed, and the episode goes on. {error}"
                ) from error
            raise
        building.unlock()

    async def _copy(
        self,
        directory: Path,
        sandbox: Sandbox | None,
        snapshot: Path,
        share: float,
        most_bytes: int | None,
    ) -> None:
        disk = self._layers.disk_of(directory)
        if disk.is_new:  # nothing has been written
            self._layers.share(directory, snapshot)
            return
        if len(disk.layers) >= MAX_LAYERS:
            raise StorageError(f"Forks of forks can go only {MAX_LAYERS} deep.")
        budget_mb = self._limits.snapshots_mb
        async with self._one_at_a_time:
            await asyncio.to_thread(self.remove_expired)
            room = int(budget_mb * MIB * share) - await asyncio.to_thread(self._layers.total_bytes)
            room = min(room, self._layers.free_bytes() - self._limits.free_mb * MIB)
            room = room if most_bytes is None else min(room, most_bytes)
            self._layers.share(directory, snapshot)
            try:
                await self._layers.add(
                    snapshot, lambda layer: take_layer(self._backend, disk, sandbox, layer, room)
                )
            except SandboxError as error:
                if "uota exceeded" not in str(error):
                    raise
                raise StorageError(
                    f"There is no room for the snapshot, within {budget_mb} MiB for all of them "
                    "(snapshots_mb), a client's share of that on a public server, and the free "
                    "disk. Try again when older ones have expired."
                ) from error

    def _path(self, snapshot_id: str) -> Path:
        return self._folder / hashlib.sha256(snapshot_id.encode()).hexdigest()[:32]


def expiry_of(snapshot_id: str) -> float:
    stated = snapshot_id.partition("-")[0]
    return float(stated) if stated.isdecimal() else math.inf


def origins_in(folder: Path) -> list[Origin]:
    return [manifest.origin for manifest in map(_read_manifest, folder.iterdir()) if manifest]


def _read_manifest(folder: Path) -> _Manifest | None:
    try:
        manifest = _Manifest.model_validate_json((folder / "snapshot.json").read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
    if manifest.format > FORMAT:
        raise ResumeError(f"The snapshot has format {manifest.format}. Upgrade envserver.")
    return manifest

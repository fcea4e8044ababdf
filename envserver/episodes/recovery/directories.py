"""The folder of each open episode. Whoever has its lock owns the episode; the kernel frees it."""

import fcntl
import functools
import os
import sys
import time
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from envserver.episodes.errors import ResumeError
from envserver.episodes.recovery.manifests import Manifest
from envserver.sandbox.folders import lock_folder, remove_tree
from envserver.sandbox.programs import run_program
from envserver.storage.files import write_atomically

FORMAT = 1


class Lease(BaseModel):
    """Only an episode that can be resumed has one."""

    format: int = FORMAT
    boot: str
    expires: float | None
    """None while a server has the episode, and so also when that server has died."""
    manifest: Manifest | None = None
    was_awake: bool = False
    """Whether it may have written files of which there is no manifest."""

    @property
    def is_over(self) -> bool:
        return self.expires is not None and self.expires < time.time()

    @property
    def was_cut_by_a_reboot(self) -> bool:
        return (self.expires is None or self.was_awake) and self.boot != _boot_id()


class EpisodeDirectory:
    def __init__(self, folder: Path, lock: int) -> None:
        self.folder = folder
        self.manifest: Manifest | None = None
        """It is read and written with the lease."""
        self.has_lease = False
        self._lock: int | None = lock

    @classmethod
    def create(cls, folder: Path) -> Self:
        folder.mkdir()
        return cls(folder, lock_folder(folder, fcntl.LOCK_EX))

    @classmethod
    def claim(cls, folder: Path) -> Self:
        """Raises BlockingIOError if it has an owner, and FileNotFoundError if it has gone."""
        directory = cls(folder, lock_folder(folder, fcntl.LOCK_EX | fcntl.LOCK_NB))
        if not folder.exists():  # its last owner removed it just now
            directory.unlock()
            raise FileNotFoundError(folder)
        return directory

    @property
    def needs_set_up(self) -> bool:
        """Whether it has come from another machine without any files."""
        return (self.folder / "needs-set-up").exists()

    @needs_set_up.setter
    def needs_set_up(self, needs: bool) -> None:
        mark = self.folder / "needs-set-up"
        mark.touch() if needs else mark.unlink(missing_ok=True)

    def read_lease(self) -> Lease | None:
        try:
            lease = Lease.model_validate_json((self.folder / "lease.json").read_bytes())
        except (FileNotFoundError, ValidationError):  # a power cut can leave it empty
            return None
        if lease.format > FORMAT:
            raise ResumeError(f"{self.folder} has format {lease.format}. Upgrade envserver.")
        self.manifest, self.has_lease = lease.manifest, True
        return lease

    def write_lease(self, expires: float | None) -> None:
        lease = Lease(
            boot=_boot_id(), expires=expires, manifest=self.manifest, was_awake=not self.manifest
        )
        write_atomically(self.folder / "lease.json", lease.model_dump_json().encode())
        self.has_lease = True

    def set_manifest(self, manifest: Manifest | None) -> None:
        """For the server that has the episode. Raises OSError."""
        self.manifest = manifest
        if self.has_lease:
            self.write_lease(None)

    def unlock(self) -> None:
        lock, self._lock = self._lock, None
        if lock is not None:
            os.close(lock)

    def remove(self) -> None:
        """It blocks for as long as the files take to delete."""
        try:
            remove_tree(self.folder)
        finally:
            self.unlock()


@functools.cache
def _boot_id() -> str:
    if sys.platform == "darwin":
        return run_program(
            ["sysctl", "-n", "kern.bootsessionuuid"], "Could not read sysctl"
        ).strip()
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except FileNotFoundError:  # an old gVisor has only the time of its boot
        return Path("/proc/stat").read_text().partition("\nbtime ")[2].split()[0]

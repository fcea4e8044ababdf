"""What a backend does: start a box with the guest in it, and stop it. The guest does the rest."""

import socket
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from envserver.sandbox.blank import BlankWorkdir
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.images.image import Image, Login
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.limits import SandboxLimits

Ability = Literal["images", "disk images", "root", "network", "file snapshots", "memory snapshots"]


@dataclass(frozen=True)
class Enforcement:
    """How one limit is held on this host."""

    how: str
    shortfall: str = ""
    """What a weaker stand-in lets through, and how to get the real thing."""


@dataclass(frozen=True)
class SandboxSpec:
    """What a task asks of its sandbox."""

    image: Image | None = None
    """None for the backend's default."""
    root: bool = False
    allowed_hosts: tuple[str, ...] = ()
    packages: Image | None = None
    """A layer of Python packages, on top of the image."""
    variables: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    limits: SandboxLimits | None = None
    """None for the server's."""

    def needs(self) -> list[Ability]:
        needed: dict[Ability, object] = {
            "images": self.image and not self.image.disk,
            "disk images": self.image and self.image.disk,
            "root": self.root,
            "network": self.allowed_hosts,
        }
        return [ability for ability, wanted in needed.items() if wanted]


@dataclass(frozen=True)
class Disk:
    """A sandbox's files, in a folder that outlives it. Another can be started on them."""

    folder: Path
    layers: Sequence[Path] = ()
    """Read-only ones to start from, the oldest first. `copy_layer` and `save_layer` make them."""

    @property
    def is_new(self) -> bool:
        return not self.folder.exists()

    @property
    def was_used(self) -> bool:
        """Whether a sandbox has run on it. A start that failed does not count."""
        return (self.folder / "used").exists()

    def mark_used(self) -> None:
        (self.folder / "used").touch()


@dataclass(frozen=True)
class LaunchRequest:
    """One box to be started."""

    limits: SandboxLimits
    system: SandboxSpec
    disk: Disk | None = None
    scratch: bool = False
    """Short-lived, so it may keep its files in memory."""


class SandboxHandle(ABC):
    channel: socket.socket
    """The stream to the guest. The box dies when this closes, so it cannot outlive the server."""
    login: Login
    needs_disk_polling = False
    has_old_guest = False
    """Whether it came from a snapshot of memory, so that its guest and processes run already."""

    async def boot(self) -> None:  # noqa: B027
        """Whatever must be waited for before `channel` is used. `remove` follows if it raises."""

    def unwrap(self, received: bytes) -> bytes:
        """The guest's own bytes, of those that came on the channel."""
        return received

    def memory_kills(self) -> int:
        """How many processes the kernel has killed at the memory limit, if the guest cannot see."""
        return 0

    def died_of_memory(self) -> bool:
        """For a guest that has gone."""
        return self.memory_kills() > 0

    def died_from_inside(self) -> bool:
        """For a guest that has gone: whether a command could have ended it in some other way."""
        return False

    async def disk_bytes(self) -> float:
        """What the box has written, or infinity if its files defeat measuring."""
        return 0

    async def save_layer(self, layer: Path, most_bytes: int) -> int:
        """Like `Backend.copy_layer`, with the memory too. The guest has been paused."""
        raise NotImplementedError

    @abstractmethod
    def move_disk(self, folder: Path) -> None:
        """Rename the folder of its `Disk`."""

    @abstractmethod
    async def remove(self) -> None:
        """Close the channel, wait for the processes, and delete all but a `Disk`."""


class Backend(ABC):
    name: str
    folder: Path
    """Its own, which is deleted with it."""
    image_digest: str
    """Of its default image."""
    enforcement: Mapping[str, Enforcement]
    """By limit: memory, processes, cpu and disk."""
    lacks: Mapping[Ability, str]
    """What it cannot do here, each with the way to get it."""
    starts_slowly = False
    other_folders: Sequence[Path] = ()
    """Where else on this machine its sandboxes' files take room."""

    @abstractmethod
    def __init__(self, folder: Path, secrets: Sequence[Path], images: ImageStore) -> None:
        """Raises SandboxError that says what is missing, and how to install it."""

    @abstractmethod
    async def start(self, order: LaunchRequest) -> SandboxHandle:
        """Raises SandboxError or OSError."""

    @abstractmethod
    async def copy_layer(self, disk: Disk, layer: Path, most_bytes: int) -> int:
        """Copy what was written on a disk, which may be in use. Gives the size, or SandboxError."""

    def files_of(self, disk: Disk) -> list[Path]:
        """What a sandbox that has stopped has left, as far as the server can read it."""
        return [disk.folder]

    def prepare_blank(self, system: SandboxSpec, disk: Disk) -> BlankWorkdir | None:
        """Lay out a new disk, if files can be put on it before a box starts. Raises OSError."""
        return None

    @property
    def remark(self) -> str:
        """What else a user should know of it here."""
        return ""

    def saves_memory(self, *, processes: int, unlinked_bytes: int) -> bool:
        """Whether a snapshot of a running box is to be made by `SandboxHandle.save_layer`."""
        return False

    def shows(self, path: Path) -> bool:
        """Whether its sandboxes can see this path of the host."""
        return False

    def advice(self, failure: SandboxError) -> str:
        """What a user can do about a box that did not start, if anything is known."""
        return ""

    def collect_garbage(self) -> None:  # noqa: B027
        """Delete what it keeps elsewhere for disks and layers that have gone. It blocks."""

    @abstractmethod
    def close(self) -> None:
        """Release what the backend holds, after its boxes have been removed."""

    def require(self, system: SandboxSpec) -> None:
        """Raises SandboxError. A task never gets less than it asked for."""
        for ability in system.needs():
            self.require_ability(ability)

    def require_ability(self, ability: Ability) -> None:
        if ability in self.lacks:
            remedy = self.lacks[ability]
            raise SandboxError(f"The {self.name} backend does not offer {ability}. {remedy}")


NO_DISK_IMAGES: Mapping[Ability, str] = {"disk images": "Use `--backend vm`."}
NO_MEMORY_SNAPSHOTS: Mapping[Ability, str] = {"memory snapshots": "Use gvisor, microvm or vm."}

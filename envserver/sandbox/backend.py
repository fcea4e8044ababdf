"""What a backend does: start a sandbox with the guest in it, and stop it."""

import socket
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import ClassVar, Literal, get_args

from envserver.sandbox.blank import BlankWorkdir
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.images.image import Image, Login
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.limits import SandboxLimits

Capability = Literal[
    "images",
    "disk images",
    "packages",
    "root",
    "network",
    "file snapshots",
    "memory snapshots",
    "portable snapshots",
]
"""What a backend may offer beyond running commands. docs/backends.md describes each."""


@dataclass(frozen=True)
class Enforcement:
    """How one limit is held on this host."""

    how: str
    shortfall: str = ""
    """What a weaker fallback lets through, and how to get the real thing."""


@dataclass(frozen=True)
class SandboxSpec:
    """What a task asks of its sandbox."""

    image: Image | None = None
    """None for the backend's default."""
    root: bool = False
    allowed_hosts: tuple[str, ...] = ()
    packages: Image | None = None
    """Layers on top of the image: of Python packages, and last, of shared files."""
    variables: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    limits: SandboxLimits | None = None
    """None for the server's."""
    read_only: bool = False
    """The task makes do with a read-only image, and with an ordinary user in place of its root."""

    def needs(self) -> list[Capability]:
        needed: dict[Capability, object] = {
            "images": self.image and not self.image.disk,
            "disk images": self.image and self.image.disk,
            "packages": self.packages,
            "root": self.root,
            "network": self.allowed_hosts,
        }
        return [capability for capability, wanted in needed.items() if wanted]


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
    """One sandbox to be started."""

    limits: SandboxLimits
    spec: SandboxSpec
    disk: Disk | None = None
    scratch: bool = False
    """Short-lived, so it may keep its files in memory."""


class SandboxHandle(ABC):
    """Controls one started sandbox."""

    channel: socket.socket
    """The stream to the guest. The sandbox dies when it closes, so as not to outlive the server."""
    login: Login
    needs_disk_polling = False
    has_terminals = True
    restored_memory = False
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
        """What the sandbox has written, or infinity if its files defeat measuring."""
        return 0

    async def save_layer(self, layer: Path, max_bytes: int) -> int:
        """Like `Backend.copy_layer`, with the memory too. The guest has been paused."""
        raise NotImplementedError

    def move_disk(self, folder: Path) -> None:
        """Rename the folder of its `Disk`. Only a backend that `starts_slowly` needs it."""
        raise NotImplementedError

    @abstractmethod
    async def remove(self) -> None:
        """Close the channel, wait for the processes, and delete all but a `Disk`."""


class Backend(ABC):
    """Starts sandboxes of one kind. An entry point in `envserver.backends` names the class."""

    name: ClassVar[str]
    """The same as its entry point's."""
    isolates: ClassVar[bool] = False
    """Whether commands are kept from the host's files, processes and network, as `auto` needs."""
    folder: Path
    """Its own, which is deleted with it."""
    image_digest: str
    """Of its default image."""
    enforcement: Mapping[str, Enforcement]
    """By limit: memory, processes, cpu and disk."""
    capabilities: Set[Capability] = frozenset()
    """What it offers on this host. A task that needs anything else is refused."""
    remedies: Mapping[Capability, str] = MappingProxyType({})
    """How to get a capability that it lacks, where there is better advice than another backend."""
    has_read_only_images = False
    """Whether its sandboxes can change only the folders that `images.flattening` copies."""
    has_terminals = True
    starts_slowly = False
    """Whether the server should keep spare sandboxes started."""
    other_folders: Sequence[Path] = ()
    """Where else on this machine its sandboxes' files take room."""

    @abstractmethod
    def __init__(self, folder: Path, secrets: Sequence[Path], images: ImageStore) -> None:
        """Raises SandboxError that says what is missing, and how to install it.

        Other servers share `folder`. No sandbox may see anything below it or below `secrets`.
        """

    @abstractmethod
    async def start(self, request: LaunchRequest) -> SandboxHandle:
        """Raises SandboxError or OSError."""

    async def copy_layer(self, disk: Disk, layer: Path, max_bytes: int) -> int:
        """Copy what was written on a disk, which may be in use. Gives the size, or SandboxError."""
        raise NotImplementedError

    def files_of(self, disk: Disk) -> list[Path]:
        """What a sandbox that has stopped has left, as far as the server can read it."""
        return [disk.folder]

    def prepare_blank(self, disk: Disk) -> BlankWorkdir | None:
        """Stands for a new disk of the default image until its sandbox is needed. With None, the
        sandbox starts at once.
        """
        return None

    @property
    def form(self) -> str:
        """What the journal records of it. An episode goes on only where this is the same."""
        return self.name

    @property
    def remark(self) -> str:
        """What else a user should know of it here."""
        return ""

    def saves_memory(self, *, processes: int, unlinked_bytes: int) -> bool:
        """Whether a snapshot of a running sandbox is to be made by `SandboxHandle.save_layer`."""
        return False

    def shows(self, path: Path) -> bool:
        """Whether its sandboxes can see this path of the host."""
        return False

    def advice(self, failure: SandboxError) -> str:
        """What a user can do about a sandbox that did not start, if anything is known."""
        return ""

    def collect_garbage(self) -> None:  # noqa: B027
        """Delete what it keeps elsewhere for disks and layers that have gone. It blocks."""

    @abstractmethod
    def close(self) -> None:
        """Release what the backend holds, after its sandboxes have been removed."""

    def require(self, spec: SandboxSpec) -> None:
        """Raises SandboxError. A task never gets less than it asked for."""
        for capability in spec.needs():
            self.require_capability(capability)

    def require_capability(self, capability: Capability) -> None:
        if capability not in self.capabilities:
            remedy = self.lacks[capability]
            raise SandboxError(f"The {self.name} backend does not offer {capability}. {remedy}")

    @property
    def lacks(self) -> Mapping[Capability, str]:
        """What it does not offer here, each with the way to get it."""
        remedies = {**_REMEDIES, **self.remedies}
        missing = (each for each in get_args(Capability) if each not in self.capabilities)
        return {each: remedies.get(each, _USE_ANOTHER) for each in missing}


_USE_ANOTHER = "Use another backend. `envserver doctor` lists what each one offers."
_REMEDIES: Mapping[Capability, str] = {
    "disk images": "Use `--backend vm`.",
    "memory snapshots": "Use a backend that does, such as gvisor, microvm or vm.",
    "portable snapshots": "Use a backend that does, such as namespace, process or gvisor.",
}

"""What a backend does: start a box with the guest in it, and stop it. The guest does the rest."""

import socket
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from envserver.sandbox.errors import SandboxError
from envserver.sandbox.limits import SandboxLimits


@dataclass(frozen=True)
class Enforcement:
    """How one limit is held on this host."""

    how: str
    shortfall: str = ""
    """What a weaker stand-in lets through, and how to get the real thing."""


@dataclass(frozen=True)
class Disk:
    """A sandbox's files, in a folder that outlives it. Another can be started on them."""

    folder: Path
    layers: Sequence[Path] = ()
    """Read-only ones to start from, the oldest first. `Backend.copy_layer` makes them."""


class Box(ABC):
    channel: socket.socket
    """The stream to the guest. The box dies when this closes, so it cannot outlive the server."""
    workdir: str
    variables: Mapping[str, str]
    needs_disk_polling: bool

    @abstractmethod
    def memory_kills(self) -> int:
        """How many processes the kernel has killed at the box's memory limit."""

    @abstractmethod
    async def disk_bytes(self) -> float:
        """What the box has written, or infinity if its files defeat measuring."""

    @abstractmethod
    async def remove(self) -> None:
        """Once the channel is closed, wait for the processes, and delete all but a `Disk`."""


class Backend(ABC):
    name: str
    image_digest: str
    enforcement: Mapping[str, Enforcement]
    """By limit: memory, processes, cpu and disk."""

    @abstractmethod
    async def start(self, limits: SandboxLimits, *, scratch: bool, disk: Disk | None = None) -> Box:
        """Raises SandboxError. A scratch box is short-lived, and may keep its files in memory."""

    @abstractmethod
    async def copy_layer(self, disk: Disk, layer: Path, most_bytes: int) -> int:
        """Copy what was written on a disk, which may be in use. Gives the size, or SandboxError."""

    @abstractmethod
    def shows(self, path: Path) -> bool:
        """Whether its sandboxes can see this path of the host."""

    @abstractmethod
    def advice(self, failure: SandboxError) -> str:
        """What a user can do about a box that did not start, if anything is known."""

    @abstractmethod
    def close(self) -> None:
        """Release what the backend holds, after its boxes have been removed."""

"""One container. Its standard streams are the channel, so a step costs the engine no request."""

import asyncio
import contextlib
import socket
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from envserver.sandbox.backend import Disk, SandboxHandle
from envserver.sandbox.backends.claims import Claims
from envserver.sandbox.backends.docker.containers import Containers
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.images.image import Login
from envserver.sandbox.threads import in_thread

# The engine puts this before each piece of output: the stream's number, and the size.
PIECE_HEADER = struct.Struct(">BxxxI")


class DockerHandle(SandboxHandle):
    needs_disk_polling = True

    def __init__(
        self,
        containers: Containers,
        claims: Claims,
        settings: Mapping[str, Any],
        login: Login,
        owner_folder: Path,
        *,
        kept: bool,
    ) -> None:
        self.login = login
        self._containers = containers
        self._claims = claims
        self._owner_folder = owner_folder
        self._kept = kept
        self._header = b""
        self._left_of_piece = 0
        history = {"is_new": Disk(owner_folder).is_new, "was_used": Disk(owner_folder).was_used}
        self._claim = claims.claim(owner_folder)
        claims.in_use.add(self._claim)
        self._starting = in_thread(lambda: containers.start(self._claim, settings, **history))

    async def boot(self) -> None:
        self.channel = await asyncio.shield(self._starting)

    def unwrap(self, received: bytes) -> bytes:
        pieces, at = [], 0
        while at < len(received):
            if self._left_of_piece:
                pieces.append(taken := received[at : at + self._left_of_piece])
                self._left_of_piece -= len(taken)
            else:
                taken = received[at : at + PIECE_HEADER.size - len(self._header)]
                self._header += taken
                if len(self._header) == PIECE_HEADER.size:
                    self._left_of_piece, self._header = PIECE_HEADER.unpack(self._header)[1], b""
            at += len(taken)
        return b"".join(pieces)

    def died_of_memory(self) -> bool:
        return self._containers.was_killed_for_memory(self._claim)

    async def disk_bytes(self) -> float:
        return await in_thread(self._containers.written_bytes, self._claim)

    def move_disk(self, folder: Path) -> None:
        self._owner_folder = self._owner_folder.rename(folder)

    async def remove(self) -> None:
        await asyncio.sleep(0)  # the event loop lets go of the socket first
        with contextlib.suppress(SandboxError, OSError):
            channel: socket.socket = await self._starting
            channel.close()
        await in_thread(self._stop_and_delete)

    def _stop_and_delete(self) -> None:
        if self._kept:
            self._containers.stop(self._claim)
            self._claims.in_use.discard(self._claim)
        else:
            remove_tree(self._owner_folder)
            self._claims.release(self._claim)

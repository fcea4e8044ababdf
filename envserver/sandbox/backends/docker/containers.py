"""The engine's containers and images, under the names of their claims. Every method blocks."""

import contextlib
import math
import socket
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from envserver.sandbox.engine import engine_errors
from envserver.sandbox.errors import LostFilesError, SandboxError

if TYPE_CHECKING:
    from docker import APIClient

OWNER_LABEL = "envserver.owner"
IMAGES = "envserver-disk"
STOP_WITHIN_S = 5


class Containers:
    """Its methods raise SandboxError."""

    def __init__(self, engine: "APIClient", owner: str) -> None:
        self._engine = engine
        self._owner = owner

    def image_of(self, claim: str) -> str:
        return f"{IMAGES}:{claim}"

    def start(
        self, claim: str, settings: Mapping[str, Any], *, is_new: bool, was_used: bool
    ) -> socket.socket:
        """Gives the stream to its guest."""
        name, engine = container_of(claim), self._engine
        with engine_errors("Could not start a container"):
            earlier = None if is_new else self._inspect(claim)
            if earlier is not None and earlier["Config"]["Labels"][OWNER_LABEL] != self._owner:
                # Its mounts went with the server that made it, so only its files can go on.
                self.stop(claim)
                self.commit(claim, claim)
                engine.remove_container(name, force=True)
                earlier = None
            if earlier is None:
                has_files = not is_new and engine.images(self.image_of(claim), quiet=True)
                image = self.image_of(claim) if has_files else settings["image"]
                is_fork = image.startswith(f"{IMAGES}:") and not has_files
                if (was_used and not has_files) or (is_fork and not engine.images(image)):
                    raise LostFilesError("The sandbox's files have been removed from the engine.")
                own = {"name": name, "image": image, "labels": {OWNER_LABEL: self._owner}}
                engine.create_container(**{**settings, **own})
            channel = self._attach(name)
            try:
                engine.start(name)
            except BaseException:
                channel.close()
                raise
            return channel

    def stop(self, claim: str) -> None:
        with contextlib.suppress(SandboxError), engine_errors(""):  # it has stopped by itself
            self._engine.kill(container_of(claim))
        with contextlib.suppress(SandboxError), engine_errors(""):
            self._engine.wait(container_of(claim))

    def was_killed_for_memory(self, claim: str) -> bool:
        with contextlib.suppress(SandboxError), engine_errors(""):
            self._engine.wait(container_of(claim), timeout=STOP_WITHIN_S)
            return bool(self._engine.inspect_container(container_of(claim))["State"]["OOMKilled"])
        return False

    def written_bytes(self, claim: str) -> float:
        """Infinity where its files defeat the engine's measuring, as very long paths do."""
        with engine_errors("Could not measure disk use"):
            named = {"name": f"^/{container_of(claim)}$"}
            found = self._engine.containers(all=True, size=True, filters=named)
        size: int = sum(container.get("SizeRw", 0) for container in found)
        return math.inf if size < 0 else size

    def commit(self, claim: str, image_claim: str) -> None:
        with engine_errors("Could not copy the sandbox's files"):
            self._engine.commit(container_of(claim), IMAGES, image_claim)

    def release(self, claim: str) -> bool:
        """False while a container needs its image, or the engine is away."""
        from docker.errors import NotFound

        try:
            with engine_errors(""):
                with contextlib.suppress(NotFound):
                    self._engine.remove_container(container_of(claim), force=True)
                with contextlib.suppress(NotFound):
                    self._engine.remove_image(self.image_of(claim))
        except SandboxError:
            return False
        return True

    def _inspect(self, claim: str) -> dict[str, Any] | None:
        from docker.errors import NotFound

        with contextlib.suppress(NotFound):
            return dict(self._engine.inspect_container(container_of(claim)))
        return None

    def _attach(self, name: str) -> socket.socket:
        streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        attached: Any = self._engine.attach_socket(name, streams)
        channel: socket.socket = attached._sock.dup()
        attached._response.close()
        return channel


def container_of(claim: str) -> str:
    return f"envserver-{claim}"

"""Finds the server of a Hugging Face Space, and waits for it to wake."""

import asyncio
import logging
import re
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from envserver_client.errors import AccessDeniedError, UnreachableError
from envserver_client.extras import require
from envserver_client.server import Server

if TYPE_CHECKING:
    from huggingface_hub import HfApi, SpaceInfo

WAKE_WITHIN_S = 900
ASK_WITHIN_S = 30
LONGEST_POLL_S = 5
FAILED_STAGES = (
    "BUILD_ERROR",
    "RUNTIME_ERROR",
    "CONFIG_ERROR",
    "NO_APP_FILE",
    "PAUSED",
    "DELETING",
)
# A host's name has a dot or a port, or is localhost. Otherwise write http:// before it.
_NAME = re.compile(r"(https://huggingface\.co/spaces/)?(?P<name>(?!localhost/)[\w-]+/[\w.-]+)/?")

logger = logging.getLogger(__name__)
# The Hub limits the rate of its API, and a trainer connects thousands of times.
_known: dict["Space", Server] = {}


@dataclass(frozen=True)
class Space:
    name: str
    token: str | None = field(default=None, repr=False)
    """The Hub's, or that of the server in a public Space."""

    @classmethod
    def at(cls, address: str, token: str | None) -> Self | None:
        found = _NAME.fullmatch(address.strip())
        return cls(found["name"], token.strip() if token else None) if found else None

    async def server(self) -> Server:
        if self in _known and await _answers(_known[self]):
            return _known[self]
        deadline, pause_s, has_said = time.monotonic() + WAKE_WITHIN_S, 0.2, False
        while True:
            server, stage = await asyncio.to_thread(self._look_up)
            if await _answers(server):  # asking is also what wakes it
                _known[self] = server
                return server
            if stage in FAILED_STAGES or time.monotonic() > deadline:
                raise UnreachableError(
                    f"The Space {self.name} does not answer ({stage}). See its page on the Hub."
                )
            if not has_said:
                logger.warning("Waiting for the Space %s to start (%s).", self.name, stage)
                has_said = True
            await asyncio.sleep(pause_s := min(pause_s * 1.5, LONGEST_POLL_S))

    def _look_up(self) -> tuple[Server, str]:
        try:
            require("huggingface_hub", "hub")
        except ImportError as error:
            raise UnreachableError(f"{self.name} names a Space. {error}") from error
        # Imported here, because it is slow to load.
        from huggingface_hub import HfApi, errors, get_token

        is_the_hubs = (self.token or "").startswith("hf_")
        hub_token = self.token if is_the_hubs else get_token()
        try:
            hub = HfApi(token=hub_token or False)
            info = hub.space_info(self.name, timeout=ASK_WITHIN_S)
            is_private = visibility_of(info, hub) == "private"
        except errors.RepositoryNotFoundError as error:
            raise AccessDeniedError(
                f"The Hub shows no Space {self.name}. If it is private, run `hf auth login` or set "
                f"HF_TOKEN. If that is a host and a path, write http://{self.name}."
            ) from error
        except Exception as error:  # its HTTP library has changed between releases
            raise UnreachableError(f"The Hub did not describe {self.name}: {error}") from error
        stage = info.runtime.raw["stage"] if info.runtime else "unknown"
        if not info.host:
            raise UnreachableError(f"The Space {self.name} has no address ({stage}).")
        # Any other Space may run a stranger's code, which must never see the Hub's token.
        own_token = None if is_the_hubs else self.token
        return Server(info.host.rstrip("/"), hub_token if is_private else own_token), stage


def visibility_of(info: "SpaceInfo", hub: "HfApi") -> str:
    """The Hub also calls a protected Space `private`, though anyone can reach its server."""
    # Older releases of huggingface_hub have this attribute only if the Hub sent it.
    named: str | None = getattr(info, "visibility", None)
    if not info.private:
        return "public" if named is None or named == "private" else named
    if named is None:
        info = hub.space_info(info.id, expand=["visibility"], timeout=ASK_WITHIN_S)
        named = getattr(info, "visibility", None)
    # A Hub that names none even when asked has only the two.
    return named or "private"


async def _answers(server: Server) -> bool:
    try:
        await server.get("/health")
    except UnreachableError:
        return False
    return True

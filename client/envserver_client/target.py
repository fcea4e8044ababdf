"""Which environment a client is for, and where: all that is known before anything connects."""

import asyncio
import io
import os
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, Self

from envserver_client.errors import RequestError
from envserver_client.private import Portable, private_server
from envserver_client.server import Server
from envserver_client.spaces import Space
from envserver_protocol.addresses import (
    BUILTIN_PREFIX,
    HUB_PREFIX,
    is_folder,
    is_wrapped,
    name_clash,
    wrapped_name,
)


class _Dataset(Protocol):
    def to_parquet(self, destination: Any, /) -> object: ...


Tasks = str | os.PathLike[str] | _Dataset | bytes
"""A task file, hf://datasets/..., builtin:NAME, a `Dataset` of rows, or those as Parquet."""

_found: weakref.WeakKeyDictionary[object, dict["Target", asyncio.Task[Server]]]
_found = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Target:
    """It can be pickled, and finds its server again in the new process."""

    environment: str | None
    remote: Server | Space | None
    tasks: Portable = field(default=None, repr=False)
    columns: tuple[tuple[str, str], ...] = ()
    holdout: float = 0.0
    trust_tasks: bool = False

    @classmethod
    def of(
        cls,
        environment: str | None,
        url: str | None = None,
        token: str | None = None,
        tasks: Tasks | None = None,
        columns: Mapping[str, str] | None = None,
        holdout: float = 0.0,
        trust_tasks: bool = False,
        *,
        may_be_folder: bool = True,
    ) -> Self:
        if tasks is None and (columns or holdout):
            raise RequestError("columns= and holdout= apply to your own tasks. Pass tasks= too.")
        if url is None:
            if environment is None:
                raise RequestError("Pass a server's URL, or environment= for a private server.")
            if is_folder(environment := os.fspath(environment)):
                environment = os.path.abspath(os.path.expanduser(environment))
            elif may_be_folder and (clash := name_clash(environment)):
                raise RequestError(clash)
            pairs = tuple((columns or {}).items())
            return cls(environment, None, portable(tasks), pairs, holdout, trust_tasks)
        if tasks is not None:
            raise RequestError(
                "tasks= is for a private server. Leave out url=, or start that one with --tasks."
            )
        if trust_tasks:
            raise RequestError("With url=, start that server with --trust-tasks instead.")
        return cls(environment, Space.at(url, token) or Server.at(url, token))

    async def server(self) -> Server:
        """Starts the private server if need be. Runs on the background loop."""
        # Hundreds of clients may ask at once, and one answer serves them all.
        finding = _found.setdefault(asyncio.get_running_loop(), {})
        if self not in finding:
            finding[self] = asyncio.create_task(self._find())
            finding[self].add_done_callback(lambda _: finding.pop(self))
        return await asyncio.shield(finding[self])

    async def _find(self) -> Server:
        if self.remote is None:
            assert self.environment is not None
            request = (self.environment, self.tasks, self.columns, self.holdout, self.trust_tasks)
            return await asyncio.to_thread(private_server().serve, *request)
        server = await self.remote.server() if isinstance(self.remote, Space) else self.remote
        if (name := self.environment) is None:
            return server
        return await server.serving(wrapped_name(name) if is_wrapped(name) else name)


def portable(tasks: Tasks | None) -> Portable:
    """In a form that can be hashed, pickled and handed to the private server."""
    if tasks is None or isinstance(tasks, bytes):
        return tasks
    if isinstance(tasks, str) and tasks.startswith((HUB_PREFIX, BUILTIN_PREFIX)):
        return tasks
    if isinstance(tasks, str | os.PathLike):
        return Path(os.path.expanduser(tasks)).absolute()
    if not hasattr(tasks, "to_parquet"):
        raise RequestError(
            f"tasks= takes a path or one Dataset, not a {type(tasks).__name__}. Of a DatasetDict, "
            "pass one split."
        )
    parquet = io.BytesIO()
    tasks.to_parquet(parquet)
    return parquet.getvalue()

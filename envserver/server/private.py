"""A server that belongs to other processes: it serves what they ask for, and ends with them."""

import asyncio
import contextlib
import hashlib
import json
import logging
import secrets
import socket
import tempfile
from dataclasses import replace
from pathlib import Path

from envserver.episodes.manager import EpisodeManager
from envserver.episodes.users.endpoints import user_model_at
from envserver.server.app import EnvironmentRouter
from envserver.server.serving import listen, serving, url_of
from envserver.tasks.choice import TaskChoice
from envserver.wrappers.host import Host
from envserver.wrappers.loading import load_any
from envserver_protocol.errors import EnvserverError
from envserver_protocol.owners import Offer, ServeRequest, is_same_user

MOST_HASHED_BYTES = 2**24

logger = logging.getLogger(__name__)


class _Loader:
    """Serves what owners ask for. Equal requests share an address, whoever made them."""

    def __init__(
        self, router: EnvironmentRouter, url: str, token: str, permitted: TaskChoice, host: Host
    ) -> None:
        self._host = host
        self._permitted = permitted
        self._router = router
        self._url = url
        self._token = token
        self._paths: dict[object, str] = {}
        self._turn = asyncio.Lock()

    async def offer_for(self, request: ServeRequest) -> Offer:
        async with self._turn:
            try:
                key = await asyncio.to_thread(_identity, request)
                if key not in self._paths:
                    self._paths[key] = await self._serve(request)
            except EnvserverError as error:
                return Offer(error=str(error), request_at_fault=True)
        return Offer(url=self._url + self._paths[key], token=self._token)

    async def _serve(self, request: ServeRequest) -> str:
        choice = replace(
            self._permitted,
            source=request.tasks,
            columns=request.columns,
            holdout=request.holdout,
            trusted=request.trusted or self._permitted.trusted,
        )
        loaded = await asyncio.to_thread(load_any, request.environment, choice, self._host)
        for note in loaded.catalog.notes():
            logger.warning("%s", note)
        for secret in filter(self._router.manager.backend.shows, loaded.secrets):
            raise EnvserverError(
                f"Sandboxes could read {secret}, which holds answers. Move it out of the system's "
                "folders, or serve it with `envserver serve`, which covers it."
            )
        self._router.manager.services.user_models.assign(loaded, user_model_at(*request.user))
        await self._router.manager.prepare(loaded)
        path = f"/{len(self._paths) + 1}"
        self._router.offer(loaded, [path], [loaded.name])
        return path


async def serve_owners(
    owner_listener: socket.socket,
    opening: contextlib.AbstractAsyncContextManager[EpisodeManager],
    permitted: TaskChoice,
    host: Host,
) -> None:
    """Returns when the last owner has gone. `owner_listener` is the socket that they connect to."""
    async with contextlib.AsyncExitStack() as stack:
        try:
            manager = await stack.enter_async_context(opening)
            # Other users of the machine can reach loopback too.
            listener, token = listen("127.0.0.1", 0), secrets.token_urlsafe(24)
            router = await stack.enter_async_context(serving(manager, [], listener, token))
            loader: _Loader | Offer = _Loader(router, url_of(listener), token, permitted, host)
        except EnvserverError as error:
            loader = Offer(error=f"The private server could not start. {error}")
        last_owner = await _answer_until_all_have_left(owner_listener, loader)
    # Only now, so that an owner that waits for this knows that nothing is left.
    last_owner.close()


async def _answer_until_all_have_left(
    owner_listener: socket.socket, loader: _Loader | Offer
) -> asyncio.StreamWriter:
    owners: set[asyncio.StreamWriter] = set()
    last_owner: asyncio.Future[asyncio.StreamWriter] = asyncio.get_running_loop().create_future()

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if not is_same_user(writer.get_extra_info("socket")):
            writer.close()
            return
        owners.add(writer)
        try:
            # asyncio would print a traceback for a handler that is cancelled at shutdown.
            with contextlib.suppress(ConnectionError, asyncio.CancelledError):
                while line := await reader.readline():
                    request = ServeRequest(**json.loads(line))
                    offer = loader if isinstance(loader, Offer) else await loader.offer_for(request)
                    writer.write(json.dumps(vars(offer)).encode() + b"\n")
        finally:
            owners.remove(writer)
            if owners or last_owner.done():
                writer.close()
            else:
                last_owner.set_result(writer)

    server = await asyncio.start_unix_server(answer, sock=owner_listener)
    try:
        return await last_owner
    finally:
        server.close()


def _content_of(file: Path) -> object:
    """Hashing a large file would take longer than starting from its index."""
    status = file.stat()
    is_a_ranks_copy = file.suffix == ".parquet" and file.is_relative_to(tempfile.gettempdir())
    if status.st_size > MOST_HASHED_BYTES and not is_a_ranks_copy:
        return str(file.resolve()), status.st_size, status.st_ctime_ns
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").digest()


def _identity(request: ServeRequest) -> object:
    """By the content of the tasks, since each rank writes a `Dataset` to a file of its own."""
    tasks, content = request.tasks, None
    with contextlib.suppress(OSError):  # loading it says what is wrong
        content = _content_of(Path(tasks)) if tasks else None
    columns = tuple(request.columns.items())
    settings = (request.holdout, request.trusted, *request.user)
    return request.environment, content or tasks, columns, settings

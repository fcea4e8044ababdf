"""What runs on a Ray node: its servers, and perhaps a gateway. Ray restarts both."""

import asyncio
import contextlib
import os
from typing import Any

import ray

from envserver.episodes.host.open_files import allow_many_open_files
from envserver.fleet.gateway import serving_gateway
from envserver.fleet.settings import NAMESPACE, NodeReport, Settings
from envserver.fleet.workers import Workers, run_workers
from envserver.server.serving import listen, url_of
from envserver_protocol.errors import EnvserverError
from envserver_protocol.fleet import MemberStatus

TRY_AGAIN_AFTER_S = 5
ROSTER_WITHIN_S = 5


class _Service:
    """Keeps trying to run, and remembers why it could not."""

    def __init__(self, settings: Settings, address: str) -> None:
        self._settings = settings
        self._address = address
        self._problem: str | None = None
        self._running = asyncio.get_event_loop().create_task(self._keep_running())

    async def stop(self) -> None:
        self._running.cancel()
        await asyncio.wait([self._running])

    async def _keep_running(self) -> None:
        while True:
            try:
                await self._run()
            except Exception as error:
                is_ours = isinstance(error, EnvserverError)
                self._problem = str(error) if is_ours else repr(error)
            await asyncio.sleep(TRY_AGAIN_AFTER_S)

    async def _run(self) -> None:
        raise NotImplementedError


class NodeServers(_Service):
    def __init__(self, settings: Settings, address: str, count: int) -> None:
        super().__init__(settings, address)
        self._count = count
        self._workers: Workers | None = None
        self._folder_ids: list[str] | None = None
        self._folder_ids_version = ""

    async def report(self, news: tuple[str, list[str]] | None, *, drain: bool) -> NodeReport:
        """`news` has a version and the fleet's data folder ids, unless this node has them."""
        if news is not None:
            self._folder_ids_version, self._folder_ids = news
        members = []
        if self._workers is not None:
            if drain:
                await self._workers.drain()
            members = await self._workers.poll(self._folder_ids)
        return NodeReport(
            members=members,
            workers=self._count,
            problem=self._problem,
            folder_ids_version=self._folder_ids_version,
        )

    async def _run(self) -> None:
        settings = self._settings
        with contextlib.suppress(OSError):
            os.chdir(settings.folder)
        running = run_workers([settings.arguments] * self._count, self._address, settings.token)
        async with running as self._workers:
            self._problem = None
            await asyncio.Event().wait()


class NodeGateway(_Service):
    _url: str | None = None

    async def report(self) -> tuple[str | None, str | None]:
        """Its URL, and its problem."""
        return self._url, self._problem

    async def _run(self) -> None:
        settings = self._settings
        controller: Any = await asyncio.to_thread(ray.get_actor, settings.name, NAMESPACE)

        async def members() -> list[MemberStatus]:
            return list(await asyncio.wait_for(controller.members.remote(), ROSTER_WITHIN_S))

        allow_many_open_files()
        with listen(self._address, settings.port, settings.token) as listener:
            async with serving_gateway(members, listener, settings.token, settings.limits):
                self._url, self._problem = url_of(listener), None
                await asyncio.Event().wait()

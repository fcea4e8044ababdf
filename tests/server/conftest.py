import contextlib
import json
from dataclasses import dataclass

import httpx
import pytest
import websockets

from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.manager import EpisodeManager
from envserver.server.serving import listen, serving, url_of
from tests.sums import SUMS, Sums

OTHER = LoadedEnvironment("other", Sums)


class Socket:
    def __init__(self, connection):
        self.connection = connection

    async def raw(self, frame):
        await self.connection.send(frame)
        return json.loads(await self.connection.recv())

    async def ask(self, kind, data=None):
        reply = await self.raw(json.dumps({"type": kind, "data": data}))
        assert reply["type"] != "error", reply
        return reply["data"]

    async def reset(self, **arguments):
        return await self.ask("reset", arguments)

    async def call(self, tool, **arguments):
        return await self.ask("step", {"tool_name": tool, "arguments": arguments})


@dataclass
class Server:
    manager: EpisodeManager
    url: str
    http: httpx.AsyncClient
    stack: contextlib.AsyncExitStack

    async def connect(self, path="/ws", **options):
        connecting = websockets.connect(
            self.url.replace("http", "ws") + path, proxy=None, **options
        )
        return Socket(await self.stack.enter_async_context(connecting))

    async def post(self, path, **body):
        response = await self.http.post(path, json=body)
        assert response.status_code == 200, response.text
        return response.json()


@pytest.fixture
async def start_server(start_manager):
    """A real server on a free port, with `sums` at the root and `other` beside it."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(token=None, public=False, **limits):
            manager = await start_manager(SUMS, **limits)
            listener = listen("127.0.0.1", 0)
            url = url_of(listener)
            await stack.enter_async_context(
                serving(manager, [SUMS, OTHER], listener, token, public=public)
            )
            http = httpx.AsyncClient(base_url=url, timeout=60, trust_env=False)
            return Server(manager, url, await stack.enter_async_context(http), stack)

        yield start


@pytest.fixture
async def server(start_server):
    return await start_server()

import json

import pytest
from websockets.asyncio.client import connect

from envserver_client import link
from tests.fleet.nodes import TOKEN, nodes_in


@pytest.fixture
async def nodes(tmp_path, monkeypatch):
    monkeypatch.setattr(link, "ASK_AFTER_S", 0.3)
    async with nodes_in(tmp_path) as nodes:
        yield nodes


class StockClient:
    """Sends what OpenEnv's client does: no key, and no numbers."""

    def __init__(self, socket):
        self.socket = socket

    async def send(self, kind, data=None):
        await self.socket.send(json.dumps({"type": kind, "data": data}))
        return json.loads(await self.socket.recv())["data"]

    async def call(self, tool, **arguments):
        return await self.send("step", {"tool_name": tool, "arguments": arguments})


@pytest.fixture
async def stock():
    sockets = []

    async def stock(url):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        address = f"ws{url.removeprefix('http')}/ws"
        sockets.append(await connect(address, additional_headers=headers, proxy=None))
        return StockClient(sockets[-1])

    yield stock
    for socket in sockets:
        await socket.close()

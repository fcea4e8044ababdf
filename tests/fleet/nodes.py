"""Real servers on data folders of their own, behind a real gateway, in this process.

In place of Ray, the test says which of them answer.
"""

import asyncio
import contextlib

import httpx

from envserver.episodes.limits import Limits
from envserver.episodes.manager import open_manager
from envserver.fleet.gateway import REFRESH_S, serving_gateway
from envserver.replication.replicator import ReplicaStore
from envserver.server.serving import listen, serving, url_of
from envserver_client import AsyncEnv
from envserver_protocol.fleet import MemberStatus
from tests.sums import SUMS
from tests.waiting import eventually

TOKEN = "a-token"


class Node:
    def __init__(self, manager, url):
        self.manager, self.url, self.id = manager, url, manager.member.id
        self.answers = True


class Nodes:
    def __init__(self, stack, folder):
        self.all, self._stack, self._folder = [], stack, folder
        self._polls = 0
        self.http = httpx.AsyncClient(
            headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False, timeout=60
        )
        stack.push_async_callback(self.http.aclose)

    async def start(self, count, store=None, backend="auto", loaded=SUMS, **limits):
        self.limits = Limits(**{"checkpoint_s": 3600, **limits})
        for number in range(count):
            data, listener = self._folder / f"node{number}", listen("127.0.0.1", 0)
            opening = open_manager(
                [loaded],
                data,
                backend,
                self.limits,
                as_member=True,
                store=store and ReplicaStore(str(store)),
            )
            manager = await self._stack.enter_async_context(opening)
            await self._stack.enter_async_context(serving(manager, [loaded], listener, TOKEN))
            self.all.append(Node(manager, url_of(listener)))
        self.url = await self.add_gateway()
        return self

    async def add_gateway(self):
        listener = listen("127.0.0.1", 0)
        gateway = serving_gateway(self._members, listener, TOKEN, self.limits)
        await self._stack.enter_async_context(gateway)
        return url_of(listener)

    async def client(self):
        return await self._stack.enter_async_context(AsyncEnv(self.url, token=TOKEN))

    async def post(self, path, **body):
        return (await self.http.post(self.url + path, json=body)).json()

    def holder(self, metadata):
        (node,) = [each for each in self.all if metadata["session_id"].startswith(each.id)]
        return node

    async def checkpoint(self, metadata):
        episode = self.holder(metadata).manager.live_episode(metadata["trajectory_id"])
        assert await episode.replica.checkpoint()

    async def set_answering(self, node, answers):
        node.answers = answers
        while (await self.http.get(f"{self.url}/place/{node.id}")).json()["present"] != answers:
            await asyncio.sleep(REFRESH_S / 5)

    async def counts(self, **expected):
        stats = (await self.http.get(f"{self.url}/stats")).json()
        return expected.items() <= stats.items()

    async def refreshed(self):
        """The one gateway has heard how things now stand, once it has begun a second new poll."""
        before = self._polls
        await eventually(lambda: self._polls >= before + 2)

    async def _members(self):
        self._polls += 1
        answering = [each for each in self.all if each.answers]
        poll = {"sites": [each.manager.member.folder_id for each in answering]}
        found = []
        for node in answering:
            status = (await self.http.post(f"{node.url}/member/status", json=poll)).json()
            found.append(MemberStatus(**status | {"url": node.url}))
        return found


@contextlib.asynccontextmanager
async def nodes_in(folder):
    async with contextlib.AsyncExitStack() as stack:
        yield Nodes(stack, folder)

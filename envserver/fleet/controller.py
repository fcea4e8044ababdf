"""The one actor that follows Ray's list of nodes, and tells the gateways who answers.

It can be restarted at any time: Ray knows the other actors by name, and keeps which were drained.
"""

import asyncio
import contextlib
import hashlib
import logging
import time
from collections.abc import Mapping
from typing import Any

import ray
from ray.exceptions import RayError
from ray.experimental import internal_kv

from envserver.fleet.actors import NodeGateway, NodeServers
from envserver.fleet.settings import (
    NAMESPACE,
    FleetStatus,
    NodeReport,
    NodeState,
    NodeStatus,
    Settings,
)
from envserver_protocol.errors import EnvserverError
from envserver_protocol.fleet import MemberStatus

HEAD = "node:__internal_head__"
POLL_S = 0.5
STOP_WITHIN_S = 120
UNSCHEDULED = "Ray has not started it. The node may lack free CPUs, free memory, or envserver."

logger = logging.getLogger(__name__)


class _Node:
    def __init__(self, described: Mapping[str, Any], lost_after_s: float) -> None:
        self.described = described
        self.id: str = described["NodeID"]
        self.address: str = described["NodeManagerAddress"]
        self.servers: Any = None
        self.gateway: Any = None
        self.report: NodeReport | None = None
        self.has_reported = False
        self.heard_at = time.monotonic()
        self.is_draining = False
        self.url: str | None = None
        self.gateway_problem: str | None = None
        self._lost_after_s = lost_after_s

    @property
    def is_silent(self) -> bool:
        return time.monotonic() > self.heard_at + self._lost_after_s

    @property
    def answers(self) -> bool:
        return self.has_reported and not self.is_silent

    @property
    def members(self) -> list[MemberStatus]:
        return self.report.members if self.report and not self.is_silent else []

    @property
    def state(self) -> NodeState:
        if self.is_draining:
            return "draining" if self.servers else "drained"
        if self.report is None:
            return "waiting" if self.is_silent else "starting"
        if self.is_silent:
            return "silent"
        if self.report.problem:
            return "failed"
        return "serving" if len(self.members) == self.report.workers else "starting"

    def status(self) -> NodeStatus:
        counts = [member.counts for member in self.members]
        return NodeStatus(
            node_id=self.id,
            address=self.address,
            state=self.state,
            problem=UNSCHEDULED if self.state == "waiting" else self.report and self.report.problem,
            episodes=sum(each["episodes"] for each in counts),
            max_episodes=sum(each["max_episodes"] for each in counts),
            ended=sum(sum(each["ended"].values()) for each in counts),
        )


class Controller:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._nodes: dict[str, _Node] = {}
        self._watches: dict[str, asyncio.Task[None]] = {}
        self._folder_ids: tuple[str, list[str]] | None = None
        self._has_heard_from_all = asyncio.Event()
        """Until then, a node that is missing may only not have been asked yet."""
        self._looking = asyncio.Lock()
        self._following = asyncio.get_event_loop().create_task(self._follow_nodes())

    async def token(self) -> str:
        return self._settings.token

    async def members(self) -> list[MemberStatus]:
        await self._has_heard_from_all.wait()
        return [member for node in self._nodes.values() for member in node.members]

    async def status(self) -> FleetStatus:
        await self._has_heard_from_all.wait()
        nodes = sorted(self._nodes.values(), key=lambda n: (not _is_head(n), n.address))
        return FleetStatus(
            urls=[node.url for node in nodes if node.url],
            nodes=[node.status() for node in nodes if self._settings.chooses(node.described)],
            problem=next(filter(None, (node.gateway_problem for node in nodes)), None),
        )

    async def drain(self, node_id: str) -> None:
        if node_id not in self._nodes:
            raise EnvserverError("The node has left.")
        await asyncio.to_thread(internal_kv._internal_kv_put, self._drained_key(node_id), b"")
        self._nodes[node_id].is_draining = True

    async def stop(self) -> None:
        # An actor that it has not found again, or is just starting, would outlive the fleet.
        await self._has_heard_from_all.wait()
        async with self._looking:
            for task in (self._following, *self._watches.values()):
                task.cancel()
        nodes = self._nodes.values()
        await asyncio.gather(*(_stop(n.servers, gently=n.answers) for n in nodes if n.servers))
        await asyncio.gather(*(_stop(n.gateway, gently=bool(n.url)) for n in nodes if n.gateway))
        internal_kv._internal_kv_del(self._drained_key(""), del_by_prefix=True)

    async def _follow_nodes(self) -> None:
        while True:
            try:
                async with self._looking:
                    await self._look_at_nodes()
            except Exception:
                logger.exception("Ray's nodes could not be followed.")
            await asyncio.sleep(POLL_S)

    async def _look_at_nodes(self) -> None:
        alive = {
            each["NodeID"]: each for each in await asyncio.to_thread(ray.nodes) if each["Alive"]
        }
        for node_id in self._nodes.keys() - alive.keys():
            node = self._nodes.pop(node_id)
            self._watches.pop(node_id).cancel()
            for actor in filter(None, (node.servers, node.gateway)):
                await asyncio.to_thread(ray.kill, actor)
        for node_id in alive.keys() - self._nodes.keys():
            node = _Node(alive[node_id], self._settings.lost_after_s)
            await asyncio.to_thread(self._start_actors, node)
            self._nodes[node_id] = node
            self._watches[node_id] = asyncio.create_task(self._watch(node))
        for node in self._nodes.values():
            # One that Ray has never started would never say that it is drained.
            if node.is_draining and node.servers and node.is_silent and not node.has_reported:
                servers, node.servers = node.servers, None
                await _stop(servers, gently=False)
        if all(n.report or n.is_silent or not n.servers for n in self._nodes.values()):
            self._has_heard_from_all.set()
        if self._has_heard_from_all.is_set():
            ids = sorted({member.site for member in await self.members()})
            self._folder_ids = hashlib.sha256(repr(ids).encode()).hexdigest(), ids

    def _start_actors(self, node: _Node) -> None:
        """Or find them, after a restart."""
        settings, described = self._settings, node.described
        if _is_head(node) or settings.gateways == "all":
            gateway = self._on(node, NodeGateway, "gateway", num_cpus=0)
            node.gateway = gateway.remote(settings, node.address)
        node.is_draining = internal_kv._internal_kv_exists(self._drained_key(node.id))
        if settings.chooses(described):
            reserved = {
                "num_cpus": settings.cpus_on(described),
                "memory": settings.memory_on(described),
            }
            servers = self._on(node, NodeServers, "servers", **reserved)
            node.servers = servers.remote(settings, node.address, settings.workers_on(described))

    def _on(self, node: _Node, actor: type, role: str, **resources: float) -> Any:
        return ray.remote(actor).options(
            name=f"{self._settings.name}/{role}/{node.id}",
            namespace=NAMESPACE,
            lifetime="detached",
            get_if_exists=True,
            max_restarts=-1,
            label_selector={"ray.io/node-id": node.id},
            **resources,
        )

    async def _watch(self, node: _Node) -> None:
        await asyncio.gather(self._watch_servers(node), self._watch_gateway(node))

    async def _watch_servers(self, node: _Node) -> None:
        """One call at a time, so that none pile up for a node that is cut off."""
        while (servers := node.servers) is not None:
            latest = self._folder_ids
            knows = node.report and latest and node.report.folder_ids_version == latest[0]
            with contextlib.suppress(RayError):
                news = None if knows else latest
                node.report = await servers.report.remote(news, drain=node.is_draining)
                node.has_reported, node.heard_at = True, time.monotonic()
                if node.is_draining and all(member.drained for member in node.members):
                    node.report = None
                    await _stop(servers, gently=True)
                    node.servers = None
            await asyncio.sleep(POLL_S)

    async def _watch_gateway(self, node: _Node) -> None:
        while node.gateway is not None:
            with contextlib.suppress(RayError):
                node.url, node.gateway_problem = await node.gateway.report.remote()
            await asyncio.sleep(POLL_S)

    def _drained_key(self, node_id: str) -> str:
        return f"{NAMESPACE}/{self._settings.name}/drained/{node_id}"


def _is_head(node: _Node) -> bool:
    return HEAD in node.described["Resources"]


async def _stop(actor: Any, *, gently: bool) -> None:
    if gently:
        with contextlib.suppress(RayError, TimeoutError):
            await asyncio.wait_for(actor.stop.remote(), STOP_WITHIN_S)
    await asyncio.to_thread(ray.kill, actor)

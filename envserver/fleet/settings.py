"""What a fleet is asked to be, and what it says of itself."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field

from envserver.episodes.limits import Limits
from envserver_protocol.fleet import MemberStatus

NAMESPACE = "envserver"
CPUS_A_WORKER = 4
# A node reports twice a second, and may wait a second for a busy server.
SHORTEST_SILENCE_S = 2

NodeState = Literal["waiting", "starting", "serving", "failed", "silent", "draining", "drained"]


class Settings(BaseModel):
    name: str = Field(pattern=r"^[\w.-]{1,64}$")
    arguments: list[str]
    """Of `envserver serve`."""
    folder: str
    """What relative paths start at, on the nodes that have it."""
    token: str = Field(pattern=r"^[!-~]+$", repr=False)
    limits: Limits
    port: int = Field(ge=0, le=65535)
    gateways: Literal["head", "all"]
    labels: dict[str, str]
    cpus: float | None = Field(ge=0.01, allow_inf_nan=False)
    memory_mb: int | None = Field(gt=0)
    workers: int | None = Field(ge=1)
    lost_after_s: float = Field(ge=SHORTEST_SILENCE_S, allow_inf_nan=False)

    def chooses(self, node: Mapping[str, Any]) -> bool:
        """`node` is one of `ray.nodes()`. A head that offers no CPU runs no episode."""
        has_labels = self.labels.items() <= node.get("Labels", {}).items()
        return has_labels and bool(node["Resources"].get("CPU"))

    def cpus_on(self, node: Mapping[str, Any]) -> float:
        return self.cpus or math.ceil(node["Resources"]["CPU"] / 2)

    def memory_on(self, node: Mapping[str, Any]) -> int:
        half = int(node["Resources"].get("memory", 0) / 2)
        return self.memory_mb * 2**20 if self.memory_mb else half

    def workers_on(self, node: Mapping[str, Any]) -> int:
        return self.workers or math.ceil(self.cpus_on(node) / CPUS_A_WORKER)


class NodeReport(BaseModel):
    members: list[MemberStatus] = []
    workers: int
    problem: str | None = None
    folder_ids_version: str = ""


class NodeStatus(BaseModel):
    node_id: str
    address: str
    state: NodeState
    problem: str | None = None
    episodes: int = 0
    max_episodes: int = 0
    ended: int = 0


class FleetStatus(BaseModel):
    urls: list[str]
    """Of the gateways, the head's first."""
    nodes: list[NodeStatus]
    problem: str | None = None
    """Why a gateway does not run."""

"""Many servers behind one address. These names are public; those in submodules are internal."""

from envserver.fleet.cluster import Fleet, connect, up
from envserver.fleet.settings import FleetStatus, NodeStatus

__all__ = ["Fleet", "FleetStatus", "NodeStatus", "connect", "up"]

"""Many servers behind one address. These names are public; those in submodules are internal.

Each server process is a *member*. A `Gateway` keeps the members in a `Roster`, chooses one for each
request with its `Router`, and reaches it through the `Transport`. A `Relay` follows one WebSocket's
episode from member to member. `Workers` runs one machine's members. On Ray, the `Controller` runs
those on every node, and `Fleet` is the user's handle on it.
"""

from envserver.fleet.cluster import Fleet, connect, up
from envserver.fleet.settings import FleetStatus, NodeStatus

__all__ = ["Fleet", "FleetStatus", "NodeStatus", "connect", "up"]

"""What the episodes of one process share."""

from dataclasses import dataclass

from envserver.episodes.background import Background
from envserver.episodes.capacity import Capacity
from envserver.episodes.graders import Graders
from envserver.episodes.host_disk import HostDisk
from envserver.episodes.layers import Layers
from envserver.episodes.limits import Limits
from envserver.episodes.manifests import LayerChecks
from envserver.episodes.rewards import RewardSettings
from envserver.episodes.sandboxes import Sandboxes
from envserver.episodes.shares import Shares
from envserver.episodes.snapshots import Snapshots
from envserver.episodes.systems import Systems
from envserver.episodes.tally import Tally
from envserver.journal import Journal


@dataclass(frozen=True)
class Resources:
    limits: Limits
    rewards: RewardSettings
    journal: Journal
    systems: Systems
    sandboxes: Sandboxes
    shares: Shares
    host_disk: HostDisk
    layers: Layers
    layer_checks: LayerChecks
    snapshots: Snapshots
    capacity: Capacity
    graders: Graders
    tally: Tally
    background: Background

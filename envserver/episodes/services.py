"""What the episodes of one process share."""

from dataclasses import dataclass

from envserver.episodes.background import Background
from envserver.episodes.host.counters import Counters
from envserver.episodes.host.disk import HostDisk
from envserver.episodes.limits import Limits
from envserver.episodes.provisioning.capacity import Capacity
from envserver.episodes.provisioning.graders import Graders
from envserver.episodes.provisioning.sandbox_specs import SandboxSpecs
from envserver.episodes.provisioning.sandboxes import Sandboxes
from envserver.episodes.provisioning.shared import SharedObjects
from envserver.episodes.recovery.layers import Layers
from envserver.episodes.recovery.manifests import LayerChecks
from envserver.episodes.recovery.snapshots import Snapshots
from envserver.episodes.rewards import RewardSettings
from envserver.journal import Journal


@dataclass(frozen=True)
class Services:
    limits: Limits
    rewards: RewardSettings
    journal: Journal
    sandbox_specs: SandboxSpecs
    sandboxes: Sandboxes
    shares: SharedObjects
    host_disk: HostDisk
    layers: Layers
    layer_checks: LayerChecks
    snapshots: Snapshots
    capacity: Capacity
    graders: Graders
    counters: Counters
    background: Background

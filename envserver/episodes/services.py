"""What the episodes of one process share."""

import asyncio
from pathlib import Path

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
from envserver.episodes.users.endpoints import UserModels
from envserver.lake.location import open_journal
from envserver.sandbox import Backend
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.own_cgroups import usable_cpus


class Services:
    def __init__(
        self,
        backend: Backend,
        data: Path,
        limits: Limits,
        rewards: RewardSettings,
        images: ImageStore,
        default_image: str | None,
        secret_prefix: str,
        user_models: UserModels,
    ) -> None:
        self.limits = limits
        self.rewards = rewards
        """With `limits`, for new episodes. Each has its own in its `EpisodeSpec`."""
        self.user_models = user_models
        self.directories = data / "episodes"
        self.journal = open_journal(data)
        self.background = Background()
        self.counters = Counters()
        self.capacity = Capacity(limits.max_episodes, limits.wait_s)
        self.graders = Graders(usable_cpus())
        self.host_disk = HostDisk(backend.folder, backend.other_folders)
        self.sandbox_specs = SandboxSpecs(backend, limits, images, default_image)
        self.sandboxes = Sandboxes(backend, limits, self.background, self.sandbox_specs)
        self.shared = SharedObjects(self.sandboxes)
        self.layers = Layers(data / "layers")
        self.layer_checks = LayerChecks()
        self.snapshots = Snapshots(data / "snapshots", self.layers, backend, limits, secret_prefix)

    async def close(self) -> None:
        await self.background.drain()
        try:
            await self.shared.close()
        finally:
            self.host_disk.release_reserve()
            await asyncio.gather(
                self.sandboxes.close(), self.sandbox_specs.close(), self.user_models.close()
            )

"""Linux namespaces, set up by our own launcher. It needs no Docker and no root."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from envserver.sandbox.backend import (
    NO_DISK_IMAGES,
    NO_MEMORY_SNAPSHOTS,
    Disk,
    Enforcement,
    LaunchRequest,
    SandboxHandle,
    SandboxSpec,
)
from envserver.sandbox.backends.launched import backend as launched
from envserver.sandbox.backends.launched.box import LaunchedBox
from envserver.sandbox.backends.launched.copying import copy_folder
from envserver.sandbox.backends.launched.launcher import Launcher
from envserver.sandbox.backends.launched.measuring import DiskMeter
from envserver.sandbox.backends.launched.roots import OLDEST_KERNEL, Roots, advice_on
from envserver.sandbox.blank import BlankWorkdir
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.ids import GET_A_RANGE, host_ids
from envserver.sandbox.images.host import AGENT
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.limits import MIB, SandboxLimits
from envserver.sandbox.programs import GUEST, GUEST_PATH, Word
from envserver.sandbox.threads import in_thread


class NamespaceBackend(launched.LaunchedBackend):
    name = "namespace"

    def __init__(
        self,
        folder: Path,
        secrets: Sequence[Path],
        images: ImageStore,
        *,
        guest: Path = GUEST,
        cgroups: Mapping[str, Path] | None = None,
    ) -> None:
        launched.require_linux(OLDEST_KERNEL)
        self.lacks = {**NO_DISK_IMAGES, **NO_MEMORY_SNAPSHOTS}
        if host_ids().others is None:
            self.lacks["root"] = GET_A_RANGE
        super().__init__(folder, cgroups)
        with self._closing_on_failure():
            self._roots = Roots(self.folder, [folder, *secrets], images, guest)
        self._meter = DiskMeter(in_namespace=True)
        self.image_digest = self._roots.host.digest
        mounts = self._roots.host.mounts
        self._has_empty_workdir = not any(m.path.is_relative_to(AGENT.workdir) for m in mounts)
        self.enforcement = {
            "memory": self._by_cgroup("memory", launched.POLLED_MEMORY),
            "processes": self._by_cgroup("pids", Enforcement("RLIMIT_NPROC")),
            "cpu": self._by_cgroup("cpu", launched.UNCAPPED_CPU),
            "disk": launched.POLLED_DISK,
        }

    async def start(self, order: LaunchRequest) -> SandboxHandle:
        root, name, limits = await self._roots.of(order.system), self._new_box_name(), order.limits
        storage = None if order.scratch and not order.disk else self._storage_for(order, name)
        with launched.released_on_failure(storage):
            launcher = Launcher(
                [
                    *("--kind", "namespaces"),
                    *root.options_on(storage, order.disk),
                    *self._cgroup_options(name, limits),
                    *memory_options(limits, has_storage=storage is not None),
                    *(() if self._has_cgroup("pids") else ("--max-processes", limits.processes)),
                    *("--", GUEST_PATH),
                    *(() if self._has_cgroup("memory") else ("--memory", limits.memory_mb * MIB)),
                ]
            )
        events = self._cgroups.memory_events(name)
        return LaunchedBox(launcher, root.login, storage, events, self._meter)

    def prepare_blank(self, system: SandboxSpec, disk: Disk) -> BlankWorkdir | None:
        """Only the default image's working directory is known to be empty."""
        if system.image or system.root or not self._has_empty_workdir:
            return None
        upper = disk.folder / "upper"
        return BlankWorkdir([disk.folder, upper, upper / AGENT.workdir.lstrip("/")], AGENT)

    async def copy_layer(self, disk: Disk, layer: Path, most_bytes: int) -> int:
        return await in_thread(copy_folder, disk.folder / "upper", layer, most_bytes)

    def shows(self, path: Path) -> bool:
        return self._roots.host.shows(path)

    def advice(self, failure: SandboxError) -> str:
        return advice_on(failure)


def memory_options(limits: SandboxLimits, *, has_storage: bool) -> list[Word]:
    options: list[Word] = ["--shm-bytes", limits.shm_mb * MIB]
    if not has_storage:
        options += ["--scratch-bytes", min(limits.disk_mb, limits.shm_mb) * MIB]
    return options

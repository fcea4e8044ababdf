"""Linux namespaces, set up by our own launcher. It needs no Docker and no root."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from envserver.sandbox.backend import (
    Disk,
    Enforcement,
    LaunchRequest,
    SandboxHandle,
)
from envserver.sandbox.backends.launched import backend as launched
from envserver.sandbox.backends.launched.copying import copy_folder
from envserver.sandbox.backends.launched.handle import LaunchedHandle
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
    isolates = True
    capabilities = frozenset(
        {"images", "packages", "root", "network", "file snapshots", "portable snapshots"}
    )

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
        if host_ids().others is None:
            self.capabilities -= {"root"}
            self.remedies = {"root": GET_A_RANGE}
        super().__init__(folder, cgroups)
        with self._closing_on_failure():
            self._roots = Roots(self.folder, [folder, *secrets], images, guest)
        self._meter = DiskMeter(in_namespace=True)
        self.image_digest = self._roots.host.digest
        self._has_empty_workdir = self._roots.host.has_empty_workdir
        self.enforcement = {
            "memory": self._by_cgroup("memory", launched.POLLED_MEMORY),
            "processes": self._by_cgroup("pids", Enforcement("RLIMIT_NPROC")),
            "cpu": self._by_cgroup("cpu", launched.UNCAPPED_CPU),
            "disk": launched.POLLED_DISK,
        }

    async def start(self, request: LaunchRequest) -> SandboxHandle:
        root, name, limits = (
            await self._roots.of(request.spec),
            self._new_sandbox_name(),
            request.limits,
        )
        storage = None if request.scratch and not request.disk else self._storage_for(request, name)
        with launched.released_on_failure(storage):
            launcher = Launcher(
                [
                    *("--kind", "namespaces"),
                    *root.options_on(storage, request.disk),
                    *self._cgroup_options(name, limits),
                    *memory_options(limits, has_storage=storage is not None),
                    *(() if self._has_cgroup("pids") else ("--max-processes", limits.processes)),
                    *("--", GUEST_PATH),
                    *(() if self._has_cgroup("memory") else ("--memory", limits.memory_mb * MIB)),
                ]
            )
        events = self._cgroups.memory_events(name)
        return LaunchedHandle(launcher, root.login, storage, events, self._meter)

    def prepare_blank(self, disk: Disk) -> BlankWorkdir | None:
        upper = disk.folder / "upper"
        folders = [disk.folder, upper, upper / AGENT.workdir.lstrip("/")]
        return BlankWorkdir(lambda: AGENT, folders) if self._has_empty_workdir else None

    async def copy_layer(self, disk: Disk, layer: Path, max_bytes: int) -> int:
        return await in_thread(copy_folder, disk.folder / "upper", layer, max_bytes)

    def shows(self, path: Path) -> bool:
        return self._roots.host.shows(path)

    def advice(self, failure: SandboxError) -> str:
        return advice_on(failure)


def memory_options(limits: SandboxLimits, *, has_storage: bool) -> list[Word]:
    options: list[Word] = ["--shm-bytes", limits.shm_mb * MIB]
    if not has_storage:
        options += ["--scratch-bytes", min(limits.disk_mb, limits.shm_mb) * MIB]
    return options

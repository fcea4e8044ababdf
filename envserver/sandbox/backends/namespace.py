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
from envserver.sandbox.backends.launched.copies import MARK, CopiedRoots, require_form
from envserver.sandbox.backends.launched.copying import copy_folder
from envserver.sandbox.backends.launched.features import missing_features
from envserver.sandbox.backends.launched.handle import LaunchedHandle, Storage
from envserver.sandbox.backends.launched.launcher import Launcher
from envserver.sandbox.backends.launched.loopback import offer_loopback
from envserver.sandbox.backends.launched.measuring import DiskMeter
from envserver.sandbox.backends.launched.roots import Roots, advice_on
from envserver.sandbox.blank import BlankWorkdir
from envserver.sandbox.errors import ImageError, SandboxError
from envserver.sandbox.ids import GET_A_RANGE, host_ids
from envserver.sandbox.images.host import AGENT
from envserver.sandbox.images.image import Login
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.limits import MIB, SandboxLimits
from envserver.sandbox.programs import GUEST, GUEST_PATH, Word
from envserver.sandbox.threads import in_thread

WITHOUT_OVERLAYS = ("overlays", "upper layers", "mount namespaces")
ROUGHLY_POLLED_MEMORY = Enforcement(
    launched.POLLED_MEMORY.how,
    "It can be passed briefly, counts shared memory in each process, and misses some.",
)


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
        launched.require_launcher()
        if host_ids().others is None:
            self.capabilities -= {"root"}
            self.remedies = {"root": GET_A_RANGE}
        super().__init__(folder, cgroups)
        self._meter = DiskMeter(in_namespace=True)
        self._copies: CopiedRoots | None = None
        with self._closing_on_failure():
            self.missing_features = missing = missing_features(self.folder)
            """What this host lacks, each with the loss and the remedy."""
            self._roots = Roots(self.folder, [folder, *secrets], images, guest)
            if cause := next((each for n, each in missing.items() if n in WITHOUT_OVERLAYS), None):
                self._copies = CopiedRoots(
                    self._roots, images, self._meter, shim="statx" in missing
                )
                self.has_read_only_images = True
                self.capabilities -= {"root"}
                self.remedies = {"root": f"{cause.loss} {cause.remedy}"}
        self.has_terminals = "terminals" not in missing
        if "network namespaces" in missing:
            offer_loopback(self)
        self.image_digest = self._roots.host.digest
        self._has_empty_workdir = self._roots.host.has_empty_workdir
        counted = Enforcement("RLIMIT_NPROC")
        polled = ROUGHLY_POLLED_MEMORY if "smaps_rollup" in missing else launched.POLLED_MEMORY
        self.enforcement = {
            "memory": self._by_cgroup("memory", polled),
            "processes": self._by_cgroup(
                "pids", launched.POLLED_PROCESSES if "process counts" in missing else counted
            ),
            "cpu": self._by_cgroup("cpu", launched.UNCAPPED_CPU),
            "disk": launched.POLLED_DISK,
        }

    @property
    def form(self) -> str:
        return f"{self.name} without overlays" if self._copies else self.name

    @property
    def remark(self) -> str:
        felt = [each for each in self.missing_features.values() if each.loss]
        return " ".join([*(each.loss for each in felt), *dict.fromkeys(m.remedy for m in felt)])

    async def start(self, request: LaunchRequest) -> SandboxHandle:
        name, limits = self._new_sandbox_name(), request.limits
        if request.disk is not None:
            require_form(request.disk, copies=self._copies is not None)
        login, storage, options = await self._prepare_root(request, name)
        polls_processes = not self._has_cgroup("pids") and "process counts" in self.missing_features
        is_supervised = "network namespaces" in self.missing_features
        counted = limits.processes + is_supervised  # the supervisor has the same id
        most_processes = launched.half_of_all_pids() if polls_processes else counted
        with launched.released_on_failure(storage):
            launcher = Launcher(
                [
                    *("--kind", "namespaces"),
                    *(word for each in self.missing_features for word in ("--without", each)),
                    *(("--sockets", "/dev") if is_supervised else ()),
                    *options,
                    *self._cgroup_options(name, limits),
                    *memory_options(limits, has_storage=storage is not None),
                    *(() if self._has_cgroup("pids") else ("--max-processes", most_processes)),
                    *("--", GUEST_PATH),
                    *(() if self._has_cgroup("memory") else ("--memory", limits.memory_mb * MIB)),
                    *(("--processes", limits.processes) if polls_processes else ()),
                    *(() if "IPC namespaces" in self.missing_features else ("--own", "ipc")),
                ]
            )
        events = self._cgroups.memory_events(name)
        handle = LaunchedHandle(launcher, login, storage, events, self._meter)
        handle.has_terminals = self.has_terminals
        return handle

    async def _prepare_root(
        self, request: LaunchRequest, name: str
    ) -> tuple[Login, Storage | None, Sequence[Word]]:
        in_memory = request.scratch and not request.disk
        if self._copies is None:
            root = await self._roots.of(request.spec)
            storage = None if in_memory else self._storage_for(request, name)
            with launched.released_on_failure(storage):
                return root.login, storage, root.options_on(storage, request.disk)
        copied = await self._copies.of(request.spec)
        if in_memory and not copied.filled:
            return copied.login, None, copied.options
        # A snapshot has room for twice the limit.
        if copied.copied_bytes > request.limits.disk_mb * MIB:
            raise ImageError(
                f"Each sandbox here needs a copy of {copied.copied_bytes / MIB:.0f} MiB of its "
                "image, which is more than `disk_mb`. Raise that limit."
            )
        storage = self._storage_for(request, name)
        with launched.released_on_failure(storage):
            await copied.fill(storage, request.disk)
        return copied.login, storage, ["--storage", storage.folder, *copied.options]

    def prepare_blank(self, disk: Disk) -> BlankWorkdir | None:
        upper = disk.folder / "upper"
        marks = [upper / MARK.parent, upper / MARK] if self._copies else []
        folders = [disk.folder, upper, *marks, upper / AGENT.workdir.lstrip("/")]
        return BlankWorkdir(lambda: AGENT, folders) if self._has_empty_workdir else None

    async def copy_layer(self, disk: Disk, layer: Path, max_bytes: int) -> int:
        require_form(disk, copies=self._copies is not None)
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

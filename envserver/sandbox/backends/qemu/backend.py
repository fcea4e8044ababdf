"""Chooses the disk and the saved state that each machine starts from."""

import functools
import math
import platform
from collections.abc import Sequence
from pathlib import Path

from envserver.sandbox.backend import (
    Disk,
    Enforcement,
    LaunchRequest,
    SandboxHandle,
)
from envserver.sandbox.backends.launched import backend as launched
from envserver.sandbox.backends.launched.roots import Roots, advice_on
from envserver.sandbox.backends.qemu.handle import IDENTITY, MachineHandle, copy_disk
from envserver.sandbox.backends.qemu.hardware import qemu
from envserver.sandbox.backends.qemu.machine import DISK, MEMORY, Machine
from envserver.sandbox.backends.qemu.templates import Template, Templates
from envserver.sandbox.blank import BlankWorkdir
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.images.host import AGENT
from envserver.sandbox.images.packages import with_packages
from envserver.sandbox.images.pinning import compact_image
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.programs import GUEST
from envserver.sandbox.threads import Memo, in_thread

INSIDE = Enforcement("cgroup v2 in the machine")
WHOLE_CPUS = Enforcement("whole virtual CPUs", "Use within those is not capped.")
# QEMU's own memory and threads, beside the machine's.
OWN_MEMORY_MB, OWN_THREADS = 1024, 256


class MicrovmBackend(launched.LaunchedBackend):
    name = "microvm"
    board = "microvm"
    isolates = True
    capabilities = frozenset(
        {"images", "packages", "root", "network", "file snapshots", "memory snapshots"}
    )
    starts_slowly = True

    def __init__(self, folder: Path, secrets: Sequence[Path], images: ImageStore) -> None:
        launched.require_launcher()
        if platform.machine() != "x86_64":
            raise SandboxError(f"It needs an x86-64 host, and this is {platform.machine()}.")
        qemu()
        super().__init__(folder, None)
        with self._closing_on_failure():
            roots = Roots(self.folder, [folder, *secrets], images, GUEST)
        self._images = images
        self._templates = Templates(self.board, roots, images.cache)
        self._made = Memo()
        self.image_digest = roots.host.digest
        self._has_empty_workdir = roots.host.has_empty_workdir
        self.enforcement = {
            "memory": INSIDE,
            "processes": INSIDE,
            "cpu": self._by_cgroup("cpu", WHOLE_CPUS),
            "disk": Enforcement("the size of the machine's disk"),
        }

    @property
    def remark(self) -> str:
        if self._templates.uses_kvm:
            return "Machines run on KVM."
        return "No machine boots on KVM here, so they are emulated, and programs run much slower."

    async def start(self, request: LaunchRequest) -> SandboxHandle:
        name, limits, template = (
            self._new_sandbox_name(),
            request.limits,
            await self._template(request),
        )
        storage = self._storage_for(request, name)
        with launched.released_on_failure(storage):
            is_new = not (storage.folder / DISK).exists()
            layer = request.disk.layers[-1] if request.disk and request.disk.layers else None
            if is_new:
                await in_thread(copy_disk, layer or template.folder, storage.folder, math.inf)
            restores_memory = is_new and layer is not None and _fits(layer, template)
            # The user's own OS has the template's disk mounted, and no other.
            is_fresh = (is_new and layer is None) or not template.hardware.boots_itself
            source = layer if restores_memory else template.folder if is_fresh else None
            outer = {
                "memory_mb": template.hardware.memory_mb + OWN_MEMORY_MB,
                "processes": OWN_THREADS,
            }
            options = self._cgroup_options(name, limits.model_copy(update=outer))
            state = source / MEMORY if source else None
            machine = Machine(
                template.hardware, storage.folder, options, state=state, is_kept=storage.kept
            )
        handle = MachineHandle(machine, template, storage, limits)
        handle.restored_memory = restores_memory
        return handle

    def prepare_blank(self, disk: Disk) -> BlankWorkdir | None:
        return BlankWorkdir(lambda: AGENT) if self._has_empty_workdir else None

    async def copy_layer(self, disk: Disk, layer: Path, max_bytes: int) -> int:
        return await in_thread(copy_disk, disk.folder, layer, max_bytes)

    def saves_memory(self, *, processes: int, unlinked_bytes: int) -> bool:
        return True  # some of a running machine's files are only there

    def advice(self, failure: SandboxError) -> str:
        return advice_on(failure) if "file system" in str(failure) else ""

    async def _template(self, request: LaunchRequest) -> Template:
        spec, limits = request.spec, request.limits
        default = functools.partial(compact_image, self._images)
        image = spec.image or await self._made.get("default", default)
        image = with_packages(image, spec.packages)
        key = (image, spec.root, limits.memory_mb, math.ceil(limits.cpus), limits.disk_mb)
        make = functools.partial(self._templates.make, image, spec.root, limits)
        return await self._made.get(key, make)


class VmBackend(MicrovmBackend):
    """A standard PC, which also boots a user's own disk."""

    name = "vm"
    board = "q35"
    capabilities = MicrovmBackend.capabilities | {"disk images"}

    def __init__(self, folder: Path, secrets: Sequence[Path], images: ImageStore) -> None:
        super().__init__(folder, secrets, images)
        disk = Enforcement("the size of the machine's disk", "A disk image keeps its own size.")
        self.enforcement = {**self.enforcement, "disk": disk}


def _fits(layer: Path, template: Template) -> bool:
    """Where it does not, as after a change of limits, the files go on without the processes."""
    return (layer / IDENTITY).exists() and (layer / IDENTITY).read_text() == template.identity

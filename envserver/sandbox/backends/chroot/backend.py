"""Gives each sandbox a root folder and a user id, and confines it to them."""

import asyncio
import functools
import os
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

from envserver.sandbox.backend import Disk, Enforcement, LaunchRequest, SandboxHandle, SandboxSpec
from envserver.sandbox.backends.chroot import users
from envserver.sandbox.backends.chroot.host_tree import HostTree, delete_idle_host_trees
from envserver.sandbox.backends.chroot.root import Layout, Root, copy_own_files, own_files
from envserver.sandbox.backends.chroot.trees import delete_idle_spares, require_devices
from envserver.sandbox.backends.launched import backend as launched
from envserver.sandbox.backends.launched.handle import LaunchedHandle
from envserver.sandbox.backends.launched.launcher import Launcher
from envserver.sandbox.backends.launched.loopback import offer_loopback
from envserver.sandbox.backends.launched.measuring import DiskMeter
from envserver.sandbox.backends.process.backend import has_landlock
from envserver.sandbox.blank import BlankWorkdir
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.images import host
from envserver.sandbox.images.flattening import GET_WRITABLE_IMAGES, flattened, flattened_packages
from envserver.sandbox.images.host_mounts import is_shown, plan_mounts
from envserver.sandbox.images.image import WORKDIR, digest_of
from envserver.sandbox.images.packages import variables_with_packages
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.limits import MIB
from envserver.sandbox.programs import GUEST, GUEST_PATH, Word
from envserver.sandbox.threads import Memo, in_thread

CAPABILITIES = {
    "CHOWN": 0,
    "DAC_OVERRIDE": 1,
    "FOWNER": 3,
    "KILL": 5,
    "SETGID": 6,
    "SETUID": 7,
    "SYS_CHROOT": 18,
}
# Descriptors that `launcher/chroot.c` leaves for the guest.
COMMANDS_RULESET, HOSTS_ROOT = 3, 63
TIDY_EVERY_S = 60
NO_ROOT = (
    "Its images are read-only, so a task must run as an ordinary user, and write only in that "
    f"user's folders. {GET_WRITABLE_IMAGES}"
)


class ChrootBackend(launched.LaunchedBackend):
    name = "chroot"
    isolates = True
    has_read_only_images = True
    capabilities = frozenset({"images", "packages", "file snapshots", "portable snapshots"})
    remedies = MappingProxyType({"root": NO_ROOT})

    def __init__(
        self,
        folder: Path,
        secrets: Sequence[Path],
        images: ImageStore,
        *,
        cgroups: Mapping[str, Path] | None = None,
    ) -> None:
        _require_capabilities()
        self._mounts = plan_mounts([folder, *secrets])
        self._host_tree = HostTree(self._mounts, [folder, *secrets], images.cache)
        self._images = images
        self._layouts = Memo()
        self._meter = DiskMeter(in_namespace=False)
        self._has_landlock = has_landlock()
        self._tidied_at = time.monotonic()
        super().__init__(folder, cgroups)
        with self._closing_on_failure():
            require_devices(self.folder)
            self._guest = Path(shutil.copyfile(GUEST, self.folder / "guest"))
            self._guest.chmod(0o755)
            users.require_user_ids(self._guest)
        offer_loopback(self)
        self.image_digest = digest_of(f"{host.fingerprint()} chroot".encode())
        self.enforcement = {
            "memory": self._by_cgroup("memory", launched.POLLED_MEMORY),
            "processes": self._by_cgroup("pids", Enforcement("RLIMIT_NPROC")),
            "cpu": self._by_cgroup("cpu", launched.UNCAPPED_CPU),
            "disk": launched.POLLED_DISK,
        }

    async def start(self, request: LaunchRequest) -> SandboxHandle:
        spec, disk, name = request.spec, request.disk, self._new_sandbox_name()
        key = (spec.image, spec.packages, spec.read_only)
        layout = await self._layouts.get(key, functools.partial(self._layout_for, spec))
        root = Root(disk.folder if disk else self.folder / name, layout, kept=disk is not None)
        history = (disk.layers, disk.was_used) if disk else ((), False)
        user = users.new_user()
        records = [users.record_of(user, folder) for folder in (self.folder, root.folder)]
        assembling = in_thread(root.assemble, *history, self._guest, user)
        try:
            await asyncio.shield(assembling)
            for record in records:
                record.touch()
            launcher = Launcher(self._options(root, user, name, request))
        except BaseException:
            await asyncio.gather(assembling, return_exceptions=True)
            await in_thread(root.release)
            raise
        events = self._cgroups.memory_events(name)
        return ChrootHandle(launcher, root, user, records, events, self._meter)

    def prepare_blank(self, disk: Disk) -> BlankWorkdir | None:
        is_empty = not any(mount.path.is_relative_to(WORKDIR) for mount in self._mounts)
        return BlankWorkdir(lambda: host.AGENT) if is_empty else None

    async def copy_layer(self, disk: Disk, layer: Path, max_bytes: int) -> int:
        return await in_thread(copy_own_files, disk.folder, disk.layers, layer, max_bytes)

    def files_of(self, disk: Disk) -> list[Path]:
        return own_files(disk.folder) or [disk.folder]

    def shows(self, path: Path) -> bool:
        location = f"{self._host_tree.get().tree}{path.resolve()}"
        return is_shown(path.resolve(), self._mounts) and os.path.lexists(location)

    @property
    def remark(self) -> str:
        return "Images are read-only."

    def collect_garbage(self) -> None:
        if time.monotonic() - self._tidied_at > TIDY_EVERY_S:
            self._tidied_at = time.monotonic()
            delete_idle_spares(self._images.cache, self.folder)
            delete_idle_host_trees(self._images.cache)

    def close(self) -> None:
        super().close()
        self._host_tree.close()

    def _release_leftovers(self, folder: Path) -> None:
        users.end_recorded_orphans(folder)
        super()._release_leftovers(folder)

    def _layout_for(self, spec: SandboxSpec) -> Layout:
        if spec.image is None:
            image = self._host_tree.get()
        else:
            image = flattened(spec.image, self._images, read_only=spec.read_only)
        if spec.packages is None:
            return Layout(image, None, image.login)
        variables = variables_with_packages(image.login.variables, spec.packages)
        packages = flattened_packages(spec.packages, self._images)
        return Layout(image, packages, replace(image.login, variables=variables))

    def _options(self, root: Root, user: int, name: str, request: LaunchRequest) -> list[Word]:
        limits = request.limits
        landlock = [
            *("--read", root.files, "--device", root.files / "dev", "--guest-read", "/proc"),
            *("--guest-device", "/dev/ptmx", "--guest-device", "/dev/pts"),
        ]
        return [
            *("--kind", "chroot", "--lock", root.folder, "--root", root.files),
            *("--sockets", root.folder / "sockets"),
            *("--user", user, "--first-user", users.USER_IDS.start),
            *(word for path in root.writable for word in ("--folder", path)),
            *(landlock if self._has_landlock else ()),
            *self._cgroup_options(name, limits),
            # The supervisor has the same id.
            *(() if self._has_cgroup("pids") else ("--max-processes", limits.processes + 1)),
            *("--", GUEST_PATH, "--hosts-root", HOSTS_ROOT),
            *(("--landlock", COMMANDS_RULESET) if self._has_landlock else ()),
            *(() if self._has_cgroup("memory") else ("--memory", limits.memory_mb * MIB)),
        ]


class ChrootHandle(LaunchedHandle):
    def __init__(
        self,
        launcher: Launcher,
        root: Root,
        user: int,
        records: Sequence[Path],
        events: str | None,
        meter: DiskMeter,
    ) -> None:
        login = replace(root.layout.login, user=user, group=user)
        super().__init__(launcher, login, root, events, meter)
        self._root = root
        self._records = records
        self._measure = meter.measure

    async def disk_bytes(self) -> float:
        sizes = await asyncio.gather(*map(self._measure, self._root.writable))
        return max(sum(sizes) - self._root.layout.seed_bytes, 0)

    def _wait_and_delete(self) -> None:
        self._root.is_vacated = self._launcher.wait()
        if self._root.is_vacated or users.end_orphans({self.login.user}):
            for record in self._records:
                record.unlink(missing_ok=True)
        self._root.release()


def _require_capabilities() -> None:
    if os.geteuid() != 0:
        raise SandboxError("It needs root, as in a container that does not set another user.")
    status = Path("/proc/self/status").read_text()
    held = int(status.partition("CapEff:")[2].split()[0], 16)
    if missing := [f"CAP_{name}" for name, bit in CAPABILITIES.items() if not held >> bit & 1]:
        raise SandboxError(f"It needs {', '.join(missing)}, which Docker grants by default.")

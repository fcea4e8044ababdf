"""Turns limits and the image into the launcher's options."""

import asyncio
import functools
import itertools
import os
import platform
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from envserver.sandbox.backend import Backend, Box, Disk, Enforcement
from envserver.sandbox.backends.folders import OwnedFolder, remove_tree
from envserver.sandbox.backends.namespace.box import NamespaceBox, remove_work_folder
from envserver.sandbox.backends.namespace.cgroups import Cgroups, remove_recorded
from envserver.sandbox.backends.namespace.measuring import DiskMeter
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.images.host import GUEST_PATH, HostImage
from envserver.sandbox.limits import MIB, SandboxLimits
from envserver.sandbox.own_cgroups import own_cgroups
from envserver.sandbox.programs import GUEST, LAUNCHER

# The first to count processes for each user namespace. It also has all the mounts that we use.
OLDEST_KERNEL = (5, 14)
# Above the ranges that distributions give to people, services and containers.
UNUSED_ID = 2_000_000_000
NOBODY = 65534

GET_CGROUPS = "For cgroups, start under `systemd-run --user --scope -p Delegate=yes`."
STAND_INS = {
    "memory": Enforcement(
        "polled every 20 ms",
        f"It can be passed briefly, and misses memory that no process maps. {GET_CGROUPS}",
    ),
    "pids": Enforcement("RLIMIT_NPROC"),
    "cpu": Enforcement("low priority", f"Use is not capped. {GET_CGROUPS}"),
}
ADVICE = {
    "overlay": "Put --data on a local disk such as ext4, XFS or btrfs; not NFS or an overlay.",
    "namespaces|_map|setgroups|mount": (
        "It needs user namespaces, which Docker's default profile and the sysctls "
        "user.max_user_namespaces=0 and kernel.apparmor_restrict_unprivileged_userns=1 forbid."
    ),
}


class NamespaceBackend(Backend):
    name = "namespace"

    def __init__(
        self,
        folder: Path,
        secrets: Sequence[Path],
        *,
        guest: Path = GUEST,
        cgroups: Mapping[str, Path] | None = None,
    ) -> None:
        _require_kernel()
        self._host_id = _host_id()
        self._box_numbers = itertools.count(1)
        self._meter = DiskMeter()
        self._folder = OwnedFolder(folder, remove_recorded)
        try:
            self._cgroups = Cgroups(
                own_cgroups() if cgroups is None else cgroups, self._folder.path
            )
            image = HostImage(self._folder.path / "image", guest, [folder, *secrets])
            self._give_to_sandboxes(*(self._folder.path / "image").rglob("*"))
        except BaseException:
            self.close()
            raise
        self.image_digest = image.digest
        self._mounts = image.mounts
        self.enforcement = {
            "memory": self._enforcement("memory"),
            "processes": self._enforcement("pids"),
            "cpu": self._enforcement("cpu"),
            "disk": Enforcement("polled every 0.2 to 2 s"),
        }
        self._image_options = ["--image", str(image.root)]
        # A mount cannot be deleted or replaced, so a sandbox that is started again gets our guest.
        self._guest_options = ["--bind", f"{image.root}{GUEST_PATH}", GUEST_PATH]
        for mount in image.mounts:
            verb = "--bind" if mount.shown else "--hide"
            self._image_options += [verb, str(image.source(mount)), str(mount.path)]

    async def start(self, limits: SandboxLimits, *, scratch: bool, disk: Disk | None = None) -> Box:
        name = str(next(self._box_numbers))
        storage = disk.folder if disk else None if scratch else self._folder.path / name
        layers = reversed(disk.layers) if disk else ()
        options = [
            *self._image_options,
            *(self._guest_options if disk else ()),
            *(word for layer in layers for word in ("--layer", str(layer))),
            *self._cgroups.launcher_options(name, limits),
            *self._other_options(limits, storage),
        ]
        try:
            if storage is not None:
                storage.mkdir(exist_ok=True)
                self._give_to_sandboxes(storage)
                remove_work_folder(storage)
            events = self._cgroups.memory_events(name)
            return NamespaceBox(options, storage, events, self._meter, keep_files=disk is not None)
        except OSError as error:
            if storage is not None and disk is None:
                remove_tree(storage)
            raise SandboxError(f"Could not start a sandbox: {error}.") from error

    async def copy_layer(self, disk: Disk, layer: Path, most_bytes: int) -> int:
        command = [LAUNCHER, "copy", disk.folder / "upper", layer, str(most_bytes)]
        copying = functools.partial(
            subprocess.run, capture_output=True, text=True, errors="replace", start_new_session=True
        )
        result = await asyncio.to_thread(copying, command)
        if result.returncode:
            cause = result.stderr.strip()
            raise SandboxError(f"Could not copy the sandbox's files ({cause}).")
        return int(result.stdout)

    def shows(self, path: Path) -> bool:
        above = [mount for mount in self._mounts if path.resolve().is_relative_to(mount.path)]
        return bool(above) and above[-1].shown

    def advice(self, failure: SandboxError) -> str:
        return next((text for sign, text in ADVICE.items() if re.search(sign, str(failure))), "")

    def close(self) -> None:
        if hasattr(self, "_cgroups"):
            self._cgroups.remove()
        remove_recorded(self._folder.path)
        self._folder.remove()

    def _other_options(self, limits: SandboxLimits, storage: Path | None) -> list[str]:
        # Files in memory outlive their writer, so together they must leave room for processes.
        in_memory_mb = limits.memory_mb // 4
        options = ["--shm-bytes", in_memory_mb * MIB]
        if storage is None:
            options += ["--scratch-bytes", min(limits.disk_mb, in_memory_mb) * MIB]
        else:
            options += ["--storage", storage]
        if self._host_id is not None:
            options += ["--host-id", self._host_id]
        if "pids" not in self._cgroups.parents:
            options += ["--max-processes", limits.processes]
        if "cpu" not in self._cgroups.parents:
            options += ["--nice", 10]
        options += ["--", GUEST_PATH]
        if "memory" not in self._cgroups.parents:
            options += [limits.memory_mb * MIB]
        return list(map(str, options))

    def _enforcement(self, controller: str) -> Enforcement:
        parent = self._cgroups.parents.get(controller)
        return Enforcement(f"cgroup v{parent.version}") if parent else STAND_INS[controller]

    def _give_to_sandboxes(self, *paths: Path) -> None:
        if self._host_id is not None:
            for path in paths:
                os.lchown(path, self._host_id, self._host_id)


def _require_kernel() -> None:
    version = tuple(int(part) for part in re.findall(r"\d+", platform.release())[:2])
    if platform.system() != "Linux" or version < OLDEST_KERNEL:
        raise SandboxError(
            f"It needs Linux 5.14 or later, and this is {platform.system()} {platform.release()}."
        )


def _host_id() -> int | None:
    """Who a root server's sandboxes are on the host. As root they could read root's files."""
    if os.geteuid() != 0:
        return None
    ranges = [line.split() for line in Path("/proc/self/uid_map").read_text().splitlines()]
    for candidate in (UNUSED_ID, NOBODY):
        if any(0 <= candidate - int(first) < int(count) for first, _, count in ranges):
            return candidate
    raise SandboxError("Root has no other user id here to run sandboxes as.")

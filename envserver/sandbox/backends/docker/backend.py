"""Turns limits and an image into a container's settings."""

import functools
import itertools
import os
import shutil
import sys
import tarfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from docker.types import LogConfig, Mount

from envserver.sandbox.backend import (
    Backend,
    Disk,
    Enforcement,
    LaunchRequest,
    SandboxHandle,
    SandboxSpec,
)
from envserver.sandbox.backends.claims import Claims, name_in
from envserver.sandbox.backends.docker.containers import Containers
from envserver.sandbox.backends.docker.handle import DockerHandle
from envserver.sandbox.backends.launched import backend as launched
from envserver.sandbox.backends.launched.cgroups import remove_recorded
from envserver.sandbox.blank import BlankWorkdir
from envserver.sandbox.engine import connect_engine, engine_errors
from envserver.sandbox.errors import ImageError, SandboxError
from envserver.sandbox.folders import OwnedFolder
from envserver.sandbox.ids import ROOTS_CAPABILITIES
from envserver.sandbox.images import host
from envserver.sandbox.images.image import Description, Image, Login, digest_of, digest_of_file
from envserver.sandbox.images.importing import import_image, load_into_engine
from envserver.sandbox.images.init_layer import with_init_layer
from envserver.sandbox.images.packages import variables_with_packages, with_packages
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.limits import MIB, SandboxLimits
from envserver.sandbox.programs import GUEST, GUEST_PATH
from envserver.sandbox.threads import Memo, in_thread

# The default where the host's own folders are not Linux's.
IMAGE_ELSEWHERE = "python:3.12-slim"
ROOT_IS_THE_HOSTS = (
    "Root in a container of this engine is root on the host. Start it rootless or with "
    "`--userns-remap`, or use another backend."
)


@dataclass(frozen=True)
class _Prepared:
    tag: str
    login: Login
    binds: Sequence[tuple[Path, Path]] = ()


class DockerBackend(Backend):
    name = "docker"
    isolates = True
    capabilities = frozenset({"images", "packages", "root", "network", "file snapshots"})
    starts_slowly = True

    def __init__(self, folder: Path, secrets: Sequence[Path], images: ImageStore) -> None:
        self._engine = connect_engine()
        self._images = images
        self._prepared = Memo()
        self._sandbox_numbers = itertools.count(1)
        self._owned = OwnedFolder(folder, remove_recorded)
        self.folder = self._owned.path
        self._containers = Containers(self._engine, owner=self.folder.name)
        self._claims = Claims(folder / "docker-claims", self._containers.release)
        try:
            self._describe_engine()
            self._guest = Path(shutil.copyfile(GUEST, self.folder / "guest"))
            self._guest.chmod(0o755)
            self._default = self._default_image([folder, *secrets])
        except BaseException:
            self.close()
            raise
        self.image_digest = self._default.digest
        self.collect_garbage()

    async def start(self, request: LaunchRequest) -> SandboxHandle:
        spec, disk = request.spec, request.disk
        prepare = functools.partial(self._prepare, spec)
        prepared = await self._prepared.get((spec.image, spec.root, spec.packages), prepare)
        image = prepared.tag
        if disk is not None and disk.layers:
            image = self._containers.image_of(name_in(disk.layers[-1]))
        owner_folder = disk.folder if disk else self.folder / str(next(self._sandbox_numbers))
        settings = self._settings(prepared, request.limits) | {"image": image}
        return DockerHandle(
            self._containers,
            self._claims,
            settings,
            prepared.login,
            owner_folder,
            kept=disk is not None,
        )

    def prepare_blank(self, disk: Disk) -> BlankWorkdir | None:
        is_empty = isinstance(self._default, Image) or self._default.has_empty_workdir
        return BlankWorkdir(lambda: host.AGENT) if is_empty else None

    async def copy_layer(self, disk: Disk, layer: Path, max_bytes: int) -> int:
        container = name_in(disk.folder)
        size = await in_thread(self._containers.written_bytes, container)
        if size > max_bytes:
            raise SandboxError("Could not copy the sandbox's files (Disk quota exceeded).")
        await in_thread(self._containers.commit, container, self._claims.claim(layer))
        return int(size)

    def shows(self, path: Path) -> bool:
        return isinstance(self._default, host.HostImage) and self._default.shows(path)

    def advice(self, failure: SandboxError) -> str:
        if "bind source path" in str(failure) or "ounts denied" in str(failure):
            return "The engine must run on this machine, and be able to mount the data folder."
        return ""

    def collect_garbage(self) -> None:
        self._claims.collect()

    def close(self) -> None:
        self._owned.remove()
        self._claims.collect()
        self._engine.close()

    def _describe_engine(self) -> None:
        if not self._engine.base_url.startswith("http+docker://localhost"):
            raise SandboxError("It needs an engine on a Unix socket. On Windows, run under WSL 2.")
        with engine_errors("The Docker engine failed"):
            self._info = info = self._engine.info()
        self._in_a_machine = sys.platform != "linux" or "Desktop" in info["OperatingSystem"]
        if not self._in_a_machine and os.path.isdir(info["DockerRootDir"]):
            self.other_folders = [Path(info["DockerRootDir"])]
        options = str(info["SecurityOptions"])
        if not (self._in_a_machine or "name=userns" in options or "name=rootless" in options):
            self.capabilities -= {"root"}
            self.remedies = {"root": ROOT_IS_THE_HOSTS}
        cgroup = Enforcement(f"cgroup v{info.get('CgroupVersion', 1)}")
        self.enforcement = {
            "memory": cgroup if info["MemoryLimit"] else launched.POLLED_MEMORY,
            "processes": cgroup if info["PidsLimit"] else launched.POLLED_PROCESSES,
            "cpu": cgroup if info["CpuCfsQuota"] else Enforcement("none", "Use is not capped."),
            "disk": launched.POLLED_DISK,
        }

    def _default_image(self, secrets: Sequence[Path]) -> host.HostImage | Image:
        if not self._in_a_machine:
            return host.HostImage(self.folder / "image", secrets)
        try:
            return self._images.use(IMAGE_ELSEWHERE)
        except ImageError:
            return self._images.use(
                import_image(self._images, IMAGE_ELSEWHERE, IMAGE_ELSEWHERE).digest
            )

    def _prepare(self, spec: SandboxSpec) -> _Prepared:
        image = spec.image or self._default
        if isinstance(image, Image):
            image = with_packages(image, spec.packages)
            with_layer = with_init_layer(image, self._images, root=spec.root)
            return _Prepared(self._load(image.digest, with_layer.layers), with_layer.login)
        login = host.ROOT if spec.root else host.AGENT
        layer = self.folder / f"host{next(self._sandbox_numbers)}.tar"
        with tarfile.open(layer, "w") as archive:
            archive.add(image.root, ".", filter=functools.partial(_owned_by, login.user))
        binds = [(image.source(mount), mount.path) for mount in image.mounts]
        if (packages := spec.packages) is None:
            return _Prepared(self._load("", [layer]), login, binds)
        login = replace(login, variables=variables_with_packages(login.variables, packages))
        return _Prepared(self._load(packages.digest, [*packages.layers, layer]), login, binds)

    def _load(self, below: str, layers: Sequence[Path]) -> str:
        key = digest_of(f"{below} {digest_of_file(layers[-1])}".encode()).removeprefix("sha256:")
        return load_into_engine(self._engine, key, Description(), layers, self.folder)

    def _settings(self, prepared: _Prepared, limits: SandboxLimits) -> dict[str, Any]:
        info, login, memory = self._info, prepared.login, limits.memory_mb * MIB
        binds = [*prepared.binds, (self._guest, Path(GUEST_PATH))]
        version_2 = info.get("CgroupVersion") == "2"
        events = "memory.events" if version_2 else "memory/memory.oom_control"
        guest = [GUEST_PATH, "--memory-events", f"/sys/fs/cgroup/{events}"]
        guest += [] if info["MemoryLimit"] else ["--memory", str(memory), "--own", "ipc"]
        guest += [] if info["PidsLimit"] else ["--processes", str(limits.processes)]
        host_settings = self._engine.create_host_config(
            mounts=[Mount(str(to), str(source), "bind", read_only=True) for source, to in binds],
            network_mode="none",
            ipc_mode="private",
            init=False,
            cap_drop=["ALL"],
            cap_add=list(ROOTS_CAPABILITIES) if login.user == 0 else [],
            security_opt=["no-new-privileges"],
            log_config=LogConfig(type="none"),
            mem_limit=memory,
            memswap_limit=memory,
            shm_size=limits.shm_mb * MIB,
            pids_limit=limits.processes,
            nano_cpus=int(min(limits.cpus, info["NCPU"]) * 1e9) if info["CpuCfsQuota"] else None,
        )
        return {
            "entrypoint": guest,
            "user": f"{login.user}:{login.group}",
            "hostname": "sandbox",
            "working_dir": "/",
            "stdin_open": True,  # and closed when we let go of it, which ends the guest
            "use_config_proxy": False,
            "host_config": host_settings,
        }


def _owned_by(user: int, entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid, entry.gid, entry.uname, entry.gname, entry.mtime = user, user, "", "", 0
    return entry

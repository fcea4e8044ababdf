"""Gives each sandbox a folder, and confines it there."""

import ctypes
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from envserver.sandbox.backend import (
    Disk,
    LaunchRequest,
    SandboxHandle,
)
from envserver.sandbox.backends.launched import backend as launched
from envserver.sandbox.backends.launched.copying import copy_folder
from envserver.sandbox.backends.launched.handle import LaunchedHandle
from envserver.sandbox.backends.launched.launcher import Launcher
from envserver.sandbox.backends.launched.loopback import offer_loopback
from envserver.sandbox.backends.launched.measuring import DiskMeter
from envserver.sandbox.backends.process.access import Access
from envserver.sandbox.backends.process.storage import OUTSIDE, ProcessStorage, StorageFolders
from envserver.sandbox.blank import BlankWorkdir
from envserver.sandbox.errors import LostFilesError, SandboxError
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.ids import host_ids
from envserver.sandbox.images import host
from envserver.sandbox.images.image import (
    SYSTEM_PATH,
    Image,
    Login,
    digest_of,
    hex_of,
    variables_for,
)
from envserver.sandbox.images.packages import variables_with_packages
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.limits import MIB, SandboxLimits
from envserver.sandbox.programs import GUEST, Word, run_program
from envserver.sandbox.threads import Memo, in_thread

LANDLOCK_CREATE_RULESET, GET_VERSION = 444, 1
NEEDS_NAMESPACES = "Use a backend with namespaces of its own, such as namespace or docker."


class ProcessBackend(launched.LaunchedBackend):
    name = "process"
    other_folders = (OUTSIDE,) if os.geteuid() == 0 else ()
    isolates = True
    capabilities = frozenset({"packages", "file snapshots", "portable snapshots"})
    remedies = dict.fromkeys(("images", "root"), NEEDS_NAMESPACES)

    def __init__(
        self,
        folder: Path,
        secrets: Sequence[Path],
        images: ImageStore,
        *,
        cgroups: Mapping[str, Path] | None = None,
    ) -> None:
        launched.require_launcher()
        _require_landlock()
        self._access = Access(folder, secrets)
        super().__init__(folder, cgroups)
        with self._closing_on_failure():
            self._folders = StorageFolders(folder / "process-claims")
            self._guest = self._install_guest()
        offer_loopback(self)
        self._unpacked = Memo()
        self._meter = DiskMeter(in_namespace=False)
        self.image_digest = digest_of(f"{host.fingerprint()} {self._access.python}".encode())
        self.enforcement = {
            "memory": self._by_cgroup("memory", launched.POLLED_MEMORY),
            "processes": self._by_cgroup("pids", launched.POLLED_PROCESSES),
            "cpu": self._by_cgroup("cpu", launched.UNCAPPED_CPU),
            "disk": launched.POLLED_DISK,
        }

    async def start(self, request: LaunchRequest) -> SandboxHandle:
        name, limits = self._new_sandbox_name(), request.limits
        packages = await self._packages_for(request.spec.packages)
        owner = self._storage_for(request, name)
        storage = self._folders.open(owner.folder, kept=owner.kept)
        with launched.released_on_failure(storage):
            if not storage.files.exists():
                if request.disk is not None and request.disk.was_used:
                    raise LostFilesError(
                        f"The sandbox's files in {storage.files} have been deleted."
                    )
                await self._fill(storage, request.disk)
            launcher = Launcher(
                [
                    *("--kind", "landlock", "--folder", storage.files, "--user", host_ids().user),
                    *self._access.options,
                    *(("--read", packages) if packages else ()),
                    *self._cgroup_options(name, limits),
                    *(
                        ()
                        if self._has_cgroup("pids")
                        else ("--max-processes", launched.half_of_all_pids())
                    ),
                    *("--guest-read", self._guest, "--", self._guest, "--landlock", 3),
                    *self._polled_limits(limits),
                ]
            )
        events = self._cgroups.memory_events(name)
        login = _login_in(storage.files, request.spec.packages, packages)
        return LaunchedHandle(launcher, login, storage, events, self._meter)

    def prepare_blank(self, disk: Disk) -> BlankWorkdir:
        """To tell its working directory, it must claim a folder."""
        return BlankWorkdir(
            lambda: _login_in(self._folders.open(disk.folder, kept=True).files, None, None)
        )

    async def copy_layer(self, disk: Disk, layer: Path, max_bytes: int) -> int:
        storage = self._folders.open(disk.folder, kept=True)
        if not disk.was_used and not storage.files.exists():
            await self._fill(storage, disk)
        return await in_thread(_copy, storage.files, layer, max_bytes)

    def files_of(self, disk: Disk) -> list[Path]:
        return [disk.folder, *self._folders.outside_of(disk.folder)]

    def shows(self, path: Path) -> bool:
        return self._access.shows(path)

    def collect_garbage(self) -> None:
        self._folders.collect()

    def close(self) -> None:
        super().close()
        self._folders.collect()

    def _install_guest(self) -> Path:
        """Where the sandboxes' user can run it, whatever the mode of our own folders."""
        storage = self._folders.open(self.folder / "program", kept=True)
        storage.files.mkdir()
        storage.files.chmod(0o755)
        guest = Path(shutil.copyfile(GUEST, storage.files / "guest"))
        guest.chmod(0o755)
        return guest

    async def _packages_for(self, packages: Image | None) -> Path | None:
        """Like the guest, they must lie where the sandboxes' user can reach them."""
        if packages is None:
            return None

        def unpack() -> Path:
            files = self._folders.open(self.folder / hex_of(packages.digest), kept=True).files
            files.mkdir(exist_ok=True)
            files.chmod(0o755)
            for layer in packages.layers:
                extract = ["tar", "--no-same-owner", "-xpf", layer, "-C", files]
                run_program(extract, "Could not unpack the packages")
            return files

        return await self._unpacked.get(packages, unpack)

    async def _fill(self, storage: ProcessStorage, disk: Disk | None) -> None:
        if disk is not None and disk.layers:  # each is a whole copy
            unfinished = storage.files.with_suffix(".unfinished")
            await in_thread(_copy_anew, disk.layers[-1], unfinished)
            unfinished.rename(storage.files)
            return
        for name in ("workspace", "home", "tmp", "bin"):
            (storage.files / name).mkdir(parents=True)
        for name in ("python", "python3"):
            (storage.files / "bin" / name).symlink_to(self._access.python)
        # Else Python would find the host's packages, which can be listed but not read.
        settings = f"home = {self._access.python.parent}\ninclude-system-site-packages = false\n"
        (storage.files / "pyvenv.cfg").write_text(settings)
        host_ids().give(storage.files, *storage.files.iterdir())

    def _polled_limits(self, limits: SandboxLimits) -> list[Word]:
        return [
            *(() if self._has_cgroup("memory") else ("--memory", limits.memory_mb * MIB)),
            *(() if self._has_cgroup("pids") else ("--processes", limits.processes)),
        ]


def _login_in(files: Path, packages: Image | None, unpacked: Path | None) -> Login:
    # `push` sets it, so that its check finds only the programs that the Space will have.
    path = os.environ.get("ENVSERVER_SANDBOX_PATH", SYSTEM_PATH)
    own = {"PATH": f"{files}/bin:{path}", "TMPDIR": f"{files}/tmp"}
    # These programs give up on a file of settings that exists and cannot be read.
    own |= {"GIT_CONFIG_NOSYSTEM": "1", "OPENSSL_CONF": "/dev/null"}
    variables = variables_for("agent", f"{files}/home") | own
    if packages is not None:
        variables = variables_with_packages(variables, packages, str(unpacked))
    return Login(host_ids().user, host_ids().group, f"{files}/workspace", variables)


def _copy(source: Path, copy: Path, max_bytes: int) -> int:
    return copy_folder(source, copy, max_bytes, in_namespace=False)


def _copy_anew(layer: Path, copy: Path) -> None:
    remove_tree(copy)
    _copy(layer, copy, sys.maxsize)


def has_landlock() -> bool:
    arguments = map(ctypes.c_long, (LANDLOCK_CREATE_RULESET, 0, 0, GET_VERSION))
    return bool(ctypes.CDLL(None).syscall(*arguments) >= 1)


def _require_landlock() -> None:
    if not has_landlock():
        raise SandboxError(
            "It needs Landlock, which this kernel or container lacks. Add `landlock` to the "
            "kernel's `lsm=` parameter, or use a newer Docker."
        )

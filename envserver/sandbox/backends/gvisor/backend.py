"""Gives `runsc` a root, and makes up for what an old release lacks."""

import contextlib
import functools
import secrets
import socket
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from envserver.sandbox.backend import (
    Disk,
    Enforcement,
    LaunchRequest,
    SandboxHandle,
)
from envserver.sandbox.backends.gvisor.bundle import RUNNER, write_bundle
from envserver.sandbox.backends.gvisor.handle import GvisorHandle, Runner
from envserver.sandbox.backends.launched import backend as launched
from envserver.sandbox.backends.launched.launcher import Launcher
from envserver.sandbox.backends.namespace import NamespaceBackend
from envserver.sandbox.blank import BlankWorkdir
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.ids import GET_A_RANGE, host_ids
from envserver.sandbox.images.host import AGENT
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.limits import SandboxLimits
from envserver.sandbox.programs import (
    SHIM_PATH,
    STATX_SHIM,
    find_program,
)

# What gVisor itself may take on the host, beside the sandbox's own limits.
OWN_MEMORY_MB, OWN_THREADS = 512, 256
# It takes about 12, and the polling lets a few processes too many start.
THREADS_A_PROCESS = 24

MEMORY = Enforcement(
    launched.POLLED_MEMORY.how,
    "It can be passed briefly, counts shared memory in each process, and misses some. A cgroup, "
    "where there is one, ends the sandbox at twice the limit and 512 MiB.",
)


class GvisorBackend(NamespaceBackend):
    name = "gvisor"
    capabilities = NamespaceBackend.capabilities | {"memory snapshots"}
    starts_slowly = True

    def __init__(
        self,
        folder: Path,
        secrets: Sequence[Path],
        images: ImageStore,
        *,
        cgroups: Mapping[str, Path] | None = None,
    ) -> None:
        program = find_program("runsc", "runsc")
        flags = _flags_of(program)
        # Newer releases keep writes to themselves unless they are told not to.
        writes_through = ["--overlay2=none"] if "-overlay2" in flags else []
        self._runsc = [program, "--network=none", "--ignore-cgroups", *writes_through]
        super().__init__(folder, secrets, images, cgroups=cgroups)
        self._is_old = "systrap" not in flags
        with self._closing_on_failure():
            if host_ids().others is None:
                raise SandboxError(GET_A_RANGE)
            if self.has_read_only_images:
                raise SandboxError(f"It needs overlays. {self.remedies['root']}")
            self._adjustments = _write_adjustments(self.folder, is_old=self._is_old)
        self.enforcement = {
            **self.enforcement,
            "memory": MEMORY,
            "processes": launched.POLLED_PROCESSES,
        }

    @property
    def remark(self) -> str:
        lacking = "This old release's terminals have no Ctrl-C, Ctrl-D or /dev/tty."
        return lacking if self._is_old else ""

    def prepare_blank(self, disk: Disk) -> BlankWorkdir | None:
        """It takes no files, since they have other owners on the host."""
        return BlankWorkdir(lambda: AGENT) if self._has_empty_workdir else None

    async def start(self, request: LaunchRequest) -> SandboxHandle:
        root, name = await self._roots.of(request.spec, all_ids=True), self._new_sandbox_name()
        storage, bundle = self._storage_for(request, name), self.folder / f"runsc{name}"
        memory = _memory_of(request)
        container = secrets.token_hex(8)  # its socket's name is shared by the whole host
        line, theirs = socket.socketpair()
        theirs.setblocking(True)
        with theirs, launched.released_on_failure(storage), contextlib.ExitStack() as on_failure:
            on_failure.enter_context(line)
            on_failure.callback(remove_tree, bundle)
            write_bundle(bundle, root.login, request.limits, memory)
            options = [
                *("--kind", "beside", "--box", bundle),
                *root.options_on(storage, request.disk),
                *("--layer", self._adjustments),
                *self._cgroup_options(name, _with_overhead(request.limits)),
                *("--", "/bin/sh", "-c", RUNNER, "sh", container, *self._runsc),
            ]
            launcher = Launcher(options, [theirs.fileno()])
            on_failure.pop_all()
        checkpoint = ["--root", bundle / "state", "checkpoint", "--image-path", bundle / "memory"]
        out_of_threads = functools.partial(self._cgroups.has_refused_a_process, name)
        runner = Runner(bundle, [*self._runsc, *checkpoint, container], line, out_of_threads)
        events = self._cgroups.memory_events(name)
        handle = GvisorHandle(runner, launcher, root.login, storage, events, self._meter)
        handle.restored_memory = memory is not None
        return handle

    def saves_memory(self, *, processes: int, unlinked_bytes: int) -> bool:
        # A checkpoint fails on a deleted file that is still open, and takes the sandbox with it.
        return processes > 0 and unlinked_bytes == 0


@functools.cache
def _flags_of(runsc: str) -> str:
    described = subprocess.run([runsc, "flags"], capture_output=True, text=True)
    return described.stdout + described.stderr


def _write_adjustments(folder: Path, *, is_old: bool) -> Path:
    """A layer to go below the image."""
    # gVisor puts an empty /tmp in memory, where a snapshot of files would miss it.
    files = {"/tmp/.on-disk": b""}
    if is_old:
        files |= {SHIM_PATH: STATX_SHIM.read_bytes(), "/etc/ld.so.preload": SHIM_PATH.encode()}
    layer = folder / "adjustments"
    for path, content in files.items():
        (layer / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        (layer / path[1:]).write_bytes(content)
    for location in (layer, *layer.rglob("*")):
        location.chmod(0o755)
        host_ids().give(location)
    return layer


def _with_overhead(limits: SandboxLimits) -> SandboxLimits:
    """The guest holds the real limits. These stop what outruns its polling."""
    memory_mb = 2 * limits.memory_mb + OWN_MEMORY_MB
    processes = THREADS_A_PROCESS * limits.processes + OWN_THREADS
    return limits.model_copy(update={"memory_mb": memory_mb, "processes": processes})


def _memory_of(request: LaunchRequest) -> Path | None:
    if request.disk is None or not request.disk.is_new or not request.disk.layers:
        return None
    memory = request.disk.layers[-1].with_suffix(".memory")
    return memory if memory.exists() else None

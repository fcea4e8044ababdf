"""A backend's folder and cgroups, and the launcher's options for limits."""

import contextlib
import functools
import itertools
import os
import resource
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from envserver.sandbox.backend import Backend, Enforcement, LaunchRequest
from envserver.sandbox.backends.launched.cgroups import Cgroups, remove_recorded
from envserver.sandbox.backends.launched.handle import Storage
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.folders import OwnedFolder
from envserver.sandbox.limits import SandboxLimits
from envserver.sandbox.own_cgroups import UNIFIED, own_cgroups
from envserver.sandbox.programs import Word

LOW_PRIORITY = 10
USUAL_PID_MAX = 32768
GET_CGROUPS = "For cgroups, start under `systemd-run --user --scope -p Delegate=yes`."
POLLED_MEMORY = Enforcement(
    "polled every 2 to 20 ms",
    "It can be passed briefly, and misses shared memory that a process hides on purpose.",
)
POLLED_PROCESSES = Enforcement(
    "polled every 20 ms", "It can be passed briefly, and then all processes are killed."
)
POLLED_DISK = Enforcement("polled every 0.2 to 2 s, and when the room may have run out")
UNCAPPED_CPU = Enforcement("low priority", "Use is not capped.")


class LaunchedBackend(Backend):
    def __init__(self, folder: Path, cgroups: Mapping[str, Path] | None) -> None:
        self._sandbox_numbers = itertools.count(1)
        self._owned = OwnedFolder(folder, self._release_leftovers)
        self.folder = self._owned.path
        with self._closing_on_failure():
            self._cgroups = Cgroups(own_cgroups() if cgroups is None else cgroups, self.folder)

    def close(self) -> None:
        if hasattr(self, "_cgroups"):
            self._cgroups.remove()
        self._owned.remove()

    def _release_leftovers(self, folder: Path) -> None:
        """What a backend that has died held outside its `folder`."""
        remove_recorded(folder)

    @contextlib.contextmanager
    def _closing_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            LaunchedBackend.close(self)
            raise

    def _new_sandbox_name(self) -> str:
        return str(next(self._sandbox_numbers))

    def _storage_for(self, request: LaunchRequest, sandbox: str) -> Storage:
        folder = request.disk.folder if request.disk else self.folder / sandbox
        return Storage(folder, kept=request.disk is not None)

    def _cgroup_options(self, sandbox: str, limits: SandboxLimits) -> list[Word]:
        fallback: list[Word] = [] if self._has_cgroup("cpu") else ["--nice", LOW_PRIORITY]
        return [*self._cgroups.launcher_options(sandbox, limits), *fallback]

    def _has_cgroup(self, controller: str) -> bool:
        return controller in self._cgroups.parents

    def _by_cgroup(self, controller: str, fallback: Enforcement) -> Enforcement:
        if parent := self._cgroups.parents.get(controller):
            return Enforcement(f"cgroup v{parent.version}")
        shortfall = fallback.shortfall and f"{fallback.shortfall} {GET_CGROUPS}"
        return Enforcement(fallback.how, shortfall)


@contextlib.contextmanager
def released_on_failure(storage: Storage | None) -> Iterator[None]:
    try:
        yield
    except BaseException:
        if storage is not None:
            storage.release()
        raise


def require_launcher() -> None:
    if sys.platform != "linux":
        raise SandboxError("It needs Linux.")


@functools.cache
def half_of_all_pids() -> int:
    """The kernel counts all of a user's processes together. The rest are left to the server."""
    groups = own_cgroups()
    group = groups.get("pids") or groups.get(UNIFIED)
    files = [Path("/proc/sys/kernel/pid_max"), *([group / "pids.max"] if group else [])]
    texts = [file.read_text().strip() for file in files if os.access(file, os.R_OK)]
    texts.append(str(resource.getrlimit(resource.RLIMIT_NPROC)[0]))
    return min((int(text) for text in texts if text.isdecimal()), default=USUAL_PID_MAX) // 2

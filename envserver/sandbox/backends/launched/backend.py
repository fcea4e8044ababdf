"""A backend's folder and cgroups, and the launcher's options for limits."""

import contextlib
import itertools
import platform
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from envserver.sandbox.backend import Backend, Enforcement, LaunchRequest
from envserver.sandbox.backends.launched.cgroups import Cgroups, remove_recorded
from envserver.sandbox.backends.launched.handle import Storage
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.folders import OwnedFolder
from envserver.sandbox.limits import SandboxLimits
from envserver.sandbox.own_cgroups import own_cgroups
from envserver.sandbox.programs import Word

LOW_PRIORITY = 10
GET_CGROUPS = "For cgroups, start under `systemd-run --user --scope -p Delegate=yes`."
POLLED_MEMORY = Enforcement(
    "polled every 20 ms", "It can be passed briefly, and misses memory that no process maps."
)
POLLED_PROCESSES = Enforcement(
    "polled every 20 ms", "It can be passed briefly, and then all processes are killed."
)
POLLED_DISK = Enforcement("polled every 0.2 to 2 s")
UNCAPPED_CPU = Enforcement("low priority", "Use is not capped.")


class LaunchedBackend(Backend):
    def __init__(self, folder: Path, cgroups: Mapping[str, Path] | None) -> None:
        self._sandbox_numbers = itertools.count(1)
        self._owned = OwnedFolder(folder, remove_recorded)
        self.folder = self._owned.path
        with self._closing_on_failure():
            self._cgroups = Cgroups(own_cgroups() if cgroups is None else cgroups, self.folder)

    def close(self) -> None:
        if hasattr(self, "_cgroups"):
            self._cgroups.remove()
        self._owned.remove()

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


def require_linux(oldest: tuple[int, int]) -> None:
    version = tuple(int(part) for part in re.findall(r"\d+", platform.release())[:2])
    if platform.system() != "Linux" or version < oldest:
        here = f"{platform.system()} {platform.release()}"
        raise SandboxError(f"It needs Linux {oldest[0]}.{oldest[1]} or later, and this is {here}.")

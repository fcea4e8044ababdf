"""Finds out what works on this machine, by trying it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import get_args

from envserver.cli.host_kinds import HostKind, find_host_kind
from envserver.environment.loading import installed_environments, load_environment
from envserver.episodes.host.data_folder import image_store, prepare_data_folder
from envserver.episodes.limits import Limits
from envserver.episodes.manager import open_manager
from envserver.sandbox.backend import Capability, Enforcement
from envserver.sandbox.backends import open_backend
from envserver.sandbox.own_cgroups import usable_cpus
from envserver_protocol.errors import EnvserverError


@dataclass(frozen=True)
class Finding:
    available: bool
    reason: str


@dataclass(frozen=True)
class BackendFinding(Finding):
    limits: dict[str, Enforcement] = field(default_factory=dict)
    can: dict[Capability, Finding] = field(default_factory=dict)
    isolates: bool = False


@dataclass(frozen=True)
class Diagnosis:
    version: str
    cpus: int
    data: Finding
    host: HostKind | None
    """None without a data folder to try things in."""
    backends: dict[str, BackendFinding]
    environments: dict[str, Finding]
    openenv: Finding

    @property
    def can_serve(self) -> bool:
        return any(backend.available for backend in self.backends.values())


async def diagnose(data: Path, names: Sequence[str]) -> Diagnosis:
    try:
        data = prepare_data_folder(data)
    except EnvserverError as error:
        folder = Finding(False, str(error))
        untried = BackendFinding(False, "It was not tried, since it needs the data folder.")
        host, backends = None, dict.fromkeys(names, untried)
    else:
        folder = Finding(True, f"{data} can be written.")
        backends = {name: await _try_backend(name, data) for name in names}
        host = find_host_kind(data, [name for name in names if not backends[name].available])
    backend = next((name for name, found in backends.items() if found.isolates), None)
    environments = {
        name: await _try_environment(name, data, backend) for name in installed_environments()
    }
    return Diagnosis(
        version("envserver"), usable_cpus(), folder, host, backends, environments, _openenv()
    )


async def _try_backend(name: str, data: Path) -> BackendFinding:
    try:
        backend = await open_backend(name, data / "sandboxes", image_store(data), [data])
        backend.close()
        can = {
            capability: Finding(capability not in backend.lacks, backend.lacks.get(capability, ""))
            for capability in get_args(Capability)
        }
        reason = f"A sandbox started and ran Python. {backend.remark}".strip()
        return BackendFinding(True, reason, dict(backend.enforcement), can, backend.isolates)
    except EnvserverError as error:
        return BackendFinding(False, str(error))
    except Exception as error:  # a plug-in's code, whose failure is the finding
        return BackendFinding(False, f"{type(error).__name__}: {error}")


async def _try_environment(name: str, data: Path, backend: str | None) -> Finding:
    try:
        loaded = load_environment(name)
        tasks = loaded.catalog.across_splits()
        if backend is not None:
            async with open_manager([loaded], data, backend, Limits()):
                pass
    except EnvserverError as error:
        return Finding(False, str(error))
    except Exception as error:  # another package's code, whose failure is the finding
        return Finding(False, f"{type(error).__name__}: {error}")
    return Finding(True, f"{len(tasks)} tasks of its own.")


def _openenv() -> Finding:
    current, former = _installed_version("openenv"), _installed_version("openenv-core")
    if current and former:
        return Finding(
            False,
            f"openenv {current} and openenv-core {former} overwrite each other's files. Run "
            "`pip uninstall -y openenv openenv-core`, then `pip install openenv`.",
        )
    if current or former:
        installed = f"openenv {current}" if current else f"openenv-core {former}"
        return Finding(True, f"{installed} is installed.")
    return Finding(False, "Serving does not need it. For its client, run `pip install openenv`.")


def _installed_version(distribution: str) -> str | None:
    try:
        return version(distribution)
    except PackageNotFoundError:
        return None

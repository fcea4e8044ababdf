"""Names the kind of host, and what it takes from sandboxes. All is found by trying."""

import ctypes
import os
import platform
import struct
import tempfile
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

from envserver.episodes.host.data_folder import image_store
from envserver.sandbox.backends import backend_class
from envserver.sandbox.backends.launched.backend import require_launcher
from envserver.sandbox.backends.launched.features import Feature, missing_features
from envserver.sandbox.backends.process.backend import has_landlock
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.ids import GET_A_RANGE, host_ids

_READ_KERNEL_LOG = 3
_LANDLOCK_CREATE_RULESET, _EXECUTE, _SIGNALS = 444, 1, 2
ALLOW_NAMESPACES = (
    "Let the container make namespaces, with `--security-opt seccomp=unconfined --security-opt "
    "apparmor=unconfined --security-opt systempaths=unconfined` and --data on a volume."
)
_RUN_AS_ROOT = "Run the container as root, with `--user 0` and Docker's default capabilities."
_NO_SANDBOX = "No sandbox can start, unless through a Docker engine."
_ONLY_IN_NAMESPACES = "there is no root inside, no UDP and no System V IPC."
_KINDS: dict[Feature, str] = {
    "overlays": "Linux without overlays in user namespaces, such as RHEL 8",
    "upper layers": "Linux with a data folder that takes no overlay, such as one on NFS",
    "network namespaces": "Linux without network namespaces, as on some clusters",
}


@dataclass(frozen=True)
class Loss:
    what: str
    remedy: str


@dataclass(frozen=True)
class HostKind:
    name: str
    losses: list[Loss]
    """Beside a host with every kind of namespace. Each backend reports its own limits."""


def find_host_kind(data: Path, failed: Container[str]) -> HostKind:
    """`data` is a prepared data folder. `failed` are the backends that were tried in vain."""
    try:
        require_launcher()
    except SandboxError as error:
        return HostKind(platform.system(), [Loss("Only Docker can make sandboxes.", str(error))])
    try:
        with tempfile.TemporaryDirectory(dir=data) as folder:
            missing = missing_features(Path(folder))
    except SandboxError as error:
        return _without_namespaces(data, str(error), failed)
    losses = [Loss(each.loss, each.remedy) for each in missing.values() if each.loss]
    if _is_gvisor():
        return HostKind("gVisor", losses)
    names = [name for feature, name in _KINDS.items() if feature in missing]
    if host_ids().others is None and os.geteuid() == 0:
        names.insert(0, "a root with few user ids, as under enroot")
        remedy = "Run outside that user namespace, as root or as a user with a range of ids."
        losses.append(Loss("There is no root inside.", remedy))
    elif host_ids().others is None and not {"overlays", "upper layers"} & missing.keys():
        losses.append(Loss("There is no root inside.", GET_A_RANGE))
    return HostKind(names[0] if names else "Linux with user namespaces", losses)


def _without_namespaces(data: Path, cause: str, failed: Container[str]) -> HostKind:
    is_root, in_container = os.geteuid() == 0, _is_container()
    place = "in a container" if in_container else "on Linux, with no namespaces for sandboxes"
    name = f"{'root' if is_root else 'an ordinary user'} {place}"
    allow_namespaces = ALLOW_NAMESPACES if in_container else cause
    fits_chroot = _can_open("chroot", data)
    if fits_chroot and "chroot" not in failed:
        losses = [Loss(f"Images are read-only, and {_ONLY_IN_NAMESPACES}", allow_namespaces)]
        return HostKind(name if has_landlock() else f"{name}, without Landlock", losses)
    remedy = _RUN_AS_ROOT if in_container and not fits_chroot else allow_namespaces
    if not has_landlock():
        return HostKind(f"{name}, without Landlock", [Loss(_NO_SANDBOX, remedy)])
    if "process" in failed:
        return HostKind(name, [Loss(_NO_SANDBOX, allow_namespaces)])
    losses = [
        Loss("There are no images.", remedy),
        Loss(f"Without namespaces, {_ONLY_IN_NAMESPACES}", allow_namespaces),
    ]
    if not _landlock_scopes_signals():
        name += ", with an older Landlock, such as RHEL 9's"
        lost = "Only the supervisor keeps signals within a sandbox."
        losses.append(Loss(lost, "Use Linux 6.12 or later."))
    return HostKind(name, losses)


def _can_open(backend: str, data: Path) -> bool:
    try:
        backend_class(backend)(data / "sandboxes", [data], image_store(data)).close()
    except (SandboxError, OSError):
        return False
    return True


def _is_container() -> bool:
    """Docker, Podman and Kubernetes all make the sysctls read-only."""
    return bool(os.statvfs("/proc/sys").f_flag & os.ST_RDONLY)


def _is_gvisor() -> bool:
    log = ctypes.create_string_buffer(1 << 13)
    ctypes.CDLL(None).klogctl(_READ_KERNEL_LOG, log, len(log))
    return b"Starting gVisor" in log.value.partition(b"\n")[0]


def _landlock_scopes_signals() -> bool:
    handled = struct.pack("3Q", _EXECUTE, 0, _SIGNALS)
    size = ctypes.c_size_t(len(handled))
    ruleset: int = ctypes.CDLL(None).syscall(_LANDLOCK_CREATE_RULESET, handled, size, 0)
    if ruleset >= 0:
        os.close(ruleset)
    return ruleset >= 0

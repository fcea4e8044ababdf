"""Finds out, by trying, which of the kernel's features for namespaces this host lacks."""

import errno
import itertools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from envserver.sandbox.backends.launched.handle import Storage
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.ids import AGENT_ID, host_ids
from envserver.sandbox.limits import MIB
from envserver.sandbox.programs import LAUNCHER, Word, run_program

Feature = Literal[
    "overlays",
    "upper layers",
    "mount namespaces",
    "network namespaces",
    "abstract socket namespaces",
    "IPC namespaces",
    "UTS namespaces",
    "cgroup namespaces",
    "terminals",
    "process counts",
    "smaps_rollup",
    "statx",
    "POLLRDHUP",
]
"""What the `namespace` backend can do without. `launcher/probe.c` has the same names."""


@dataclass(frozen=True)
class MissingFeature:
    name: Feature
    reason: str
    """The step that failed, and the kernel's error."""
    loss: str
    """What sandboxes lack as a result, in a sentence. Empty if all is made up for."""
    remedy: str
    """The one change that would restore it, in a sentence."""


def _raise_limit(kind: str) -> str:
    return f"Ask for the sysctl user.max_{kind}_namespaces to be above 0."


_READ_ONLY = "so images are read-only, and there is no root inside."
_NEWER_GVISOR = "Use a newer gVisor."
_LOSSES_AND_REMEDIES: Mapping[Feature, tuple[str, str]] = {
    "overlays": (
        f"User namespaces cannot mount overlays here, {_READ_ONLY}",
        "Use Linux 5.11 or later, with its overlay module loaded.",
    ),
    "upper layers": (
        f"The data folder cannot hold an overlay's writes, {_READ_ONLY}",
        "Put --data on a local disk such as ext4, XFS or btrfs; not NFS or an overlay.",
    ),
    "mount namespaces": (f"There are no mount namespaces, {_READ_ONLY}", _NEWER_GVISOR),
    "network namespaces": (
        "There are no network namespaces, so sandboxes have no UDP, and can list the host's "
        "sockets and interfaces in /proc/net, though they reach none.",
        _raise_limit("net"),
    ),
    "abstract socket namespaces": (
        "All share the abstract Unix sockets, so sandboxes have no Unix sockets but pairs.",
        _NEWER_GVISOR,
    ),
    "IPC namespaces": (
        "There are no IPC namespaces, so System V IPC and message queues are refused.",
        _raise_limit("ipc"),
    ),
    "UTS namespaces": ("Sandboxes see the host's name.", _raise_limit("uts")),
    "cgroup namespaces": ("Sandboxes see the names of the host's cgroups.", _raise_limit("cgroup")),
    "terminals": (
        "Sandboxes cannot mount a devpts of their own, so they have no terminals.",
        _NEWER_GVISOR,
    ),
    "smaps_rollup": ("", _NEWER_GVISOR),
    "process counts": ("", "Use Linux 5.14 or later."),
    "statx": ("", _NEWER_GVISOR),
    "POLLRDHUP": ("", _NEWER_GVISOR),
}
_APPARMOR = "the sysctl kernel.apparmor_restrict_unprivileged_userns=1"
_NEEDED = {
    "user namespaces": (
        "It needs user namespaces, which Docker's default profile, the sysctl "
        f"user.max_user_namespaces=0 and {_APPARMOR} forbid."
    ),
    "pid namespaces": f"It needs pid namespaces. {_raise_limit('pid')}",
    "CLONE_NEWNS": f"It needs mount namespaces. {_raise_limit('mnt')}",
    "mounts": (
        "It needs to mount in user namespaces, which a container's seccomp or AppArmor profile, "
        f"or {_APPARMOR}, forbids."
    ),
    "proc": (
        "It needs to mount /proc, which is refused while parts of the host's are covered. Give a "
        "container `--security-opt systempaths=unconfined`."
    ),
}
# They say how busy the host is just now, and nothing of what it can do.
_SHORTAGES = tuple(map(os.strerror, (errno.EDQUOT, errno.ENOMEM, errno.EAGAIN)))
# For the rest, this error can be a sysctl that allows no namespace of the kind.
_SHORT_OF_SPACE = ("overlays", "upper layers", "mount namespaces")


def missing_features(folder: Path) -> dict[Feature, MissingFeature]:
    """For sandboxes that write below `folder`. Raises SandboxError if none could start."""
    reasons = _probe(folder / "probe")
    for name in filter(reasons.__contains__, _NEEDED):
        raise SandboxError(f"{_NEEDED[name]} It failed at {reasons[name]}.")
    for name, reason in reasons.items():
        is_full = name in _SHORT_OF_SPACE and reason.endswith(os.strerror(errno.ENOSPC))
        if is_full or reason.endswith(_SHORTAGES):
            raise SandboxError(f"It failed at {reason}.")
    if "mount namespaces" in reasons and os.geteuid() != 0:
        raise SandboxError(
            f"There are no mount namespaces here, so it must run as root. {_NEWER_GVISOR}"
        )
    if "mount namespaces" in reasons and "network namespaces" in reasons:
        raise SandboxError(f"It needs mount namespaces or network namespaces. {_NEWER_GVISOR}")
    if "overlays" in reasons:
        reasons.pop("upper layers", None)
    return {
        name: MissingFeature(name, reasons[name], *texts)
        for name, texts in _LOSSES_AND_REMEDIES.items()
        if name in reasons
    }


def _probe(folder: Path) -> dict[str, str]:
    """By what is missing, the reason."""
    layer = folder / "layer"
    command: list[Word] = [
        *(LAUNCHER, "--kind", "probe", "--until", "exit", *host_ids().single(AGENT_ID)),
        *("--storage", folder, "--layer", layer, "--scratch-bytes", MIB, "--", "none"),
    ]
    try:
        (layer / "folder").mkdir(parents=True)
        try:
            host_ids().give(folder, layer, layer / "folder")
        except PermissionError as error:
            raise SandboxError(
                f"Root cannot give files in {folder.parents[1]} to another user, as on NFS with "
                "root_squash. Put --data on a local disk, or run as an ordinary user."
            ) from error
        lines = run_program(command, "Could not try namespaces").splitlines()
    finally:
        Storage(folder, kept=False).release()
    return {
        line.removeprefix("missing "): before
        for before, line in itertools.pairwise(["", *lines])
        if line.startswith("missing ")
    }

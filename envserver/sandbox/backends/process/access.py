"""What a command may read of the host. Landlock can only allow, so what is private is left out."""

import mimetypes
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from envserver.sandbox.errors import SandboxError
from envserver.sandbox.images import host
from envserver.sandbox.images.host_mounts import (
    Mount,
    interpreter,
    is_shown,
    plan_mounts,
    standard_library,
)
from envserver.sandbox.images.image import SYSTEM_PATH

# They hold nothing secret, and everyday programs fail without them.
SETTINGS = [
    *host.COPIED_FILES,
    *host.COPIED_FOLDERS,
    *(Path("/etc", name) for name in ("passwd", "group", "nsswitch.conf", "localtime")),
    Path("/etc/hosts"),  # for `localhost`
    Path("/etc/debian_version"),  # pip raises if it exists and cannot be read
    Path("/etc/ssl/certs/java/cacerts"),  # so does Java's HTTP client
    *map(Path, mimetypes.knownfiles),  # Python raises if one exists and cannot be read
    *(Path("/proc", name) for name in ("cpuinfo", "meminfo", "filesystems")),
    Path("/sys/devices/system/cpu"),
]
DEVICES = [f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty")]


class Access:
    """Raises SandboxError if commands cannot do without a folder that is secret.

    A folder that can be listed shows every name below it. So those above a secret cannot, but
    for the standard library, which Python must list and which may hold the installed packages.
    """

    def __init__(self, data: Path, secrets: Sequence[Path]) -> None:
        if _is_installed(data.resolve()):
            raise SandboxError(f"Sandboxes could list {data}. Keep data out of Python's folders.")
        self._mounts = plan_mounts([data, *secrets])
        self._secrets = [path.resolve() for path in (data, *secrets)]
        self._unlisted = [path for path in self._secrets if not _is_installed(path)]
        self.python = _reachable_python()
        self.options = [
            *(word for mount in self._mounts if mount.shown for word in self._allow(mount)),
            *(word for path in SETTINGS for word in ("--read", str(path))),
            *(word for path in DEVICES for word in ("--device", path)),
            # With these, commands would see the server's arguments and others' terminals.
            *("--guest-read", "/proc", "--guest-device", "/dev/ptmx", "--guest-device", "/dev/pts"),
        ]

    def shows(self, path: Path) -> bool:
        """Names count too, unless they are those of an installed package."""
        path = path.resolve()
        if _is_installed(path) or any(map(path.is_relative_to, self._unlisted)):
            return is_shown(path, self._mounts)
        return any(path.is_relative_to(mount.path) for mount in self._mounts if mount.shown)

    def _allow(self, mount: Mount) -> Iterator[str]:
        covered = [each.path for each in self._mounts if each.inside == mount.path]
        # Each costs a rule for everything beside it.
        covered = [path for path in covered if not _is_empty_folder(path)]
        readable = list(_all_but(mount.path, [*covered, *self._secrets]))
        holders = [c for c in covered if any(each.is_relative_to(c) for each in self._unlisted)]
        listable = set(_all_but(mount.path, [*holders, *self._unlisted]))
        for path in sorted(listable.difference(readable, covered, self._secrets)):
            yield from ("--list", str(path))
        for path in readable:
            yield from ("--read", str(path))


def _is_installed(path: Path) -> bool:
    return path.is_relative_to(standard_library()) or any(
        above.name in ("site-packages", "dist-packages") for above in path.parents
    )


def _all_but(top: Path, covered: Sequence[Path]) -> Iterator[Path]:
    if not any(path.is_relative_to(top) for path in covered):
        yield top
    elif top not in covered:
        for child in top.iterdir():
            if not child.is_symlink():  # Landlock judges where it leads
                yield from _all_but(child, covered)


def _is_empty_folder(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_dir() and not os.listdir(path)


def _reachable_python() -> Path:
    """A root server's sandboxes are another user, and there are no mounts to bring it to them."""
    python = interpreter()
    if os.geteuid() != 0 or all(above.stat().st_mode & stat.S_IXOTH for above in python.parents):
        return python
    if found := shutil.which("python3", path=SYSTEM_PATH):
        return Path(found)
    raise SandboxError(
        f"Only root can reach {python}. Install the system's: `apt install python3`."
    )

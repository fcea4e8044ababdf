"""What a command may read of the host. Landlock can only allow, so what is private is left out."""

import mimetypes
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from envserver.sandbox.errors import SandboxError
from envserver.sandbox.images import host
from envserver.sandbox.images.host_mounts import OWN_PACKAGE, Mount, interpreter, plan_mounts
from envserver.sandbox.images.image import SYSTEM_PATH

# They hold nothing secret, and everyday programs fail without them.
SETTINGS = [
    *host.COPIED_FILES,
    *host.JAVA_SETTINGS,
    *(Path("/etc", name) for name in ("passwd", "group", "nsswitch.conf", "localtime")),
    Path("/etc/debian_version"),  # pip raises if it exists and cannot be read
    *map(Path, mimetypes.knownfiles),  # Python raises if one exists and cannot be read
    *(Path("/proc", name) for name in ("cpuinfo", "meminfo", "filesystems")),
    Path("/sys/devices/system/cpu"),
]
DEVICES = [f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty")]


class Access:
    """Raises SandboxError if a folder that commands must read holds a secret."""

    def __init__(self, secrets: Sequence[Path]) -> None:
        self._mounts = plan_mounts([])
        for secret in (OWN_PACKAGE, *secrets):
            if folder := self.readable_folder_of(secret):
                raise SandboxError(
                    f"Sandboxes can read {folder}, which holds {secret}. Keep tasks, the data "
                    "folder and envserver's virtual environment elsewhere, such as in /opt or ~."
                )
        self.python = _reachable_python()
        self.options = [
            *(word for mount in self._mounts if mount.shown for word in self._allow(mount)),
            *(word for path in SETTINGS for word in ("--read", str(path))),
            *(word for path in DEVICES for word in ("--device", path)),
            # With these, commands would see the server's arguments and others' terminals.
            *("--guest-read", "/proc", "--guest-device", "/dev/ptmx", "--guest-device", "/dev/pts"),
        ]

    def readable_folder_of(self, path: Path) -> Path | None:
        shown = (mount.path for mount in self._mounts if mount.shown)
        return next(filter(path.resolve().is_relative_to, shown), None)

    def _allow(self, mount: Mount) -> Iterator[str]:
        covered = [each.path for each in self._mounts if each.inside == mount.path]
        covered = [path for path in covered if not _is_empty_folder(path)]
        if covered:
            yield from ("--list", str(mount.path))
        for path in _all_but(mount.path, covered):
            yield from ("--read", str(path))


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

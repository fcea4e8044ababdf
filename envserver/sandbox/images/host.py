"""The default image: a generated root, with the host's system folders bound in read-only."""

import contextlib
import hashlib
import os
import platform
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from envserver.sandbox.images.host_mounts import (
    SYSTEM_FOLDERS,
    Mount,
    interpreter,
    is_shown,
    plan_mounts,
)
from envserver.sandbox.images.image import AGENT_HOME, SYSTEM_PATH, WORKDIR, Login, variables_for
from envserver.sandbox.programs import GUEST_PATH

PATH = f"/opt/envserver/bin:{SYSTEM_PATH}"
AGENT = Login(1000, 1000, WORKDIR, variables_for("agent", AGENT_HOME) | {"PATH": PATH})
ROOT = Login(0, 0, WORKDIR, variables_for("root", "/root") | {"PATH": PATH})

TEMPORARY_FOLDERS = ["/tmp", "/var/tmp"]
FOLDERS = [WORKDIR, AGENT_HOME, *TEMPORARY_FOLDERS, "/root", "/run"]
FILES = {
    "/etc/passwd": "root:x:0:0::/root:/bin/false\n"
    "agent:x:1000:1000::/home/agent:/bin/bash\n"
    "nobody:x:65534:65534::/:/bin/false\n",
    "/etc/group": "root:x:0:\nagent:x:1000:\nnogroup:x:65534:\n",
    "/etc/hostname": "sandbox\n",
    "/etc/hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
}
# What every root needs, so that the launcher can mount on it.
MOUNT_FOLDERS = ["/proc", "/dev/pts", "/dev/shm"]
MOUNT_FILES = [
    GUEST_PATH,
    *(f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty")),
]
LINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
    "/dev/ptmx": "pts/ptmx",
    "/etc/mtab": "/proc/self/mounts",
}
# They describe the system folders, and hold nothing about the host's users.
COPIED_FILES = [
    Path("/etc/ld.so.cache"),
    Path("/etc/os-release"),
    Path("/etc/ssl/certs/ca-certificates.crt"),
]
JAVA_SETTINGS = list(Path("/etc").glob("java-*-openjdk/security"))
COPIED_FOLDERS = [
    Path("/etc/fonts"),
    Path("/var/cache/fontconfig"),  # or each program that draws text would first read every font
    Path("/etc/libreoffice"),  # Debian keeps part of the program there
    *JAVA_SETTINGS,
]
ALTERNATIVES = Path("/etc/alternatives")
PACKAGE_DATABASES = [
    Path("/var/lib/dpkg/status"),
    Path("/var/lib/rpm/rpmdb.sqlite"),
    Path("/lib/apk/db/installed"),
]


class HostImage:
    """Written into `folder`. Nothing below a path in `secrets` can be seen in it."""

    def __init__(self, folder: Path, secrets: Iterable[Path]) -> None:
        self.root = folder / "root"
        self.mounts = plan_mounts(secrets)
        self.digest = fingerprint()
        self._covers = folder / "covers"
        self._write_root()
        self._write_mount_points()
        _undo_umask(folder)
        for temporary in TEMPORARY_FOLDERS:
            self._location(temporary).chmod(0o1777)

    @property
    def has_empty_workdir(self) -> bool:
        return not any(mount.path.is_relative_to(WORKDIR) for mount in self.mounts)

    def shows(self, path: Path) -> bool:
        return is_shown(path.resolve(), self.mounts)

    def source(self, mount: Mount) -> Path:
        """What is mounted at `mount.path`: the host's own, or an empty placeholder."""
        return mount.path if mount.shown else self._covers / str(self.mounts.index(mount))

    def _location(self, path: str | Path) -> Path:
        location = self.root / Path(path).relative_to("/")
        location.parent.mkdir(parents=True, exist_ok=True)
        return location

    def _write_root(self) -> None:
        for folder in [*FOLDERS, *MOUNT_FOLDERS]:
            self._location(folder).mkdir()
        for path, text in (FILES | dict.fromkeys(MOUNT_FILES, "")).items():
            self._location(path).write_text(text)
        for file in filter(Path.exists, COPIED_FILES):
            shutil.copyfile(file, self._location(file))
        for copied in filter(Path.is_dir, COPIED_FOLDERS):
            with contextlib.suppress(OSError):  # what this user may not read is left out
                shutil.copytree(copied, self._location(copied), symlinks=True)

        links = LINKS | {
            f"/opt/envserver/bin/{n}": str(interpreter()) for n in ("python", "python3")
        }
        links |= {str(link): os.readlink(link) for link in SYSTEM_FOLDERS if link.is_symlink()}
        for path, target in links.items():
            self._location(path).symlink_to(target)
        if ALTERNATIVES.is_dir():
            _copy_links(ALTERNATIVES, self._location(ALTERNATIVES))

    def _write_mount_points(self) -> None:
        by_path = {mount.path: mount for mount in self.mounts}
        for mount in self.mounts:
            if not mount.shown:
                empty = self.source(mount)
            elif mount.inside is None:
                empty = self._location(mount.path)
            else:
                empty = self.source(by_path[mount.inside]) / mount.path.relative_to(mount.inside)
            if mount.path.is_dir():
                empty.mkdir(parents=True, exist_ok=True)
            else:
                empty.parent.mkdir(parents=True, exist_ok=True)
                empty.touch()


def _copy_links(folder: Path, copy: Path) -> None:
    """There are hundreds, and `Path` would take longer than the system calls.

    Most are manual pages, which are left out.
    """
    copy.mkdir()
    for entry in list(os.scandir(folder)):
        if entry.is_symlink() and not entry.name.endswith(".gz"):
            os.symlink(os.readlink(entry), f"{copy}/{entry.name}")


def _undo_umask(folder: Path | str) -> None:
    os.chmod(folder, 0o755)
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            _undo_umask(entry.path)
        elif not entry.is_symlink():
            os.chmod(entry, 0o644)


def fingerprint() -> str:
    """Changes with the interpreter and the installed system packages; it reads no other file."""
    digest = hashlib.sha256(repr((sys.version, platform.machine(), AGENT, FILES)).encode())
    for file in [*COPIED_FILES, *PACKAGE_DATABASES]:
        if os.access(file, os.R_OK):
            digest.update(file.read_bytes())
    return f"sha256:{digest.hexdigest()}"

"""Which parts of the host the default image shows, and which parts of those it covers."""

import contextlib
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from envserver.sandbox.errors import SandboxError

SYSTEM_FOLDERS = [Path("/", name) for name in ("usr", "bin", "sbin", "lib", "lib32", "lib64")]
# Covering one of these would leave no system to run.
ESSENTIAL_FOLDERS = {
    Path(prefix, name)
    for prefix in ("/", "/usr", "/usr/local")
    for name in ("", "bin", "sbin", "lib", "lib64")
}
# Container images keep applications here, often with their settings.
SOURCE_FOLDERS = [Path("/usr/src"), Path("/usr/local/src")]
OWN_PACKAGE = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Mount:
    path: Path
    shown: bool
    inside: Path | None
    """The nearest mount above this one."""


def interpreter() -> Path:
    """The server's Python, outside any virtual environment."""
    return Path(getattr(sys, "_base_executable", sys.executable)).resolve()


def plan_mounts(secrets: Iterable[Path]) -> list[Mount]:
    """The fewest mounts that show the system and cover `secrets`, outermost first."""
    shown = set(_shown())
    covered = {path.resolve() for path in _private()} - ESSENTIAL_FOLDERS - shown
    for secret in map(Path.resolve, secrets):
        if secret in ESSENTIAL_FOLDERS | shown:
            raise SandboxError(f"Sandboxes need {secret}, so it cannot hold data or tasks.")
        covered.add(secret)
        if any(map(secret.is_relative_to, shown)):
            # Only what exists can be covered, and a new lake's folder would be made too late.
            with contextlib.suppress(OSError):
                secret.mkdir(mode=0o700, parents=True)

    mounts: list[Mount] = []
    # Unlike `Path.exists`, this does not raise for a path that the user cannot reach.
    for path in sorted(filter(os.path.exists, shown | covered)):
        above = next((m for m in reversed(mounts) if path.is_relative_to(m.path)), None)
        visible_already = above is not None and above.shown
        if visible_already != (path in shown):
            mounts.append(Mount(path, path in shown, above.path if above else None))
    return mounts


def is_shown(path: Path, mounts: Sequence[Mount]) -> bool:
    above = [mount for mount in mounts if path.is_relative_to(mount.path)]
    return bool(above) and above[-1].shown


def standard_library() -> Path:
    return Path(sysconfig.get_path("stdlib")).resolve()


def _library_folders() -> set[Path]:
    prefixes = (sys.base_prefix, "/usr", "/usr/local")
    return {Path(prefix, name).resolve() for prefix in prefixes for name in ("lib", sys.platlibdir)}


def _shown() -> Iterator[Path]:
    yield from (folder for folder in SYSTEM_FOLDERS if not folder.is_symlink())
    # Not the interpreter's whole prefix: conda keeps its other environments there.
    yield interpreter()
    yield from _library_folders()
    yield standard_library()


def _private() -> Iterator[Path]:
    yield Path.home()
    yield from SOURCE_FOLDERS
    yield OWN_PACKAGE
    if sys.prefix != sys.base_prefix:
        yield Path(sys.prefix)
    for folder in _library_folders():
        yield from folder.glob("python*/*-packages")
    for entry in sys.path:
        if Path(entry).name != "lib-dynload":
            yield Path(entry)

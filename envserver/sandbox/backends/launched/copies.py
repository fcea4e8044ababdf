"""Roots for hosts with no overlay: a read-only tree, with copies of the folders to write in.

The copies lie in the storage's `upper`, at their own paths. So a layer is whole, not a difference.
"""

import asyncio
import functools
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from envserver.sandbox.backend import Disk, SandboxSpec
from envserver.sandbox.backends.launched.copying import copy_folder
from envserver.sandbox.backends.launched.handle import Storage
from envserver.sandbox.backends.launched.measuring import DiskMeter
from envserver.sandbox.backends.launched.roots import Roots
from envserver.sandbox.errors import ImageError, LostFilesError
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.ids import host_ids
from envserver.sandbox.images import host
from envserver.sandbox.images.flattening import (
    OTHER_LAYOUT,
    FlatImage,
    flattened,
    flattened_packages,
)
from envserver.sandbox.images.image import AGENT_HOME, SYSTEM_PATH, WORKDIR, Login
from envserver.sandbox.images.packages import variables_with_packages
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.programs import SHIM_PATH, STATX_SHIM, Word
from envserver.sandbox.threads import Memo, in_thread

# Tells such files from an overlay's, with the version of their layout. No command can forge it,
# since /proc is mounted over in every sandbox.
MARK = Path("proc/copies-1")
OURS = Path("opt/envserver")
ADDED_FOLDERS = ("packages", "shared", "agents")


@dataclass(frozen=True)
class CopiedRoot:
    login: Login
    options: Sequence[Word]
    tree: Path
    writable: Sequence[str]
    filled: Sequence[str]
    """Those of them that are not empty folders in the tree."""
    copied_bytes: float

    async def fill(self, storage: Storage, disk: Disk | None) -> None:
        """Adds what it does not have yet."""
        storage.folder.mkdir(exist_ok=True)
        host_ids().give(storage.folder)
        storage.copied_bytes = self.copied_bytes
        filling = asyncio.ensure_future(
            in_thread(self._fill, storage.files, disk.layers if disk else ())
        )
        try:
            await asyncio.shield(filling)
        finally:  # if cancelled, its folder must not be deleted while the copy goes on
            await asyncio.wait([filling])

    def _fill(self, files: Path, layers: Sequence[Path]) -> None:
        if layers and not files.exists():
            _copy(layers[-1], files, files.with_name("unfinished"))
        if files.exists():
            _require_layout(files, [MARK, *(Path(path[1:]) for path in self.writable)])
        _make_folder(files / MARK)
        # No command can remove one, but a working directory may have been written on its own.
        for path in self.writable:
            if os.path.lexists(copy := files / path[1:]):
                continue
            if path in self.filled:
                _make_folder(copy.parent)
                _copy(self.tree / path[1:], copy, files.with_name("unfinished"))
            else:
                _make_folder(copy, 0o1777 if path in host.TEMPORARY_FOLDERS else 0o755)


class CopiedRoots:
    def __init__(self, roots: Roots, images: ImageStore, meter: DiskMeter, *, shim: bool) -> None:
        """`shim` is for a host whose `statx` refuses a common flag."""
        self._roots = roots
        self._images = images
        self._meter = meter
        self._prepared = Memo()
        self._made: dict[Path, CopiedRoot] = {}
        tree = roots.host.root
        writable = (WORKDIR, AGENT_HOME, *host.TEMPORARY_FOLDERS)
        self._default = FlatImage(tree, host.AGENT, writable)
        self._variables = {"LD_PRELOAD": SHIM_PATH} if shim else {}
        for name in ADDED_FOLDERS:
            _make_folder(tree / OURS / name)
        if shim:
            added = {SHIM_PATH: STATX_SHIM.read_bytes(), "/etc/ld.so.preload": SHIM_PATH.encode()}
            for path, content in added.items():
                (tree / path[1:]).write_bytes(content)
                (tree / path[1:]).chmod(0o755)

    async def of(self, spec: SandboxSpec) -> CopiedRoot:
        """The first time for an image, it waits until that is flattened. Raises ImageError."""
        root = await self._of_image(spec)
        if spec.packages is None:
            return root
        flatten = functools.partial(flattened_packages, spec.packages, self._images)
        options, tree = [*root.options], await self._prepared.get(spec.packages, flatten)
        for name in os.listdir(tree / OURS):
            options += ["--bind", tree / OURS / name, "/" / OURS / name]
        own = {"PATH": SYSTEM_PATH, **root.login.variables}
        login = replace(root.login, variables=variables_with_packages(own, spec.packages))
        return replace(root, login=login, options=options)

    async def _of_image(self, spec: SandboxSpec) -> CopiedRoot:
        if spec.image is None:
            flat, mounts = self._default, self._roots.host_mount_options
        else:
            flatten = functools.partial(
                flattened, spec.image, self._images, read_only=spec.read_only
            )
            flat = await self._prepared.get((spec.image, spec.read_only), flatten)
            login = replace(flat.login, variables={**self._variables, **flat.login.variables})
            flat = replace(flat, login=login)
            mounts = ["--bind", str(self._default.tree / OURS), str("/" / OURS)]
        if flat.tree not in self._made:
            self._made[flat.tree] = await self._describe(flat, mounts)
        return self._made[flat.tree]

    async def _describe(self, flat: FlatImage, mounts: Sequence[Word]) -> CopiedRoot:
        filled = [path for path in flat.writable if not _is_empty_folder(flat.tree / path[1:])]
        folders = filter(Path.is_dir, (flat.tree / path[1:] for path in filled))
        sizes = [await self._meter.measure(folder) for folder in folders]
        mounted = [*flat.writable, *self._folders_above_mounts(flat)]
        options = [
            *("--tree", flat.tree),
            *(word for path in mounted for word in ("--writable", path)),
            *mounts,
            *self._roots.login_options(flat.login, all_ids=False),
        ]
        return CopiedRoot(flat.login, options, flat.tree, flat.writable, filled, sum(sizes))

    def _folders_above_mounts(self, flat: FlatImage) -> list[str]:
        """Those in a copy. As mount points, they cannot be moved away to make room for a link."""
        mounts = self._roots.host.mounts if flat is self._default else ()
        above = {folder for mount in mounts if not mount.inside for folder in mount.path.parents}
        writable = set(map(Path, flat.writable))
        return [str(folder) for folder in sorted(above) if writable.intersection(folder.parents)]


def require_form(disk: Disk, *, copies: bool) -> None:
    """Raises LostFilesError, since no command is to blame."""
    for files in (disk.folder / "upper", *disk.layers[-1:]):
        if files.exists() and os.path.lexists(files / MARK) != copies:
            had = "had" if copies else "had no"
            raise LostFilesError(f"The sandbox's files were made on a host that {had} overlays.")


def _require_layout(folder: Path, copies: Sequence[Path]) -> None:
    """Under another, files would be lost, and a sandbox's link could lead to the host's."""
    for entry in list(os.scandir(folder)):
        below = [copy.relative_to(entry.name) for copy in copies if copy.parts[0] == entry.name]
        if below == [Path()] and not entry.is_symlink():
            continue
        if not below or not entry.is_dir(follow_symlinks=False):
            raise ImageError(OTHER_LAYOUT)
        _require_layout(Path(entry), below)


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and not os.listdir(path)


def _make_folder(folder: Path, mode: int = 0o755) -> None:
    if not folder.exists():
        _make_folder(folder.parent)
        folder.mkdir()
        folder.chmod(mode)
        host_ids().give(folder)


def _copy(source: Path, copy: Path, unfinished: Path) -> None:
    remove_tree(unfinished)
    owner = (host_ids().user, host_ids().group) if os.geteuid() == 0 else None
    copy_folder(source, unfinished, sys.maxsize, owner=owner)
    unfinished.rename(copy)

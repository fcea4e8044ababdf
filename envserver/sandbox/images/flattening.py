"""An image as one read-only folder, for backends that have no overlay.

Each sandbox gets copies of the few folders in which its user may write, and shares the rest.
"""

import contextlib
import functools
import json
import os
import tarfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from envserver.sandbox.errors import ImageError
from envserver.sandbox.ids import AGENT_ID, NOBODY
from envserver.sandbox.images import host
from envserver.sandbox.images.image import (
    AGENT_HOME,
    READ_ONLY_VARIABLE,
    Image,
    Login,
    hex_of,
    logs_in_as_root,
)
from envserver.sandbox.images.init_layer import with_init_layer
from envserver.sandbox.images.overlay import Archive, UnsafeLayerError
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.images.tree import Tree
from envserver.sandbox.limits import MIB

# Raise it when the folder changes, so that none from an earlier release is used.
VERSION = 1
# Of what is copied for each sandbox besides its working directory. A file counts as 16 KiB or more.
MOST_COPIED_BYTES, SMALLEST_FILE_BYTES = 16 * MIB, 16 * 1024
# The backend makes or mounts these.
RESERVED = ("/dev", "/proc", "/opt/envserver")
GET_WRITABLE_IMAGES = "Use a backend with writable images, such as namespace with overlays."
OTHER_LAYOUT = (
    "Images are read-only here, so a sandbox's files cannot pass to another image or "
    f"user. {GET_WRITABLE_IMAGES}"
)
READ, WRITE, EXECUTE = 4, 2, 1

Ids = tuple[int, int]


@dataclass(frozen=True)
class FlatImage:
    tree: Path
    """What the image's user may read, with the init layer. It is the server's, anybody can read
    it, and it has no setuid file, device or pipe. Its links must not be followed on the host."""
    login: Login
    """Never root."""
    writable: tuple[str, ...]
    """What each sandbox needs its own copy of. None has a link on its way, or lies in another."""


def flattened(image: Image, store: ImageStore, *, read_only: bool) -> FlatImage:
    """Made once. It blocks. `read_only` is that of the `SandboxSpec`.

    Without it, raises ImageError unless the user can write wherever it could in an overlay.
    """
    root = read_only and logs_in_as_root(image)
    make = functools.partial(_flatten, image, store, root)
    folder = store.cache.get(hex_of(image.digest), f"flat{VERSION}{'root' * root}", make)
    record = json.loads((folder / "record.json").read_text())
    if record["too_large"] and not read_only:
        raise ImageError(
            f"The image's user may write to {record['too_large'][0]}, which is too large to copy "
            f"for each sandbox, and images are read-only here. {GET_WRITABLE_IMAGES}"
        )
    return FlatImage(folder / "tree", Login(**record["login"]), tuple(record["writable"]))


def flattened_packages(packages: Image, store: ImageStore) -> Path:
    """The same for layers that go on top of an image. All lies below /opt/envserver."""

    def make(folder: Path) -> None:
        _write_tree(Tree(packages.layers), folder / "tree", (0, 0))

    return store.cache.get(hex_of(packages.digest), f"flatpackages{VERSION}", make) / "tree"


def _flatten(image: Image, store: ImageStore, root: bool, folder: Path) -> None:
    prepared = with_init_layer(image, store, root=root)
    tree, login = Tree(prepared.layers), prepared.login
    reader = login.user, login.group
    always = [tree.resolve(path) for path in (login.workdir, *host.TEMPORARY_FOLDERS)]
    home = tree.resolve(login.variables["HOME"])
    others = [home, *_writable_below(tree, "/", (NOBODY, NOBODY) if root else reader)]
    copied, too_large = _within_budget(tree, _outermost(others, always))

    variables = {**login.variables, READ_ONLY_VARIABLE: "1"}
    if root:
        variables["USER"] = "agent"
        if home in too_large:
            variables["HOME"] = AGENT_HOME
            copied.append(tree.resolve(AGENT_HOME))
        login = replace(login, user=AGENT_ID, group=AGENT_ID)
    writable = _outermost([*always, *copied], [])
    for path in writable:
        if any(_is_within(path, each) for each in RESERVED) or path in ("/", "/etc"):
            raise ImageError(f"A sandbox cannot have its own {path} here. {GET_WRITABLE_IMAGES}")
        tree.require_folder(str(PurePosixPath(path).parent))

    _write_tree(tree, folder / "tree", reader)
    for path in writable:
        if not os.path.lexists(location := folder / "tree" / path[1:]):
            _make_folders(location)
    login = replace(login, variables=variables)
    record = {"login": vars(login), "writable": writable, "too_large": too_large}
    (folder / "record.json").write_text(json.dumps(record))


def _rights(entry: tarfile.TarInfo, ids: Ids) -> int:
    if ids[0] == 0:
        return READ | WRITE | (EXECUTE if entry.isdir() or entry.mode & 0o111 else 0)
    return entry.mode >> (6 if entry.uid == ids[0] else 3 if entry.gid == ids[1] else 0) & 7


def _writable_below(tree: Tree, folder: str, ids: Ids) -> Iterator[str]:
    for path, entry, _ in tree.children(folder):
        if path in RESERVED or not (entry.isdir() or entry.isreg()):
            continue
        if entry.uid == ids[0] or _rights(entry, ids) & WRITE:
            yield path
        elif _rights(entry, ids) & EXECUTE:
            yield from _writable_below(tree, path, ids)


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _outermost(paths: Iterable[str], covered: Iterable[str]) -> list[str]:
    """In their order, without those in `covered`."""
    listed, covered = dict.fromkeys(paths), set(covered)
    tops = {*listed, *covered}
    return [
        path
        for path in listed
        if path not in covered and tops.isdisjoint(map(str, PurePosixPath(path).parents))
    ]


def _within_budget(tree: Tree, paths: Iterable[str]) -> tuple[list[str], list[str]]:
    def size(path: str, entry: tarfile.TarInfo | None) -> int:
        below = sum(size(child, its) for child, its, _ in tree.children(path))
        return max(entry.size if entry else 0, SMALLEST_FILE_BYTES) + below

    copied, too_large, left = [], [], MOST_COPIED_BYTES
    for path in paths:
        if (needed := size(path, tree.entry(path))) <= left:
            copied.append(path)
            left -= needed
        else:
            too_large.append(path)
    return copied, too_large


def _make_folders(location: Path) -> None:
    if not location.parent.exists():
        _make_folders(location.parent)
    location.mkdir()
    location.chmod(0o755)


def _write_tree(tree: Tree, top: Path, reader: Ids) -> None:
    """Each name is made once, in a folder that was just made, so no link is ever followed."""
    archives: dict[Path | None, Archive] = {}
    written: dict[tarfile.TarInfo, str] = {}

    def write_file(entry: tarfile.TarInfo, layer: Path | None, location: str) -> None:
        if entry in written:
            os.link(written[entry], location)
            return
        if layer not in archives:
            archives[layer] = stack.enter_context(Archive(layer))
        Path(location).touch(exist_ok=False)  # where case is ignored, a link may have this name
        archives[layer].makefile(entry, location)
        written[entry] = location

    def write_children(folder: str) -> None:
        for path, entry, layer in tree.children(folder):
            location, rights = f"{top}{path}", _rights(entry, reader) & ~WRITE
            if entry.issym():
                os.symlink(entry.linkname, location)
            elif entry.isdir():
                os.mkdir(location)
                if rights & EXECUTE:
                    write_children(path)
                os.chmod(location, 0o700 | rights * 0o11)
            elif entry.isreg() and rights & READ:
                write_file(entry, layer, location)
                os.chmod(location, entry.mode & 0o200 | rights * 0o111)
            else:
                continue
            with contextlib.suppress(OverflowError, ValueError):
                os.utime(location, (entry.mtime, entry.mtime), follow_symlinks=False)

    _make_folders(top)
    try:
        with contextlib.ExitStack() as stack:
            write_children("/")
    except (OSError, tarfile.TarError, UnsafeLayerError) as error:
        raise ImageError(f"The image could not be unpacked: {error}.") from error

"""The init layer, which adds mount points and a home to any image, and the user who logs in."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path

from envserver.sandbox.errors import ImageError
from envserver.sandbox.ids import AGENT_ID, RANGE
from envserver.sandbox.images import host
from envserver.sandbox.images.image import (
    AGENT_HOME,
    WORKDIR,
    Image,
    Login,
    hex_of,
    variables_for,
)
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.images.tree import Tree, folder_entry
from envserver.sandbox.images.writer import LayerWriter

# Raise it when the layer changes, so that none from an earlier release is used.
VERSION = 1


@dataclass(frozen=True)
class PreparedImage:
    layers: tuple[Path, ...]
    login: Login


def with_init_layer(image: Image, store: ImageStore, *, root: bool) -> PreparedImage:
    """It blocks, the first time for as long as the image takes to list."""
    folder = init_layer_folder(image, store, root=root)
    login = Login(**json.loads((folder / "login.json").read_text()))
    layer = folder / "layer.tar"
    if folder.is_relative_to(store.folder):  # what is made of it is named after its cache entry
        copy = functools.partial(_copy_layer, layer)
        layer = store.cache.get(hex_of(image.digest), f"copied{_kind(root)}", copy) / "layer.tar"
    # An overlay takes a layer only once. Its highest position is the one that counts.
    layers = reversed(dict.fromkeys(reversed(image.layers)))
    return PreparedImage((*layers, layer), login)


def init_layer_folder(image: Image, store: ImageStore, *, root: bool) -> Path:
    shared = store.folder / "fittings" / f"{hex_of(image.digest)}-{_kind(root)}"
    if shared.exists():
        return shared
    return store.cache.get(hex_of(image.digest), _kind(root), functools.partial(_make, image, root))


def _kind(root: bool) -> str:
    return f"{'root' if root else 'user'}{VERSION}"


def _copy_layer(layer: Path, folder: Path) -> None:
    (folder / layer.name).write_bytes(layer.read_bytes())


def _make(image: Image, root: bool, folder: Path) -> None:
    tree = Tree(image.layers)
    login = _login(image, tree, root)
    (folder / "login.json").write_text(json.dumps(vars(login)))
    with LayerWriter(folder / "layer.tar", tree) as layer:
        for path in host.TEMPORARY_FOLDERS:
            if tree.entry(tree.resolve(path)) is None:
                layer.add(folder_entry(tree.resolve(path), 0o1777))
        for path in (login.workdir, login.variables["HOME"]):
            entry = tree.folder(tree.resolve(path))
            # A folder for everybody, such as /tmp, stays root's.
            if login.user and not entry.mode & 0o002:
                entry.uid, entry.gid, entry.mode = login.user, login.group, entry.mode | 0o700
            layer.add(entry)
        hosts = tree.entry("/etc/hosts")
        if hosts is None or not hosts.size:  # an engine would have mounted its own
            layer.add_text("/etc/hosts", host.FILES["/etc/hosts"])
        # Last, and by their literal paths: the launcher must meet no link on the way to them.
        for path in host.MOUNT_FOLDERS:
            layer.add(folder_entry(path))
        for path in host.MOUNT_FILES:
            layer.add_text(path, "")
        for path, target in host.LINKS.items():
            layer.add_link(path, target)


def _login(image: Image, tree: Tree, root: bool) -> Login:
    """The image's own user, unless that is root: then the agent, or root if the task asks."""
    described = image.description
    user, group = (0, 0) if root else tree.owner(described.user or "0")
    name, home = "root", "/root"
    if max(user, group) >= RANGE:
        raise ImageError(f"The image's user {described.user} has an id above {RANGE - 1}.")
    if user:
        account = tree.account(str(user))
        name, home = (account[0], account[5]) if account else ("agent", AGENT_HOME)
    elif not root:
        user, group, name, home = AGENT_ID, AGENT_ID, "agent", AGENT_HOME
    variables = variables_for(name, home) | described.variables
    has_bash = any(
        tree.entry(tree.resolve(f"{folder}/bash")) for folder in variables["PATH"].split(":")
    )
    workdir = described.workdir if described.workdir.strip("/") else WORKDIR
    return Login(user, group, workdir, variables, "bash" if has_bash else "sh")

"""Layers in the forms that the launcher mounts: unpacked folders, and EROFS files."""

import functools
import os
import shutil
import sys
from pathlib import Path

from envserver.sandbox.errors import ImageError, SandboxError
from envserver.sandbox.folders import flush_tree
from envserver.sandbox.ids import RANGE, UNUSED_ID, as_owner, host_ids
from envserver.sandbox.images import overlay
from envserver.sandbox.images.cache import Cache
from envserver.sandbox.images.image import Image
from envserver.sandbox.images.init_layer import init_layer_folder
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.programs import LAUNCHER, find_program, run_program


def unpacked(layer: Path, cache: Cache) -> Path:
    """Once for all sandboxes. It blocks."""
    if layer.is_relative_to(cache.folder):  # it lasts as long as the entry that holds it
        source, _, kind = layer.parents[1].name.partition("-")
        kind += f"-{_ids_name()}"
    else:
        source, kind = layer.stem, _ids_name()
    return cache.get(source, kind, lambda top: _convert("unpack", layer, top / "files")) / "files"


def pack(upper: Path, tar: Path) -> None:
    _convert("pack", upper, tar)


def erofs_to_mount(layer: Path, cache: Cache) -> Path | None:
    """The layer's EROFS file, if there is one, this process may mount it, and that saves work."""
    file = layer.with_suffix(".erofs")
    if os.geteuid() != 0 or not file.exists() or cache.has(layer.stem, _ids_name()):
        return None
    return file if host_ids().user == UNUSED_ID and _can_mount(file) else None


def write_erofs(image: Image, store: ImageStore) -> None:
    if os.geteuid() != 0 or host_ids().user != UNUSED_ID:
        raise ImageError("Only root can write EROFS layers, as only root can mount them.")
    if image.disk:
        raise ImageError("A disk image has no layers. QEMU reads it on demand as it is.")
    mkfs = find_program("mkfs.erofs", "erofs-utils")
    with store.writing() as incoming:
        for number, layer in enumerate(image.layers):
            if not layer.with_suffix(".erofs").exists():
                files, file = incoming / str(number), incoming / "layer.erofs"
                _convert("unpack", layer, files)
                run_program([mkfs, "-zlz4", file, files], "Could not write an EROFS layer")
                store.move_in(file, layer.with_suffix(".erofs"))
        for root in (False, True):
            init_layer = init_layer_folder(image, store, root=root)
            if not init_layer.is_relative_to(store.folder):
                copy = shutil.copytree(init_layer, incoming / "fittings")
                flush_tree(copy)
                copy.rename(store.folder / "fittings" / init_layer.parent.name)


@functools.cache
def _can_mount(file: Path) -> bool:
    probe = [LAUNCHER, "--kind", "owner", "--until", "exit", "--erofs", file, "/tmp"]
    try:
        run_program([*probe, *host_ids().widest(), "--", "/bin/true"], "")
    except SandboxError:
        return False
    return True


def _ids() -> tuple[int, int]:
    """The first id and their number, as the owner sees them."""
    ids = host_ids()
    return ids.user if os.geteuid() == 0 else 0, RANGE if ids.others else 1


def _ids_name() -> str:
    ids = host_ids()
    return f"files{ids.user}.{ids.others[0] if ids.others else 0}"


def _convert(verb: str, source: Path, result: Path) -> None:
    command = [sys.executable, "-IS", overlay.__file__, verb, source, result, *_ids()]
    run_program(as_owner(command), f"Could not {verb} a layer")

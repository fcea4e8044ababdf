"""The layer of the read-only files that all of an environment's sandboxes share."""

import os
import tarfile
from collections.abc import Sequence
from pathlib import Path

from envserver.sandbox.errors import ImageError
from envserver.sandbox.images.image import (
    SHARED_FOLDER,
    SHARED_VARIABLE,
    Description,
    Image,
    digest_of,
    hex_of,
)
from envserver.sandbox.images.importing import add_image
from envserver.sandbox.images.staging import DEFAULT_MAX_MB, Staging
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.images.writer import FIXED_TIME

CARRIED = "carried-shared-files"
"""Where a published copy of an environment has those that lay outside its folder."""


def find_shared_files(given: Sequence[str | Path], base: Path) -> list[Path]:
    """Raises ImageError."""
    if isinstance(given, str | Path):
        raise ImageError(f'`shared_files` is a list of files. Write ("{given}",).')
    found: dict[str, Path] = {}
    for path in (base / os.path.expanduser(each) for each in given):
        file = carried if (carried := base / CARRIED / path.name).is_file() else path
        if not (file.is_file() and os.access(file, os.R_OK)):
            raise ImageError(f"`shared_files` names {path}, which is not a file that can be read.")
        if found.setdefault(file.name, file) != file:
            raise ImageError(f"Two of `shared_files` have the name {file.name}. Rename one.")
    return list(found.values())


def shared_image(store: ImageStore, given: Sequence[str | Path], base: Path) -> Image:
    """The files are read again only when one has changed. It blocks; raises ImageError."""
    files = find_shared_files(given, base)
    changes = _hash_of([(file, file.stat().st_size, file.stat().st_ctime_ns) for file in files])

    def read(staging: Staging) -> Description:
        if (layer := store.layer_of_step(changes)) is None:
            staging.require_room(sum(file.stat().st_size for file in files))
            _write_layer(files, archive := staging.new_file())
            store.remember_step(changes, layer := staging.add_layer(archive))
        return Description(layers=(layer,), variables={SHARED_VARIABLE: SHARED_FOLDER})

    return store.use(add_image(store, f"shared/{_hash_of(files)}", DEFAULT_MAX_MB, read).digest)


def _write_layer(files: Sequence[Path], layer: Path) -> None:
    """Equal files give an equal layer, so that an episode can move to another machine."""
    folder = Path(SHARED_FOLDER[1:])
    with tarfile.open(layer, "w") as archive:
        for each in (*folder.parents[-2::-1], folder):
            archive.addfile(_entry(each, tarfile.DIRTYPE, 0o755))
        for file in files:
            with file.open("rb") as content:
                size = os.fstat(content.fileno()).st_size
                archive.addfile(_entry(folder / file.name, tarfile.REGTYPE, 0o444, size), content)


def _entry(path: Path, kind: bytes, mode: int, size: int = 0) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(str(path))
    entry.type, entry.mode, entry.size, entry.mtime = kind, mode, size, FIXED_TIME
    return entry


def _hash_of(value: object) -> str:
    return hex_of(digest_of(repr(value).encode()))[:32]

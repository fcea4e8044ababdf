"""Brings an image into the store from wherever it is, and takes one out to an engine."""

import os
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from envserver.sandbox.engine import connect_engine, engine_errors
from envserver.sandbox.errors import ImageError
from envserver.sandbox.images.archives import read_archive, read_layout, write_archive
from envserver.sandbox.images.disks import disk_format, read_disk
from envserver.sandbox.images.image import Description, Image, hex_of
from envserver.sandbox.images.staging import DEFAULT_MAX_MB, Staging
from envserver.sandbox.images.store import ImageStore, check_name

if TYPE_CHECKING:
    from docker import APIClient

ENGINE_PREFIX, REGISTRY_PREFIX = "docker-daemon:", "docker://"
_LIKE_A_PATH = re.compile(r"[./~].*|.*\.(tar|tgz|gz|xz|zst|qcow2|img|raw)")


def import_image(store: ImageStore, source: str, name: str, max_mb: int = DEFAULT_MAX_MB) -> Image:
    return add_image(store, name, max_mb, lambda staging: _read(source, staging))


def add_image(
    store: ImageStore, name: str, max_mb: int, read: Callable[[Staging], Description]
) -> Image:
    """It blocks. If it raises ImageError, the store is as it was."""
    check_name(name)
    with store.writing() as incoming:
        staging = Staging(store, incoming, max_mb)
        description = read(staging)
        staging.commit()
        return store.add(description, name)


def export_image(store: ImageStore, name: str, file: Path) -> Image:
    image = store.get(name)
    if image.disk:
        raise ImageError(f"{name} is a disk image. Copy {image.disk}, and import that.")
    try:
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            archive = Path(folder, "image.tar")
            write_archive(archive, image.description, image.layers, _tag(hex_of(image.digest)))
            archive.replace(file)
    except OSError as error:
        raise ImageError(f"Could not write {file}: {error.strerror}.") from error
    return image


def default_name(source: str) -> str:
    if not os.path.exists(os.path.expanduser(source)):
        return source.removeprefix(ENGINE_PREFIX).removeprefix(REGISTRY_PREFIX)
    name = Path(source).expanduser().resolve().name
    stem = re.sub(r"(\.(tar|tgz|gz|xz|zst|oci|qcow2|img|raw))+$", "", name)
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", stem).strip("_.-") or "image"


def read_from_engine(engine: "APIClient", reference: str, staging: Staging) -> Description:
    with engine_errors(f"Could not get {reference} from the Docker engine", ImageError):
        identity = engine.inspect_image(reference)["Id"]  # a name alone would give all its tags
        return read_archive(staging.receive(engine.get_image(identity), reference), staging)


def load_into_engine(
    engine: "APIClient", key: str, described: Description, layers: Sequence[Path], scratch: Path
) -> str:
    """Gives its name there. The engine keeps each layer once too."""
    tag = _tag(key)
    with engine_errors("Could not load an image into the Docker engine"):
        if not engine.images(tag, quiet=True):
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                write_archive(archive := Path(folder, "image.tar"), described, layers, tag)
                with archive.open("rb") as content:
                    reports = list(engine.load_image(content) or ())
            for report in filter(lambda each: "error" in each, reports):
                raise ImageError(f"The Docker engine refused an image: {report['error']}")
    return tag


def _tag(key: str) -> str:
    return f"envserver:{key[:32]}"


def _read(source: str, staging: Staging) -> Description:
    if source.startswith(ENGINE_PREFIX):
        with connect_engine() as engine:
            return read_from_engine(engine, source.removeprefix(ENGINE_PREFIX), staging)
    path = Path(os.path.expanduser(source))
    if os.path.isdir(path):
        return read_layout(path, staging)
    if os.path.isfile(path):
        kind = disk_format(path)
        return read_disk(path, kind, staging) if kind else read_archive(path, staging)
    if _LIKE_A_PATH.fullmatch(source) and not source.startswith(REGISTRY_PREFIX):
        raise ImageError(f"There is no file {source}.")
    # Imported here, so that a server starts without httpx.
    from envserver.sandbox.images.registry import pull

    return pull(source.removeprefix(REGISTRY_PREFIX), staging)

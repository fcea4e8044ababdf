"""The folder that holds the journal and the sandboxes' files."""

import hashlib
import os
import tempfile
from pathlib import Path

from envserver.sandbox.images.store import ImageStore
from envserver_protocol.errors import EnvserverError

_PRIVATE = ("journal", "blobs", "runs", "episodes", "keys", "snapshots", "layers", "images")


def prepare_data_folder(folder: Path) -> Path:
    """Make it if need be, for its owner alone, and prove that it can be written."""
    try:
        folder = Path(os.path.expanduser(folder)).resolve()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # They hold parts of the tests, and the folder above may have been made by the user.
        for name in _PRIVATE:
            (folder / name).mkdir(mode=0o700, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        reason = "It is a file" if isinstance(error, FileExistsError) else error.strerror
        raise EnvserverError(
            f"Cannot write the data folder {folder}: {reason}. Choose another with --data."
        ) from error
    return folder


def image_store(data: Path, elsewhere: Path | None = None) -> ImageStore:
    """Each has a cache of its own, or pruning one would take what another needs."""
    folder = Path(os.path.expanduser(elsewhere)).resolve() if elsewhere else data / "images"
    suffix = (
        "" if folder == data / "images" else f"-{hashlib.sha256(bytes(folder)).hexdigest()[:8]}"
    )
    return ImageStore(folder, data / f"image-cache{suffix}")

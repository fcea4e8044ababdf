"""Images by name, made of layers that are kept once under their hashes.

Nothing in it depends on the machine or the user, so it can lie in a shared folder:

    format            the number 1
    layers/HEX.tar    and HEX.erofs, if it has been made
    disks/HEX.qcow2
    images/HEX.json   a `Description`
    names/NAME        an image's digest
    steps/HEX         the digest of the layer that a step of a build made
    fittings/         init layers from the cache, so that no machine need read a large image first

Files appear whole, by a rename, and before anything that names them.
"""

import contextlib
import fcntl
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO
from urllib.parse import quote, unquote

from envserver.sandbox.errors import ImageError
from envserver.sandbox.folders import lock_folder, remove_tree
from envserver.sandbox.images.cache import Cache
from envserver.sandbox.images.host import fingerprint
from envserver.sandbox.images.image import Description, Image, digest_of, hex_of

FORMAT = 1
_FOLDERS = ("layers", "disks", "images", "names", "steps", "fittings", "incoming")
_NAME = re.compile(r"(?!sha256:)[A-Za-z0-9][A-Za-z0-9_.:/@-]{0,199}")
_DIGEST = re.compile("sha256:[0-9a-f]{64}")


class ImageStore:
    """Its methods block, and raise ImageError."""

    def __init__(self, folder: Path, cache: Path) -> None:
        self.folder = folder
        self.cache = Cache(cache)
        self._held: dict[str, IO[bytes]] = {}

    def get(self, reference: str) -> Image:
        """By name or digest."""
        self._check_format()
        try:
            is_digest = _DIGEST.fullmatch(reference)
            digest = reference if is_digest else self._name_file(reference).read_text()
            record = self._record(digest).read_bytes()
        except FileNotFoundError:
            raise ImageError(
                f"No image {reference!r} is in {self.folder}. Add it with `envserver image import`."
            ) from None
        if digest_of(record) != digest:
            raise ImageError(
                f"{self._record(digest)} is damaged. Import {reference} again, or remove it."
            )
        image = self.image_of(Description.model_validate_json(record))
        for file in filter(None, (*image.layers, image.disk)):
            if not file.exists():
                raise ImageError(f"{file} is missing. Import {reference} again, or remove it.")
        return image

    def use(self, reference: str) -> Image:
        """Like `get`, and `prune` spares the image until `close`."""
        image = self.get(reference)
        if image.digest not in self._held:
            self._held[image.digest] = record = self._record(image.digest).open("rb")
            fcntl.flock(record, fcntl.LOCK_SH)
        return image

    def close(self) -> None:
        while self._held:
            self._held.popitem()[1].close()

    def image_of(self, description: Description) -> Image:
        disk = self.disk_file(description.disk) if description.disk else None
        layers = tuple(map(self.layer_file, description.layers))
        return Image(description.digest, description, layers, disk)

    def names(self) -> dict[str, Image]:
        names = sorted(unquote(file.name) for file in self.folder.glob("names/*"))
        return {name: self.get(name) for name in names}

    def layer_file(self, digest: str) -> Path:
        return self.folder / "layers" / f"{hex_of(digest)}.tar"

    def disk_file(self, digest: str) -> Path:
        return self.folder / "disks" / f"{hex_of(digest)}.qcow2"

    @contextlib.contextmanager
    def writing(self) -> Iterator[Path]:
        """Gives a folder for what is on its way in. Many may write at once, and `prune` waits."""
        with self._locked(fcntl.LOCK_SH):
            incoming = Path(tempfile.mkdtemp(dir=self.folder / "incoming"))
            try:
                yield incoming
            finally:
                remove_tree(incoming)

    def move_in(self, file: Path, location: Path) -> None:
        with file.open("rb") as content:
            os.fsync(content.fileno())
        file.chmod(0o644)
        file.replace(location)

    def add(self, description: Description, name: str) -> Image:
        """While `writing`, once its layers are in."""
        record = self._record(description.digest)
        # A sound one is left alone, since a server may hold a lock on it.
        if not record.exists() or record.read_bytes() != description.encode():
            self._write(record, description.encode())
        self._write(self._name_file(name), description.digest.encode())
        return self.image_of(description)

    def layer_of_step(self, key: str) -> str | None:
        with contextlib.suppress(FileNotFoundError):
            digest = (self.folder / "steps" / key).read_text()
            return digest if self.layer_file(digest).exists() else None
        return None

    def remember_step(self, key: str, layer: str) -> None:
        self._write(self.folder / "steps" / key, layer.encode())

    def forget(self, name: str) -> None:
        self._check_format()
        try:
            self._name_file(name).unlink()
        except FileNotFoundError:
            raise ImageError(f"No image {name!r} is in {self.folder}.") from None

    def prune(self, kept: Iterable[str] = ()) -> int:
        """Delete what no name, running server or `kept` digest needs. Gives the bytes freed."""
        with self._locked(fcntl.LOCK_EX):
            images = [*self.names().values(), *self._images_in_use()]
            images += [self.get(digest) for digest in kept if self._record(digest).exists()]
            needed = {hex_of(image.digest) for image in images}
            for image in images:
                needed |= {file.stem for file in (*image.layers, image.disk) if file}
            unused = [
                file
                for kind in ("images", "layers", "disks", "fittings", "incoming")
                for file in (self.folder / kind).iterdir()
                if file.name[:64] not in needed
            ]
            freed = sum(file.stat().st_size for file in unused if file.is_file())
            for file in unused:
                remove_tree(file) if file.is_dir() else file.unlink()
            for step in (self.folder / "steps").iterdir():
                if self.layer_of_step(step.name) is None:
                    step.unlink()
            self.cache.keep_only(needed | {hex_of(fingerprint())})
            return freed

    def _images_in_use(self) -> Iterator[Image]:
        for record in self.folder.glob("images/*.json"):
            with record.open("r+b") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    yield self.get(f"sha256:{record.stem}")

    @contextlib.contextmanager
    def _locked(self, operation: int) -> Iterator[None]:
        try:
            self._check_format()
            self._create()
            lock = lock_folder(self.folder, operation)
            try:
                yield
            finally:
                os.close(lock)
        except OSError as error:
            raise ImageError(f"{error.filename or self.folder}: {error.strerror}.") from error

    def _create(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        present = os.listdir(self.folder)
        if "format" not in present:
            # `prune` must never meet a user's own files.
            if set(present) - {"incoming", "lost+found"} and not (self.folder / "format").exists():
                raise ImageError(f"{self.folder} holds other files. Give --images an empty folder.")
            (self.folder / "incoming").mkdir(exist_ok=True)
            self._write(self.folder / "format", b"%d\n" % FORMAT)
        for name in _FOLDERS:
            (self.folder / name).mkdir(exist_ok=True)

    def _check_format(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            if (found := (self.folder / "format").read_text().strip()) != str(FORMAT):
                raise ImageError(f"{self.folder} has format {found[:20]}. Upgrade envserver.")

    def _write(self, location: Path, content: bytes) -> None:
        descriptor, name = tempfile.mkstemp(dir=self.folder / "incoming")
        with open(descriptor, "wb") as file:
            file.write(content)
        self.move_in(Path(name), location)

    def _record(self, digest: str) -> Path:
        return self.folder / "images" / f"{hex_of(digest)}.json"

    def _name_file(self, name: str) -> Path:
        check_name(name)
        return self.folder / "names" / quote(re.sub("(:latest)+$", "", name), safe="")


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name) or len(quote(name, safe="")) > 255:
        raise ImageError(
            f"{name!r} cannot name an image. Use up to 200 letters, digits and _ . : / @ -"
        )

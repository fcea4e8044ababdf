"""Images in files: OCI layouts and archives, and what `docker save` writes."""

import contextlib
import io
import json
import posixpath
import tarfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel, Field, RootModel

from envserver.sandbox.errors import ImageError
from envserver.sandbox.images import oci
from envserver.sandbox.images.image import (
    Description,
    architecture,
    digest_of,
    digest_of_file,
    hex_of,
)
from envserver.sandbox.images.overlay import Archive, UnsafeLayerError
from envserver.sandbox.images.staging import (
    CORRUPTION_ERRORS,
    SMALLEST_FILE_BYTES,
    Staging,
    chunks_of,
    open_decompressed,
)

Read = Callable[[str], Iterator[bytes]]
_MEDIA_TYPE = "application/vnd.oci.image.{}"


class _Saved(BaseModel):
    configuration: str = Field(alias="Config")
    layers: list[str] | None = Field(alias="Layers")


def read_layout(folder: Path, staging: Staging) -> Description:
    def read(name: str) -> Iterator[bytes]:
        file = (folder / name).resolve()
        if not file.is_relative_to(folder.resolve()) or not file.is_file():
            raise ImageError(f"{folder} has no file {name}.")
        with file.open("rb") as content:
            yield from chunks_of(content)

    if not (folder / "index.json").exists():
        hint = " Use `envserver image build`." if (folder / "Dockerfile").exists() else ""
        raise ImageError(f"{folder} is no OCI layout, since it has no index.json.{hint}")
    return _read_oci(read, staging)


def read_archive(file: Path, staging: Staging) -> Description:
    """A tar file that is no image is taken for a root file system."""
    try:
        with open_decompressed(file) as content:
            plain = staging.receive(chunks_of(content), file.name)
        with Archive(plain) as archive:
            members = {}
            for count, member in enumerate(archive, 1):
                staging.require_room(count * SMALLEST_FILE_BYTES)
                members[posixpath.normpath(member.name)] = member

            def read(name: str) -> Iterator[bytes]:
                content = None
                with contextlib.suppress(KeyError, RecursionError):  # links that lead nowhere
                    content = archive.extractfile(members[posixpath.normpath(name)])
                if content is None:
                    raise ImageError(f"The archive has no file {name}.")
                yield from chunks_of(content)

            if "oci-layout" in members:
                return _read_oci(read, staging)
            if "manifest.json" in members and not members.keys() & {"bin", "etc", "usr"}:
                return _read_saved(read, staging)
    except UnsafeLayerError as error:
        raise ImageError(f"{file} is refused: {error}.") from error
    except (*CORRUPTION_ERRORS, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise ImageError(f"{file} is neither a whole tar file nor a disk image.") from error
    if not members:
        raise ImageError(f"{file} holds no files.")
    return Description(layers=(staging.add_layer(plain),))


def _read_oci(read: Read, staging: Staging) -> Description:
    def blob(digest: str) -> Iterator[bytes]:
        return read(f"blobs/sha256/{hex_of(digest)}")

    return oci.read_image(oci.read_document(oci.Manifest, read("index.json")), blob, blob, staging)


def _read_saved(read: Read, staging: Staging) -> Description:
    saved = oci.read_document(RootModel[list[_Saved]], read("manifest.json")).root
    if len(saved) != 1:
        raise ImageError(f"It holds {len(saved)} images. Save the one that you want by itself.")
    configuration = oci.read_document(oci.Configuration, read(saved[0].configuration))
    layers = saved[0].layers or []

    def receive(index: int, digest: str) -> None:
        staging.add_layer(staging.receive(read(layers[index]), "A layer"), digest)

    return oci.take_layers(configuration, len(layers), receive, staging)


def write_archive(file: Path, described: Description, layers: Sequence[Path], tag: str) -> None:
    """An OCI archive that `docker load` reads too."""
    digests = [_digest_of_layer(layer) for layer in layers]
    settings = {
        "Env": [f"{name}={value}" for name, value in described.variables.items()],
        "WorkingDir": described.workdir,
        "User": described.user,
    }
    with tarfile.open(file, "w") as archive:

        def add_json(value: object, name: str | None = None) -> tuple[str, int]:
            content = json.dumps(value).encode()
            entry = tarfile.TarInfo(name or _blob_path(digest_of(content)))
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
            return digest_of(content), len(content)

        listed = []
        for digest, layer in zip(digests, layers, strict=True):
            entry = tarfile.TarInfo(_blob_path(digest))
            entry.size = layer.stat().st_size
            with layer.open("rb") as content:
                archive.addfile(entry, content)
            listed.append(_descriptor("layer.v1.tar", digest, entry.size))
        rootfs = {"type": "layers", "diff_ids": digests}
        platform = {"architecture": architecture(), "os": "linux"}
        configuration = add_json({**platform, "config": settings, "rootfs": rootfs})
        manifest = {
            "schemaVersion": 2,
            "mediaType": _MEDIA_TYPE.format("manifest.v1+json"),
            "config": _descriptor("config.v1+json", *configuration),
            "layers": listed,
        }
        indexed = _descriptor("manifest.v1+json", *add_json(manifest))
        indexed["annotations"] = {"io.containerd.image.name": f"docker.io/library/{tag}"}
        add_json({"schemaVersion": 2, "manifests": [indexed]}, "index.json")
        add_json({"imageLayoutVersion": "1.0.0"}, "oci-layout")
        saved = {"Config": _blob_path(configuration[0]), "Layers": list(map(_blob_path, digests))}
        add_json([{**saved, "RepoTags": [tag]}], "manifest.json")


def _digest_of_layer(layer: Path) -> str:
    is_named_by_digest = layer.parent.name == "layers"
    return f"sha256:{layer.stem}" if is_named_by_digest else digest_of_file(layer)


def _blob_path(digest: str) -> str:
    return f"blobs/sha256/{hex_of(digest)}"


def _descriptor(kind: str, digest: str, size: int) -> dict[str, object]:
    return {"mediaType": _MEDIA_TYPE.format(kind), "digest": digest, "size": size}

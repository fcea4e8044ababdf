"""Reads an image through its index, manifest and configuration, wherever their blobs lie."""

import posixpath
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from pydantic import BaseModel, Field, ValidationError

from envserver.sandbox.errors import ImageError
from envserver.sandbox.images.image import Description, Digest, architecture, digest_of
from envserver.sandbox.images.staging import Staging
from envserver_protocol.problems import describe_problems

MAX_DOCUMENT_BYTES = 8 * 1024 * 1024
MAX_NESTED_INDEXES = 4
MAX_LAYERS = 128

Model = TypeVar("Model", bound=BaseModel)
Fetch = Callable[[str], Iterable[bytes]]
"""The content with a digest."""


class _Platform(BaseModel):
    os: str = "linux"
    architecture: str = Field(default_factory=architecture)

    def __str__(self) -> str:
        return f"{self.os}/{self.architecture}"


class _Descriptor(BaseModel):
    digest: Digest
    platform: _Platform = _Platform()


class Manifest(BaseModel):
    """Of one image, or an index of several."""

    manifests: list[_Descriptor] | None = None
    config: _Descriptor | None = None
    layers: list[_Descriptor] = []


class _Settings(BaseModel):
    variables: list[str] | None = Field(None, alias="Env")
    workdir: str | None = Field(None, alias="WorkingDir")
    user: str | None = Field(None, alias="User")


class _Layers(BaseModel):
    diff_ids: list[Digest] | None = Field(None, max_length=MAX_LAYERS)


class Configuration(_Platform):
    config: _Settings | None = None
    rootfs: _Layers


def read_image(manifest: Manifest, manifests: Fetch, blobs: Fetch, staging: Staging) -> Description:
    for _ in range(MAX_NESTED_INDEXES):
        if manifest.manifests is not None:
            digest = _choose(manifest.manifests)
            manifest = read_document(Manifest, manifests(digest), digest)
    if manifest.config is None:
        raise ImageError("Its manifest names no configuration, so it is no image of OCI or Docker.")
    digest = manifest.config.digest
    configuration = read_document(Configuration, blobs(digest), digest)

    def receive(index: int, content_digest: str) -> None:
        digest = manifest.layers[index].digest
        staging.add_layer(staging.receive(blobs(digest), "A layer", digest), content_digest)

    return take_layers(configuration, len(manifest.layers), receive, staging)


def take_layers(
    configuration: Configuration, count: int, receive: Callable[[int, str], None], staging: Staging
) -> Description:
    """`receive` is called for each layer that the store lacks."""
    if str(configuration) != str(_Platform()):
        raise ImageError(f"The image is for {configuration}, and this is {_Platform()}.")
    layers = configuration.rootfs.diff_ids or []
    if len(layers) != count:
        raise ImageError(f"Its manifest has {count} layers, and its configuration {len(layers)}.")
    for index, digest in enumerate(layers):
        if not staging.store.layer_file(digest).exists():
            receive(index, digest)
    settings = configuration.config or _Settings.model_validate({})
    pairs = (text.partition("=") for text in settings.variables or ())
    return Description(
        layers=tuple(layers),
        variables={name: value for name, _, value in pairs if name and "\0" not in name + value},
        workdir=posixpath.join("/", settings.workdir) if settings.workdir else "",
        user=settings.user or "",
    )


def read_document(model: type[Model], chunks: Iterable[bytes], digest: str | None = None) -> Model:
    content = b""
    for chunk in chunks:
        content += chunk
        if len(content) > MAX_DOCUMENT_BYTES:
            raise ImageError(f"A manifest or configuration is over {MAX_DOCUMENT_BYTES} bytes.")
    if digest not in (None, digest_of(content)):
        raise ImageError(f"A manifest or configuration has the wrong digest: it is not {digest}.")
    try:
        return model.model_validate_json(content)
    except ValidationError as error:
        problems = describe_problems(error.errors())
        raise ImageError(f"A manifest or configuration is malformed. {problems}.") from error


def _choose(choices: Sequence[_Descriptor]) -> str:
    fitting = {each.digest for each in choices if str(each.platform) == str(_Platform())}
    if len(fitting) > 1 and not any("platform" in each.model_fields_set for each in choices):
        raise ImageError(f"It holds {len(fitting)} images. Save the one that you want by itself.")
    for each in choices:
        if each.digest in fitting:
            return each.digest
    offered = ", ".join(sorted({str(each.platform) for each in choices})) or "none"
    raise ImageError(f"It has no image for {_Platform()}, only for: {offered}.")

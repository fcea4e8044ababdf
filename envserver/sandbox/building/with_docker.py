"""Builds with a Docker engine, which knows the whole language."""

import contextlib
import itertools
import re
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from envserver.sandbox.building.context import read_text
from envserver.sandbox.building.dockerfile import Instruction, declared, read_instructions
from envserver.sandbox.building.request import Build
from envserver.sandbox.engine import engine_errors
from envserver.sandbox.errors import ImageError
from envserver.sandbox.images.image import Description, Image, hex_of
from envserver.sandbox.images.importing import add_image, load_into_engine, read_from_engine
from envserver.sandbox.images.staging import Staging
from envserver.sandbox.images.store import ImageStore

if TYPE_CHECKING:
    from docker import APIClient

_FROM = re.compile(r"^([ \t]*FROM\s+(?:--\S+\s+)*)(\S+)", re.IGNORECASE | re.MULTILINE)
# An address has a colon, unless a variable or an escape hides it. The last word is the destination.
_MAY_BE_ADDRESS = re.compile(r"[:$\\`]\S*\s|\A\[.*[:$\\]|`$")


def refuse_downloads(build: Build) -> None:
    """The engine itself fetches what ADD names, on the host's network and past any proxy."""
    for each in read_instructions(read_text(build.dockerfile)):
        may_add = each.name == "ADD" or (each.name == "ONBUILD" and "ADD" in each.text.upper())
        if may_add and _MAY_BE_ADDRESS.search(each.text):
            raise each.error("a task's ADD may name only plain files. Download in a RUN instead.")


def build_with_docker(
    build: Build, store: ImageStore, engine: "APIClient", network: str | None = None
) -> Image:
    """It blocks. Raises ImageError. The network is by default the engine's own."""

    def read(staging: Staging) -> Description:
        with tempfile.TemporaryDirectory() as folder:
            dockerfile = Path(folder, "Dockerfile")
            dockerfile.write_text(_with_our_bases(build, store, engine))
            return read_from_engine(engine, _run(build, dockerfile, engine, network), staging)

    return add_image(store, build.name, build.max_mb, read)


def _with_our_bases(build: Build, store: ImageStore, engine: "APIClient") -> str:
    """A name in the store means the same with Docker as without."""
    text, arguments = read_text(build.dockerfile), dict[str, str]()
    with contextlib.suppress(ImageError):  # Docker knows more forms than we do
        for first in itertools.takewhile(lambda each: each.name == "ARG", read_instructions(text)):
            arguments |= declared(first, arguments, build.arguments, {})

    def replace(line: re.Match[str]) -> str:
        image = None
        with contextlib.suppress(ImageError):
            image = store.get(Instruction(0, "FROM", {}, line[2]).words(arguments)[0])
        if image is None or image.disk:
            return line[0]
        key, scratch = hex_of(image.digest), store.folder / "incoming"
        return line[1] + load_into_engine(engine, key, image.description, image.layers, scratch)

    return _FROM.sub(replace, text)


def _run(build: Build, dockerfile: Path, engine: "APIClient", network: str | None) -> str:
    """Gives the image's id."""
    identity = None
    with engine_errors("The build failed", ImageError):
        has_bridge = any(each["Name"] == "bridge" for each in engine.networks())
        for event in engine.build(
            path=str(build.folder),
            dockerfile=str(dockerfile),
            buildargs=dict(build.arguments),
            network_mode=network or (None if has_bridge else "none"),
            forcerm=True,
            rm=True,
            decode=True,
        ):
            for line in filter(str.strip, event.get("stream", "").splitlines()):
                build.report(line)
            if "error" in event:
                raise ImageError(f"The build failed: {event['error'].strip()}")
            identity = event.get("aux", {}).get("ID", identity)
    if identity is None:
        raise ImageError("The build made no image.")
    return str(identity)

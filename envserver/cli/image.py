"""`envserver image`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from envserver.cli import options
from envserver.cli.options import DEFAULT_DATA, option
from envserver.cli.output import counted, print_json, say, warn
from envserver.cli.running import run_until_stopped
from envserver.episodes.host.data_folder import image_store, prepare_data_folder
from envserver.episodes.recovery.kept_images import kept_images
from envserver.sandbox.building.builders import build_image
from envserver.sandbox.building.request import Build
from envserver.sandbox.images import importing, pinning
from envserver.sandbox.images.image import Image
from envserver.sandbox.images.layer_formats import write_erofs
from envserver.sandbox.images.staging import DEFAULT_MAX_MB
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.limits import MIB
from envserver.sandbox.network.rules import parse_rule
from envserver_protocol.errors import EnvserverError

image = typer.Typer(no_args_is_help=True, help="Import, build and remove sandboxes' images.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The image's name in the store.")]
NewName = Annotated[
    str | None, typer.Option("--name", help="By default, it is named after its source.")
]
MaxMb = Annotated[int, option("--max-mb", "The most that it may take unpacked.", min=1)]


@image.command("import")
def import_(
    source: Annotated[
        str,
        typer.Argument(
            help="A name in a registry; docker-daemon:NAME; an OCI layout or archive; a tar file "
            "of a root; or a bootable qcow2 or raw disk."
        ),
    ],
    name: NewName = None,
    max_mb: MaxMb = DEFAULT_MAX_MB,
    images: options.Images = None,
    data: options.Data = DEFAULT_DATA,
    as_json: options.Json = False,
) -> None:
    """Add an image to the store."""
    name = name or importing.default_name(source)
    _announce(name, importing.import_image(_store(data, images), source, name, max_mb), as_json)


@image.command()
def build(
    folder: Annotated[Path, typer.Argument(help="What COPY may read.")],
    name: NewName = None,
    dockerfile: Annotated[
        Path | None, typer.Option("--file", "-f", help="By default, FOLDER/Dockerfile.")
    ] = None,
    arguments: Annotated[
        list[str] | None, typer.Option("--build-arg", metavar="NAME=VALUE", help="Set an ARG.")
    ] = None,
    allowed: Annotated[
        list[str] | None,
        typer.Option("--allow", metavar="HOST", help="Build in sandboxes that reach only these."),
    ] = None,
    builder: Annotated[
        Literal["auto", "docker", "sandbox"], option("--builder", "`auto` prefers Docker.")
    ] = "auto",
    max_mb: MaxMb = DEFAULT_MAX_MB,
    images: options.Images = None,
    data: options.Data = DEFAULT_DATA,
    as_json: options.Json = False,
) -> None:
    """Build a Dockerfile. Without Docker: FROM, RUN, COPY, WORKDIR, ENV, ARG and USER."""
    if allowed and builder == "docker":
        raise EnvserverError("Docker cannot keep to --allow. Use --builder sandbox.")
    try:
        list(map(parse_rule, allowed or ()))
    except ValueError as error:
        raise EnvserverError(f"--allow: {error}.") from error
    request = Build(
        folder,
        dockerfile or folder / "Dockerfile",
        name or importing.default_name(str(folder)),
        options.read_pairs(arguments, "--build-arg", "NAME=VALUE"),
        tuple(allowed or ["*"]),
        max_mb=max_mb,
        report=warn,
    )
    store, sandboxes = _store(data, images), prepare_data_folder(data) / "sandboxes"
    building = build_image(request, store, sandboxes, "sandbox" if allowed else builder)
    _announce(request.name, run_until_stopped(building), as_json)


@image.command()
def pin(
    name: Name,
    compact: Annotated[
        bool, typer.Option("--compact", help="Only Python and everyday programs.")
    ] = False,
    hidden: Annotated[
        list[Path] | None,
        typer.Option("--hide", help="Leave out a task file that lies in a system folder."),
    ] = None,
    max_mb: MaxMb = DEFAULT_MAX_MB,
    images: options.Images = None,
    data: options.Data = DEFAULT_DATA,
    as_json: options.Json = False,
) -> None:
    """Copy this host's default image into the store, so that other machines can grade alike."""
    store = _store(data, images)
    secrets = [prepare_data_folder(data), store.folder, *(hidden or ())]
    _announce(name, pinning.pin(store, name, secrets, max_mb, compact=compact), as_json)


@image.command()
def export(
    name: Name,
    file: Annotated[Path, typer.Argument(help="The OCI archive to write.")],
    images: options.Images = None,
    data: options.Data = DEFAULT_DATA,
    as_json: options.Json = False,
) -> None:
    """Write an image to a file that `image import` and `docker load` read."""
    _announce(name, importing.export_image(_store(data, images), name, file), as_json)


@image.command()
def erofs(
    name: Name,
    images: options.Images = None,
    data: options.Data = DEFAULT_DATA,
    as_json: options.Json = False,
) -> None:
    """Also keep its layers as EROFS files, which root's sandboxes read on demand."""
    store = _store(data, images)
    write_erofs(store.get(name), store)
    _announce(name, store.get(name), as_json)


@image.command("list")
def list_(
    images: options.Images = None, data: options.Data = DEFAULT_DATA, as_json: options.Json = False
) -> None:
    """List the images in the store."""
    rows = [_row(name, each) for name, each in _store(data, images).names().items()]
    text = "\n".join(map(_line, rows)) or "No images. Add one with `envserver image import`."
    _answer(rows, text, as_json)


@image.command()
def remove(
    name: Name,
    images: options.Images = None,
    data: options.Data = DEFAULT_DATA,
    as_json: options.Json = False,
) -> None:
    """Take a name out of the store. `prune` then deletes what only that image needed."""
    _store(data, images).forget(name)
    _answer({"removed": name}, f"Removed {name}. `image prune` frees its room.", as_json)


@image.command()
def prune(
    images: options.Images = None, data: options.Data = DEFAULT_DATA, as_json: options.Json = False
) -> None:
    """Delete the layers that no name, running server, open episode or snapshot needs."""
    freed = _store(data, images).prune(kept_images(prepare_data_folder(data)))
    _answer({"freed_bytes": freed}, f"Freed {freed / MIB:.0f} MiB.", as_json)


def _store(data: Path, images: Path | None) -> ImageStore:
    return image_store(prepare_data_folder(data), images)


def _row(name: str, found: Image) -> dict[str, str | int]:
    size = sum(file.stat().st_size for file in {*found.layers, found.disk} if file)
    return {"name": name, "digest": found.digest, "layers": len(found.layers), "bytes": size}


def _line(row: dict[str, str | int]) -> str:
    layers = counted(int(row["layers"]), "layer") if row["layers"] else "a disk"
    return f"{row['name']}  {str(row['digest'])[:19]}  {layers}, {int(row['bytes']) / MIB:.0f} MiB"


def _announce(name: str, found: Image, as_json: bool) -> None:
    row = _row(name, found)
    _answer(row, _line(row), as_json)


def _answer(value: object, text: str, as_json: bool) -> None:
    if as_json:
        print_json(value)
    else:
        say(text)

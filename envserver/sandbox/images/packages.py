"""The layer of Python packages that an environment names for its sandboxes.

pip fetches and builds on the host, with the user's own settings and credentials. Only the wheels'
files go into the layer.
"""

import contextlib
import platform
import re
import sys
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from envserver.sandbox.errors import ImageError
from envserver.sandbox.images.image import (
    SYSTEM_PATH,
    Description,
    Image,
    digest_of,
    digest_of_file,
    hex_of,
)
from envserver.sandbox.images.importing import add_image
from envserver.sandbox.images.staging import DEFAULT_MAX_MB, Staging
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.images.wheels import build_wheels, check_requirements, local_file, run_pip

FOLDER = "/opt/envserver/packages"


def packages_image(store: ImageStore, requirements: Sequence[str], base: Path) -> Image:
    """Built once for a list. Local files are relative to `base`. It blocks; raises ImageError."""
    check_requirements(requirements, base)
    carried = sorted(carried_wheels(requirements, base).glob("*.whl"))
    files = carried or filter(None, (local_file(each, base) for each in requirements))
    inputs = (list(requirements), list(map(digest_of_file, files)))
    name = f"packages/{hash_for_this_python(inputs)}"
    with contextlib.suppress(ImageError):
        return store.use(name)

    def read(staging: Staging) -> Description:
        with tempfile.TemporaryDirectory() as folder:
            wheels = carried or build_wheels(requirements, base, Path(folder, "wheels"))
            install_wheels(wheels, Path(folder, "root", FOLDER[1:]))
            write_layer(Path(folder, "root"), file := staging.new_file())
        return Description(layers=(staging.add_layer(file),))

    return store.use(add_image(store, name, DEFAULT_MAX_MB, read).digest)


def carried_wheels(requirements: Sequence[str], base: Path) -> Path:
    """Where a published copy of an environment has its wheels, so that it needs no index."""
    return base / f"sandbox-wheels-{_short_hash(list(requirements))}"


def with_packages(image: Image, packages: Image | None) -> Image:
    if packages is None:
        return image
    if image.disk:
        raise ImageError(
            "A disk image takes no `sandbox_packages` or `shared_files`. Put them on the disk."
        )
    own = {"PATH": SYSTEM_PATH} | image.description.variables
    variables = variables_with_packages(own, packages)
    description = image.description.model_copy(update={"variables": variables})
    # The cache keeps what is made of it for as long as the first of the two.
    digest = f"{packages.digest}-{hex_of(image.digest)[:16]}"
    return Image(digest, description, (*image.layers, *packages.layers))


def variables_with_packages(
    variables: Mapping[str, str], packages: Image, top: str = ""
) -> dict[str, str]:
    """`top` is where the layer lies, if not at the root."""
    first = {"PATH": f"{top}{FOLDER}/bin", "PYTHONPATH": top + FOLDER}
    paths = {name: filter(None, (path, variables.get(name))) for name, path in first.items()}
    folders = {name: top + path for name, path in packages.description.variables.items()}
    return {**variables, **folders, **{name: ":".join(entries) for name, entries in paths.items()}}


def top_of_packages(variables: Mapping[str, str]) -> str:
    """The `top` that `variables_with_packages` was given."""
    first = variables.get("PYTHONPATH", "").partition(":")[0]
    return first.removesuffix(FOLDER) if first.endswith(FOLDER) else ""


def hash_for_this_python(inputs: object) -> str:
    return _short_hash((inputs, sys.version_info[:2], platform.machine()))


def install_wheels(wheels: Sequence[Path], target: Path, opening: str = "") -> None:
    """`opening` is Python for each script to begin with."""
    options = ["--no-index", "--no-deps", "--no-user", "--target", target]
    run_pip(["install", *options, *wheels], target.parent)
    for record in target.glob("*.dist-info/direct_url.json"):
        record.unlink()
    for script in filter(Path.is_file, target.glob("bin/*")):
        script.write_bytes(_with_any_python(script.read_bytes(), opening))


def write_layer(root: Path, file: Path) -> None:
    with tarfile.open(file, "w") as archive:
        archive.add(root / "opt", "opt", filter=_for_everybody)


def _with_any_python(script: bytes, opening: str) -> bytes:
    """pip names the server's interpreter, through `sh` if its path is long or has a space."""
    own = rb"\A#!(/bin/sh\n'''exec' .*\n' '''|.*python[\d.]*)\n"
    return re.sub(own, lambda _: f"#!/usr/bin/env python3\n{opening}".encode(), script)


def _for_everybody(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    entry.mode, entry.mtime = 0o755 if entry.mode & 0o100 else 0o644, int(entry.mtime)
    return entry


def _short_hash(value: object) -> str:
    return hex_of(digest_of(repr(value).encode()))[:16]

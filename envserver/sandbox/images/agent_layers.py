"""The layer of an agent program. None of it runs on the host, or is on a task's paths."""

import contextlib
import platform
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from envserver.sandbox.errors import ImageError, SandboxError
from envserver.sandbox.images.image import Description, Image
from envserver.sandbox.images.importing import add_image
from envserver.sandbox.images.packages import hash_for_this_python, install_wheels, write_layer
from envserver.sandbox.images.staging import DEFAULT_MAX_MB, Staging
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.images.wheels import build_wheels, hide_credentials
from envserver.sandbox.programs import run_program

NPM = ("npm", "install", "--ignore-scripts", "--omit=optional", "--no-audit", "--no-fund")
_CPUS_IN_NPM = {"x86_64": "x64", "aarch64": "arm64"}
# By the script's own place, since not every backend has the layer at the root.
_FIND_PACKAGES = (
    "import sys; sys.path.insert(0, __import__('os').path.realpath(__file__ + '/../..'))\n"
)


def folder_of(pip: Sequence[str], npm: Sequence[str]) -> str:
    return f"/opt/envserver/agents/{hash_for_this_python((list(pip), list(npm)))}"


def agent_image(store: ImageStore, pip: Sequence[str], npm: Sequence[str]) -> Image:
    """Built once for these lists. It blocks; raises ImageError."""
    folder = folder_of(pip, npm)
    # A layer stored without the suffix has scripts that find their packages only at the root.
    name = folder.removeprefix("/opt/envserver/") + "-movable"
    with contextlib.suppress(ImageError):
        return store.use(name)

    def read(staging: Staging) -> Description:
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch, "root")
            target = root / folder[1:]
            if pip:
                wheels = build_wheels(["--only-binary=:all:", *pip], Path.cwd(), Path(scratch, "w"))
                install_wheels(wheels, target, _FIND_PACKAGES)
            if npm:
                _install_with_npm(npm, target)
            write_layer(root, file := staging.new_file())
        return Description(layers=(staging.add_layer(file),))

    return store.use(add_image(store, name, DEFAULT_MAX_MB, read).digest)


def joined(store: ImageStore, images: Sequence[Image]) -> Image:
    """Their layers, as one image."""
    layers = tuple(layer for image in images for layer in image.description.layers)
    name = f"packages/{hash_for_this_python(layers)}"
    variables = dict(each for image in images for each in image.description.variables.items())
    description = Description(layers=layers, variables=variables)
    return store.use(add_image(store, name, 0, lambda _: description).digest)


def _install_with_npm(packages: Sequence[str], target: Path) -> None:
    if shutil.which("npm") is None:
        raise ImageError("npm is needed to fetch this harness. Install Node.js.")
    cpu = _CPUS_IN_NPM.get(platform.machine(), platform.machine())
    packages = [package.replace("{cpu}", cpu) for package in packages]
    try:
        run_program([*NPM, "--no-save", "--prefix", target, *packages], "npm could not get them")
    except SandboxError as error:
        raise ImageError(hide_credentials(str(error))) from None
    # It names the registry, perhaps with a log-in.
    (target / "node_modules/.package-lock.json").unlink(missing_ok=True)

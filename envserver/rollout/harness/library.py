"""Provides OpenEnv's library where it is not installed.

Its distribution requires mcp 1 and huggingface_hub 1, so pip refuses it beside vLLM or
transformers 4. The capture application and the validator need neither, so it is fetched without
its dependencies, into a folder of its own.
"""

import importlib.metadata
import os
import sys
from pathlib import Path

from envserver.sandbox.errors import ImageError
from envserver.sandbox.images.cache import Cache
from envserver.sandbox.images.wheels import run_pip
from envserver_protocol.errors import EnvserverError

# `Upstream` overrides a private method, so only this series is known to fit.
SERIES = "0.10"
# The other two are what its command line imports beyond our own dependencies.
REQUIREMENTS = (f"openenv=={SERIES}.0", "tomli", "tomli-w")


def openenv_folder() -> Path | None:
    """What to put first on the import path, or None if the installed library fits.

    The first call downloads it. Raises EnvserverError.
    """
    installed = importlib.metadata.distributions(name="openenv")
    if any(each.version.startswith(f"{SERIES}.") for each in installed):
        return None
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "envserver")
    try:
        return Cache(folder.absolute()).get(REQUIREMENTS[0], sys.implementation.cache_tag, _fetch)
    except (ImageError, OSError) as error:
        raise EnvserverError(
            f"OpenEnv's library could not be fetched into {folder}. Install it with "
            f"`pip install --no-deps {' '.join(REQUIREMENTS)}`. The cause: {error}"
        ) from error


def make_openenv_importable() -> None:
    """Raises EnvserverError."""
    if (folder := openenv_folder()) and str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _fetch(folder: Path) -> None:
    options = ["--no-deps", "--only-binary=:all:", "--no-user", "--target", str(folder)]
    run_pip(["install", *options, *REQUIREMENTS], folder)

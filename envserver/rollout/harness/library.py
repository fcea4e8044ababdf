"""Provides the parts of OpenEnv's library that we use, where it is not installed.

Its distribution requires mcp 1 and huggingface_hub 1.29, so pip refuses it beside vLLM or
transformers 4. The capture application and the validator need neither, so we keep a copy without
its dependencies in a folder of our own.
"""

import importlib.metadata
import importlib.util
import os
import sys
from pathlib import Path

from envserver.sandbox.errors import ImageError
from envserver.sandbox.images.cache import Cache
from envserver.sandbox.images.wheels import run_pip
from envserver_protocol.errors import EnvserverError

# `Upstream` overrides a private method, so only this series is known to fit.
SERIES = "0.10"
_RELEASE = f"{SERIES}.0"
# Their `__init__` only gathers names, some from modules that import fastmcp or openai.
_GATHERING_PACKAGES = ("core", "core/env_server", "core/harness", "cli/commands")


def make_openenv_importable() -> None:
    """The first call on a machine may download it. Raises EnvserverError.

    Afterwards, import each name from the module that defines it.
    """
    if _is_installed():
        return
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "envserver")
    try:
        copy = str(Cache(folder.absolute()).get("openenv", _RELEASE, _fetch))
    except (ImageError, OSError) as error:
        raise EnvserverError(
            f"OpenEnv's library could not be fetched into {folder}. Try again, or in envserver's "
            f"folder, run: pip install '.[openenv]'. The cause: {error}"
        ) from error
    if copy not in sys.path:
        sys.path.insert(0, copy)


def _is_installed() -> bool:
    versions = (each.version for each in importlib.metadata.distributions(name="openenv"))
    fits = next(versions, "").startswith(f"{SERIES}.")
    return fits and all(map(importlib.util.find_spec, ("fastmcp", "openai", "tomli_w")))


def _fetch(folder: Path) -> None:
    options = ["--no-deps", "--only-binary=:all:", "--no-user", "--no-compile", "--target", "."]
    run_pip(["install", *options, f"openenv=={_RELEASE}"], folder)
    for package in _GATHERING_PACKAGES:
        (folder / "openenv" / package / "__init__.py").write_text("")

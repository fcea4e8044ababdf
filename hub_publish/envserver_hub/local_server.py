"""Serves a clone of a Space for OpenEnv's `from_env(use_docker=False)`."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

EXECUTABLES = "executables.txt"


def replace_uvicorn(space: Path, arguments: Sequence[str]) -> NoReturn:
    """OpenEnv has uvicorn import us, before it listens on every interface and with no token.

    Our own server takes its port, on loopback, and serves only this user.
    """
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--port", default="8000")
    parser.add_argument("--workers", default="1")
    parser.add_argument("--reload", action="store_true")
    given, _ = parser.parse_known_args()
    if given.workers != "1" or given.reload:
        sys.exit("One process serves all episodes here. Leave out `workers` and `reload`.")
    os.chdir(space)
    if os.path.exists(EXECUTABLES):
        for name in Path(EXECUTABLES).read_bytes().splitlines():
            os.chmod(name, 0o755)
    serve = ["-m", "envserver", "serve", *arguments, "--host=127.0.0.1", f"--port={given.port}"]
    # -P, since the Space has a folder named `envserver`.
    os.execv(sys.executable, [sys.executable, "-P", *serve])

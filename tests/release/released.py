"""The first release, taken from the project's history and installed apart."""

import subprocess
import sys
from pathlib import Path

from tests.programs import missing, need_program

PROJECT = Path(__file__).parents[2]
COMMIT = "82c3df67281f9d1b49a347af9a4f01421e027d0f"


def released_source(folder, *paths):
    archive = subprocess.run(
        [need_program("git"), "archive", COMMIT, *paths], cwd=PROJECT, capture_output=True
    )
    if archive.returncode:
        missing(f"this checkout's history lacks the release {COMMIT[:7]}")
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def install_release(folder):
    """Into `site` in the folder. It borrows the present version's dependencies."""
    source, site = released_source(folder / "source"), folder / "site"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    subprocess.run([*pip, "--target", site, source], check=True)

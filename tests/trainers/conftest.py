"""Each trainer runs in a virtual environment of its own, with the client alone beside it.

`NAME/requirements.txt` pins every package, and nothing that it leaves out is installed, except what
the client needs. `NAME/.python-version` may ask for another Python, which comes from conda-forge.
"""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.programs import need_program

pytest.register_assert_rewrite("tests.trainers.token_adapters")

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
CLIENT = ROOT / "client"


@pytest.fixture(scope="session")
def trainer_python():
    """`trainer_python("verl")` is the path of a Python that has that trainer."""
    cache = Path(os.environ.get("ENVSERVER_TEST_VENVS", ROOT / ".trainers_cache"))
    cache.mkdir(parents=True, exist_ok=True)

    def trainer_python(name):
        folder = cache / name
        stamp = folder / "built-from"
        wanted = recipe(HERE / name)
        with (cache / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not stamp.exists() or stamp.read_text() != wanted:
                shutil.rmtree(folder, ignore_errors=True)
                build(HERE / name, folder)
                stamp.write_text(wanted)
        return folder / "venv" / "bin" / "python"

    return trainer_python


def recipe(trainer):
    files = [trainer / "requirements.txt", trainer / ".python-version", CLIENT / "pyproject.toml"]
    return "\n".join([str(CLIENT), *(file.read_text() for file in files if file.exists())])


def build(trainer, folder):
    python = sys.executable
    if (version := trainer / ".python-version").exists():
        package = f"python={version.read_text().strip()}"
        create = [need_program("micromamba"), "create", "--quiet", "--yes", "--channel=conda-forge"]
        subprocess.run([*create, "--prefix", folder / "python", package], check=True)
        python = folder / "python" / "bin" / "python"
    uv("venv", "--python", python, folder / "venv")

    # Torch's default build brings gigabytes of CUDA. A folder that pip is told of may hold another.
    wheels = os.environ.get("PIP_FIND_LINKS")
    cpu_torch = f"--find-links={wheels}" if wheels else "--torch-backend=cpu"
    install = ["pip", "install", "--python", folder / "venv", cpu_torch]
    pins = trainer / "requirements.txt"
    uv(*install, "--no-deps", "--requirements", pins)
    uv(*install, "--constraints", pins, "--editable", CLIENT)


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)

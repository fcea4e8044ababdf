"""Installs a package where it cannot disturb the project's own. This needs a package index."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.programs import need_program

PROJECT = Path(__file__).parents[2]


def commit_of_work_tree(copy):
    """With nothing that was built."""
    git = need_program("git")
    names = subprocess.check_output([git, "ls-files", "-zco", "--exclude-standard"], cwd=PROJECT)
    for name in filter(lambda name: (PROJECT / name).is_file(), os.fsdecode(names).split("\0")):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(PROJECT / name, copy / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init", "-q"], ["add", "-A"], [*author, "commit", "-qm", "Copy"]):
        subprocess.run([git, *arguments], cwd=copy, check=True)
    return copy


def install(folder, requirement, python=sys.executable, python_with_pip=sys.executable):
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    pip = [python_with_pip, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", requirement], check=True)
    return folder / "bin"


def install_with_uv(folder, *requirements):
    """Several times faster than pip, for where the installing is not what is tested."""
    programs = install(folder, "uv")
    options = ["--quiet", "--no-cache", "--python", programs / "python"]
    subprocess.run([programs / "uv", "pip", "install", *options, *requirements], check=True)
    return programs

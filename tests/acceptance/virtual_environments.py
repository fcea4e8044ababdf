"""Installs a package where it cannot disturb the project's own. This needs a package index."""

import subprocess
import sys


def install(folder, requirement, python=sys.executable):
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", requirement], check=True)
    return folder / "bin"

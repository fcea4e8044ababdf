"""Plays a harness on a host with no network. Takes a folder with images and tasks, and its name."""

import shutil
import sys
from pathlib import Path

from tests.command_line import run_envserver
from tests.harness.engine import SOLVE, Engine, shell

folder, name = Path(sys.argv[1]), sys.argv[2]
images, engine = shutil.copytree(folder / "images", Path.home() / "images"), Engine(shell(SOLVE))
options = ["--harness", name, "--policy", engine.url, "--model=tiny", "--json"]
options += ["--images", images, "--tasks", folder / "tasks.json"]
result = run_envserver(Path.home() / "data", "run", "coding", *options)
engine.shutdown()
print(result.stdout)
print(result.stderr, file=sys.stderr)
sys.exit(result.returncode)

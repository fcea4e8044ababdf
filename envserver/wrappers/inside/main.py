"""Answers each line of JSON on its input with one on its output. An error ends the process.

Importing it unpacks the environment and imports its library, which a warm parent does only once.
"""

import contextlib
import importlib
import json
import os
import random
import site
import sys
import tempfile
import traceback
import zipfile
from pathlib import Path
from typing import Any

FOLDER = Path(tempfile.mkdtemp())
with zipfile.ZipFile(".program.data") as archive:
    archive.extractall(FOLDER)
SETTINGS = json.loads((FOLDER / "settings.json").read_bytes())
PROJECT = FOLDER / "source" / SETTINGS["project"]
PROJECT.mkdir(parents=True, exist_ok=True)
os.chdir(PROJECT)

# A fork may write no file, and would lack its parent's threads.
sys.dont_write_bytecode = True
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
with contextlib.redirect_stdout(sys.stderr):
    for folder in filter(None, os.environ.get("PYTHONPATH", "").split(":")):
        site.addsitedir(folder)
    with contextlib.suppress(ImportError):  # a fork could not import it
        importlib.import_module("numpy.random")
    ADAPTER = importlib.import_module(f".{SETTINGS['kind']}_adapter", __package__).Adapter


def main() -> None:
    # What the environment prints or reads must not disturb the conversation with the server.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.path = [str(FOLDER / "source"), *sys.path, str(PROJECT), str(PROJECT.parent)]
    try:
        _seed(0)
        adapter = ADAPTER(SETTINGS)
        for line in requests:
            reply = json.dumps(_answer(adapter, json.loads(line)), ensure_ascii=False)
            print(reply.encode(errors="replace").decode(), file=replies, flush=True)
    except Exception as error:
        sys.stdout.flush()
        traceback.print_exc()
        print(f"{type(error).__name__}:", *str(error).split(), file=sys.stderr)
        sys.exit(1)


def _answer(adapter: Any, request: dict[str, Any]) -> object:
    if "describe" in request:
        return adapter.describe()
    if "seed" in request:
        _seed(request["seed"])
        return adapter.reset(request["seed"], request["options"])
    turn = adapter.step(request["tool"], request["arguments"])
    if not abs(turn.get("reward", 0)) < 1e300:  # the sum of them must be finite too
        raise ValueError(f"the reward is {turn['reward']}")
    return turn


def _seed(seed: int) -> None:
    """Many environments take no seed, and draw from the global generators."""
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)

"""Reads the file that each line of input names, in a process with little memory and CPU time.

Each process is a fork of this one, so that the imports are paid for once.
"""

import asyncio
import os
import resource
import sys
import tempfile
from pathlib import Path

import psutil
import pyarrow.parquet  # noqa: F401

from envserver import TaskQuery
from envserver.sandbox.building.in_sandbox import build_in_sandboxes
from envserver.sandbox.building.request import Build
from envserver.sandbox.images.importing import import_image
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.limits import MIB
from envserver.tasks.source import TaskSource
from envserver_coding import Coding
from envserver_protocol.errors import EnvserverError

SPARE_MB, SPARE_CPU_S = 256, 5
MAX_IMAGE_MB = 16


def cap(pid):
    """From now on, an allocation past the cap fails, and the CPU time kills."""
    process = psutil.Process(pid)
    memory = process.memory_info().data + SPARE_MB * MIB
    cpu_s = round(sum(process.cpu_times()[:2])) + SPARE_CPU_S
    process.rlimit(resource.RLIMIT_DATA, (memory, memory))
    process.rlimit(resource.RLIMIT_CPU, (cpu_s, cpu_s))


def read(path):
    folder = Path(tempfile.mkdtemp(dir=path.parent))
    store = ImageStore(folder / "store", folder / "cache")
    if path.name == "Dockerfile":
        asyncio.run(build_in_sandboxes(Build(path.parent, path, "built"), store, None))
    elif path.name.startswith("image"):
        import_image(store, str(path), "imported", MAX_IMAGE_MB)
    else:
        Coding.tasks(TaskQuery(source=TaskSource(path)))


def report_on(path):
    cap(os.getpid())
    try:
        read(path)
    except EnvserverError as error:
        return f"Refused: {error}"
    except BaseException as error:
        return f"Crashed: {error!r:.500}"
    return "Accepted."


if __name__ == "__main__":
    for line in sys.stdin:
        if (child := os.fork()) == 0:
            print(report_on(Path(line.strip())), flush=True)
            os._exit(0)
        if status := os.waitpid(child, 0)[1]:
            print(f"Killed: {os.waitstatus_to_exitcode(status)}", flush=True)

"""A graded episode with a `bash` step in each way that weaker hosts take, beside `namespace`.

It needs root, and makes those hosts as the tests do. Every server is root's, so all have the same
cgroups and only the way differs.
"""

import argparse
import contextlib
import functools
import sys
from collections.abc import Iterator
from pathlib import Path

import uvloop

from benchmarks.comparison import compare
from benchmarks.graded_episodes import play_all
from benchmarks.server import announced
from envserver import TaskSource
from envserver_coding.functions.task import FunctionTask

# A host and a backend. `rhel8` has no overlays either, but its stand-in slows every mount.
WAYS = {
    "chroot": ("unrestricted", "chroot"),
    "process": ("unrestricted", "process"),
    "no-overlays": ("nfs", "namespace"),
    "no-network-namespace": ("no-network-namespaces", "namespace"),
}


@contextlib.contextmanager
def served_on(host: str, backend: str, tasks: Path) -> Iterator[str]:
    command = [sys.executable, "-m", "tests.hosts", "--user=0", f"--share={tasks.parent}", host]
    command += ["--", "envserver", "serve", "coding", f"--backend={backend}", f"--tasks={tasks}"]
    with announced([*command, "--port=0"]) as server:
        yield server.socket_url


async def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.hosts", description=__doc__)
    parser.add_argument("humaneval", type=Path, help="HumanEval's own file.")
    parser.add_argument("--only", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--count", type=int, help="Only the first tasks.")
    options = parser.parse_args()
    source = options.humaneval.resolve()
    tasks = TaskSource(source).load_formats("coding", FunctionTask)[: options.count]
    with served_on("unrestricted", "namespace", source) as strongest:
        peer = functools.partial(play_all, strongest, tasks, with_bash=True)
        for name in options.only:
            with served_on(*WAYS[name], source) as url:
                ours = functools.partial(play_all, url, tasks, with_bash=True)
                times = await compare(ours, peer, options.rounds)
            print(f"{name}: {times.summary(as_rate=False)}", flush=True)


uvloop.run(main())

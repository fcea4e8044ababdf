"""Runs the benchmarks of speed, each beside its peer."""

import argparse
import os
import platform
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

import uvloop

from benchmarks import bash_step, graded_episodes
from benchmarks.crowd import FEW, MANY, crowd
from benchmarks.idle_steps import idle_steps
from benchmarks.peers import NoPeerError
from benchmarks.resuming import fast_forward, forks
from benchmarks.server import served
from benchmarks.starting import starts
from envserver import TaskSource
from envserver.episodes.host.open_files import allow_many_open_files
from envserver.sandbox.own_cgroups import usable_cpus
from envserver_coding.functions.task import FunctionTask


@dataclass(frozen=True)
class Run:
    """Each method is one benchmark, and gives its lines."""

    humaneval: Path
    folder: Path
    rounds: int

    async def episodes(self) -> AsyncIterator[str]:
        tasks = TaskSource(self.humaneval).load_formats("coding", FunctionTask)
        rounds = self.rounds
        with served(self.folder, f"--tasks={self.humaneval}") as url:
            for name, with_bash in {"Graded episodes": False, "  with a bash step": True}.items():
                rates = await graded_episodes.beside_subprocesses(
                    url, tasks, self.folder, rounds, with_bash=with_bash
                )
                yield f"{name}, beside subprocesses: {rates.summary(as_rate=True)}"
            rates = await graded_episodes.beside_containers(url, tasks, rounds)
            yield f"Graded episodes, beside containers: {rates.summary(as_rate=True)}"

    async def proofs(self) -> AsyncIterator[str]:
        tasks = TaskSource(self.humaneval).load_formats("coding", FunctionTask)
        for name, first_pass in {"A first pass": True, "A later pass": False}.items():
            rates = await graded_episodes.beside_trusted(
                self.humaneval, tasks, self.folder, self.rounds, first_pass=first_pass
            )
            yield f"{name}, beside --trust-tasks: {rates.summary(as_rate=True)}"

    async def bash(self) -> AsyncIterator[str]:
        with served(self.folder) as url:
            times = await bash_step.beside_local_bash(url, self.rounds)
            yield f"A bash step, beside a local one: {times.summary(as_rate=False)}"
            times = await bash_step.beside_swe_rex(url, self.rounds)
            yield f"Bash steps, beside SWE-ReX: {times.summary(as_rate=True)}"

    async def idle(self) -> AsyncIterator[str]:
        rates = await idle_steps(self.folder, self.rounds)
        yield f"Steps that do nothing, beside OpenEnv: {rates.summary(as_rate=True)}"

    async def start(self) -> AsyncIterator[str]:
        times, sizes = starts(self.folder, self.rounds)
        yield f"The start, beside OpenEnv: {times.summary(as_rate=False)}"
        yield f"Its memory: {sizes.in_unit('MiB')}"

    async def resume(self) -> AsyncIterator[str]:
        with served(self.folder) as url:
            for size_mb in (1, 100):
                forked, used = await forks(url, self.folder, size_mb, self.rounds)
                yield f"A fork of {size_mb} MB: {forked.summary(as_rate=False)}"
                yield f"  with a first step: {used.summary(as_rate=False)}"
            skipped = await fast_forward(url, self.rounds)
            yield f"Fast-forwarding 100 steps: {skipped.summary(as_rate=False)}"

    async def crowd(self) -> AsyncIterator[str]:
        each_mb, in_turns, apart = await crowd(self.folder, self.rounds)
        yield f"Each of {MANY} live episodes: {each_mb:.2f} MiB"
        yield f"A step among them, beside one among {FEW}: {in_turns.summary(as_rate=False)}"
        yield f"  with those {FEW} alone on the host: {apart.summary(as_rate=False)}"


BENCHMARKS = ("episodes", "proofs", "bash", "idle", "start", "resume", "crowd")


async def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "humaneval",
        type=Path,
        help="HumanEval's own file. The peer runs its reference solutions with no sandbox.",
    )
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=BENCHMARKS)
    options = parser.parse_args()
    allow_many_open_files()

    user = "root" if os.geteuid() == 0 else "an ordinary user"
    print(
        f"{usable_cpus()} CPUs, Linux {platform.release()}, Python {platform.python_version()}, "
        f"{user}; medians and ranges of {options.rounds} rounds"
    )
    for name in options.only:
        # Not /tmp, which may be in memory, where the journal would cost less than on a disk.
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            run = Run(options.humaneval, Path(folder), options.rounds)
            try:
                async for line in getattr(run, name)():
                    print(line, flush=True)
            except NoPeerError as error:
                print(f"The rest of `{name}` was not measured. {error}")


uvloop.run(main())

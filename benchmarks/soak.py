"""Many mixed episodes on one server, some of them misbehaving, while the lake is pruned.

It exits with 1 if an episode ends wrongly, a resource keeps growing, or anything is left behind.
"""

import argparse
import asyncio
import contextlib
import json
import os
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import aiohttp
import psutil
import uvloop

from benchmarks.chaos import leaks
from benchmarks.memory import held_mb
from benchmarks.server import Server, connected, running_server
from benchmarks.soak_players import KINDS, LIMITS, PARK_S, Player
from envserver.sandbox.own_cgroups import own_cgroups
from envserver_coding.functions.generated import generated_tasks

AT_ONCE = 8
SAMPLE_EVERY_S = 10
KEEP_S = 60
# Days and hours become seconds, so that everything expires many times within the run.
RETENTION = {"lease_s": 15, "park_s": PARK_S, "snapshot_s": 15, "key_s": 30, "lake_s": 30}
# A run goes on until retention has applied three times in each of its quarters.
FEWEST_SAMPLES = 4 * 3 * KEEP_S // SAMPLE_EVERY_S
# What counts as flat: a tenth more, or this much where the episodes in flight make the noise.
GROWTH = 1.1
NOISE = {"descriptors": 16, "cgroups": 16, "processes": 16, "mount_namespaces": 8}

Sample = dict[str, float]


@dataclass
class Findings:
    played: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)


async def soak(data: Path, episodes: int, seed: int = 0) -> dict[str, object]:
    findings, started = Findings(), time.monotonic()
    options = [f"--limit={name}={value}" for name, value in (LIMITS | RETENTION).items()]
    with running_server(data, "research", *options) as server:
        owners = {folder.name for folder in data.glob("sandboxes/*")}
        async with aiohttp.ClientSession() as http, asyncio.TaskGroup() as group:
            upkeep = [
                group.create_task(_keep_sampling(server, data, owners, findings)),
                group.create_task(_keep_pruning(data, findings)),
            ]
            dice = random.Random(seed)
            playing = (_play(server, http, dice, episodes, findings) for _ in range(AT_ONCE))
            await asyncio.gather(*playing)
            for task in upkeep:
                task.cancel()
            seconds = time.monotonic() - started
            stats = await _stats_once_idle(server, data, http)
    levels = _levels(findings.samples)
    faults = findings.faults + _growing(levels) + leaks(data, owners)
    faults += _miscounted(stats, findings.played)
    return {
        "seconds": round(seconds),
        "played": findings.played,
        "ended": stats["ended"],
        "medians_of_each_quarter": levels,
        "faults": faults[:20],
    }


async def _play(
    server: Server, http: aiohttp.ClientSession, dice: random.Random, total: int, findings: Findings
) -> None:
    tasks = generated_tasks()
    async with connected(server.socket_url) as client:
        while findings.played.total() < total or len(findings.samples) < FEWEST_SAMPLES:
            (kind,) = dice.choices(list(KINDS), list(KINDS.values()))
            findings.played[kind.__name__] += 1
            try:
                await kind(Player(server, client, http, dice, dice.choice(tasks)))
            except Exception as error:
                findings.faults.append(f"{kind.__name__}: {error!r}")
                print(findings.faults[-1], file=sys.stderr)


async def _keep_pruning(data: Path, findings: Findings) -> None:
    command = ("-m", "envserver", "lake", "prune", f"--until={KEEP_S}s", f"--data={data}")
    while True:
        await asyncio.sleep(KEEP_S)
        pruning = await asyncio.create_subprocess_exec(
            sys.executable, *command, stdout=asyncio.subprocess.DEVNULL
        )
        try:
            if await pruning.wait():
                findings.faults.append("`lake prune` failed")
        except asyncio.CancelledError:
            await pruning.wait()
            raise


async def _keep_sampling(server: Server, data: Path, owners: set[str], findings: Findings) -> None:
    while True:
        await asyncio.sleep(SAMPLE_EVERY_S)
        sample = await asyncio.to_thread(_sample, psutil.Process(server.pid), data, owners)
        findings.samples.append(sample)
        print(findings.played.total(), len(findings.faults), json.dumps(sample), file=sys.stderr)


def _sample(server: psutil.Process, data: Path, owners: set[str]) -> Sample:
    parents = {group / f"envserver-{owner}" for group in own_cgroups().values() for owner in owners}
    files = disk_bytes = 0
    for folder, folders, names in os.walk(data):
        for name in folders + names:
            with contextlib.suppress(OSError):
                disk_bytes += os.lstat(f"{folder}/{name}").st_blocks * 512
                files += 1
    # A sandbox mounts only in a namespace of its own, so those are what could leak.
    namespaces = set()
    for link in Path("/proc").glob("[0-9]*/ns/mnt"):
        with contextlib.suppress(OSError):
            namespaces.add(link.readlink())
    return {
        "memory_mb": round(server.memory_info().rss / 2**20, 1),
        "host_memory_mb": round(held_mb()),
        "descriptors": server.num_fds(),
        "processes": len(server.children(recursive=True)),
        "mounts": Path(f"/proc/{server.pid}/mountinfo").read_text().count("\n"),
        "mount_namespaces": len(namespaces),
        "cgroups": sum(len(next(os.walk(p))[1]) for p in parents if p.exists()),
        "disk_mb": round(disk_bytes / 2**20, 1),
        "files": files,
    }


def _levels(samples: list[Sample]) -> dict[str, list[float]]:
    size = len(samples) // 4
    quarters = [samples[n * size : (n + 1) * size] for n in range(4)]
    return {
        name: [statistics.median(each[name] for each in quarter) for quarter in quarters]
        for name in samples[0]
    }


def _growing(levels: dict[str, list[float]]) -> list[str]:
    """The first quarter is left out, since the lake and the caches fill in it."""
    return [
        f"{name} grew from {second} to {last}"
        for name, (_, second, _, last) in levels.items()
        if last > max(second * GROWTH, second + NOISE.get(name, 0))
    ]


def _miscounted(stats: Any, played: Counter[str]) -> list[str]:
    """These counts are from before the server stopped, which would end what was stuck."""
    counts = stats | stats["ended"]
    due = {"episodes": 0, "parked": 0, "sandboxes": 0, "error": 0, "abandoned": played["vanishes"]}
    return [
        f"{name} is {counts[name]} and not {count}"
        for name, count in due.items()
        if counts[name] != count
    ]


async def _stats_once_idle(server: Server, data: Path, http: aiohttp.ClientSession) -> Any:
    deadline = time.monotonic() + 4 * RETENTION["lease_s"]
    while time.monotonic() < deadline and any([*data.glob("episodes/*"), *data.glob("layers/*")]):
        await asyncio.sleep(0.5)
    await asyncio.sleep(RETENTION["lease_s"])  # until a sweep has counted what is parked
    async with http.get(f"{server.url}/stats") as response:
        return await response.json()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--episodes", type=int, default=100_000)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        found = uvloop.run(soak(Path(name, "data"), parser.parse_args().episodes))
    print(json.dumps(found, indent=1))
    sys.exit(1 if found["faults"] else 0)

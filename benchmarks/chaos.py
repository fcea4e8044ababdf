"""Plays commands that must not run twice, while connections are cut and the server is killed."""

import argparse
import asyncio
import contextlib
import random
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from envserver.journal import Journal
from envserver.lake.location import open_journal
from envserver.rollout.pool import map_concurrently
from envserver.sandbox.own_cgroups import own_cgroups
from envserver_client import AsyncCodingEnv, UnreachableError

TASK = "ticket-label/0"
SOLUTION = "def ticket_label(number):\n    return f'JOB/{number:06}'\n"
STEPS = 4
AT_ONCE = 12
CUT_EVERY_S = 0.15
LEASE_S = 15


@dataclass
class Findings:
    episodes: int = 0
    kills: int = 0
    cuts: int = 0
    acknowledged: int = 0
    interrupted: int = 0
    lost: int = 0
    run_twice: int = 0
    wrong_rewards: int = 0
    leaked: list[str] = field(default_factory=list)

    @property
    def are_clean(self) -> bool:
        return not (self.lost or self.run_twice or self.wrong_rewards or self.leaked)


class Cutter:
    """A proxy on loopback that cuts its own connections."""

    def __init__(self, server_port: int) -> None:
        self._server_port = server_port
        self.transports: list[asyncio.WriteTransport] = []

    async def relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.transports.append(writer.transport)
        with contextlib.suppress(OSError, asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._server_port)
            await asyncio.gather(_pump(reader, to_server), _pump(from_server, writer))
        writer.transport.abort()
        self.transports.remove(writer.transport)


async def _pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError):
        while (data := await reader.read(65536)) and not writer.is_closing():
            writer.write(data)
    writer.transport.abort()


class Server:
    def __init__(self, data: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        options = [f"--port={self.port}", f"--data={data}", f"--lease={LEASE_S}"]
        self._command = [sys.executable, "-m", "envserver", "serve", "coding", *options]

    async def start(self) -> None:
        self.process = subprocess.Popen(self._command, stdout=subprocess.PIPE)
        assert self.process.stdout is not None
        if not await asyncio.to_thread(self.process.stdout.readline):
            raise RuntimeError("The server did not start.")


async def play(url: str, journal: Journal, dice: random.Random, findings: Findings) -> None:
    texts, interrupted = [], set()
    # Only a client that has once reached its server waits for it.
    env = AsyncCodingEnv(url)
    while True:
        with contextlib.suppress(UnreachableError):
            start = await env.reset(task_id=TASK)
            break
        await asyncio.sleep(0.1)
    for number in range(STEPS):
        step = await env.bash(f"echo {number} >> log; sleep {dice.choice([0, 0, 0.05])}")
        texts.append(step.text)
        interrupted |= {number} if step.observation.error else set()
    while (reading := await env.bash("touch log; cat log")).observation.error:
        texts.append(reading.text)
    end = await env.submit(SOLUTION)
    await env.close()

    written = [int(line) for line in reading.text.splitlines() if line.isdecimal()]
    recorded = journal.read(start.metadata.trajectory_id).steps
    findings.episodes += 1
    findings.acknowledged += len(texts) + 2
    findings.interrupted += len(interrupted) + len(texts) - STEPS
    findings.run_twice += len(written) - len(set(written))
    findings.lost += len(set(range(STEPS)) - interrupted - set(written))
    findings.lost += abs(len(texts) + 2 - sum(step.result is not None for step in recorded))
    findings.wrong_rewards += end.reward != 1


async def chaos(data: Path, episodes: int, kills: int, seed: int = 0) -> Findings:
    dice, findings, server = random.Random(seed), Findings(), Server(data)
    cutter = Cutter(server.port)
    owners: set[str] = set()

    async def cut() -> None:
        while True:
            await asyncio.sleep(dice.expovariate(1 / CUT_EVERY_S))
            if cutter.transports:
                dice.choice(cutter.transports).abort()
                findings.cuts += 1

    async def kill() -> None:
        for number in range(1, kills + 1):
            while findings.episodes < episodes * number // (kills + 1):
                await asyncio.sleep(dice.uniform(0, 0.05))
            owners.update(folder.name for folder in data.glob("sandboxes/*"))
            server.process.kill()
            server.process.wait()
            findings.kills += 1
            await server.start()

    await server.start()
    proxy = await asyncio.start_server(cutter.relay, "127.0.0.1", 0)
    url = f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
    cutting, killing = asyncio.create_task(cut()), asyncio.create_task(kill())
    try:
        await map_concurrently(
            lambda _: play(url, open_journal(data), dice, findings), range(episodes), AT_ONCE
        )
        await killing
        # An episode whose server died before it answered the reset waits out its lease.
        deadline = time.monotonic() + 3 * LEASE_S
        while any(data.glob("episodes/*")) and time.monotonic() < deadline:
            await asyncio.sleep(0.2)
    finally:
        cutting.cancel()
        killing.cancel()
        proxy.close()
        server.process.terminate()
        server.process.wait()
    findings.leaked = leaks(data, owners)
    return findings


def leaks(data: Path, owners: set[str]) -> list[str]:
    found = [
        path for kind in ("episodes", "sandboxes", "layers") for path in data.glob(f"{kind}/*")
    ]
    found += [
        path for path in data.glob("journal/*/*") if b'"record":"end"' not in path.read_bytes()
    ]
    groups = (group / f"envserver-{owner}" for group in own_cgroups().values() for owner in owners)
    found += filter(Path.exists, groups)
    for listing in [Path("/proc/self/mountinfo"), *Path("/proc").glob("[0-9]*/cmdline")]:
        with contextlib.suppress(OSError):
            found += [listing] if f"{data}/".encode() in listing.read_bytes() else []
    return list(map(str, found))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--episodes", type=int, default=2000)
    parser.add_argument("--kills", type=int, default=20)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        found = asyncio.run(chaos(Path(folder, "data"), options.episodes, options.kills))
    print(found)
    sys.exit(0 if found.are_clean else 1)

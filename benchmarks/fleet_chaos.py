"""A fleet on three Ray nodes: a calm run, and then one in which nodes and the gateway fail.

It needs root and the `ray` and `openenv` extras. It prints its findings as JSON, and exits with 1
if an episode was scored wrongly or twice, or anything is left behind.
"""

import argparse
import asyncio
import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx
import pyarrow.parquet

from benchmarks.fleet_players import TASK, THINK_S, MiscountError, Played, Players
from benchmarks.ray_nodes import INSIDE, Node, build_network, isolated
from envserver.sandbox.backends.launched.cgroups import remove_recorded

ENVSERVER = (sys.executable, "-P", "-m", "envserver")
LOST_AFTER_S = 6
LIMITS = {"lease_s": 12, "lake_s": 4, "checkpoint_s": 0.2}
WITHIN_S = 180
STARTED = time.monotonic()


class Trial:
    def __init__(self, folder: Path, tasks: Path | None) -> None:
        self.folder, self.token = folder, secrets.token_urlsafe(12)
        self.nodes = [Node(folder, 0)]
        self.nodes[0].wait_until_joined()
        self.nodes += [Node(folder, 1), Node(folder, 2)]
        if tasks is None:
            (tasks := folder / "tasks.json").write_text(json.dumps([TASK]))
        self.url = self.fleet(
            *("up", "coding", f"--tasks={tasks.resolve()}", f"--data={folder}/local/data"),
            *(f"--store={folder}/store", f"--token={self.token}", f"--lost-after={LOST_AFTER_S}"),
            *(f"--limit={name}={value}" for name, value in LIMITS.items()),
        )["url"]
        for node in self.nodes:  # they were starting meanwhile
            node.wait_until_joined()
        self.http = httpx.Client(headers={"Authorization": f"Bearer {self.token}"})
        _wait_for("three servers", lambda: self.stats().get("servers") == 3)

    def fleet(self, *arguments: str) -> Any:
        head = self.nodes[0]
        command = [*ENVSERVER, "fleet", *arguments, f"--address={head.address}:6379", "--json"]
        printed = head.run(*command)
        _tell(f"fleet {arguments[0]}")
        return json.loads(printed)

    def stats(self) -> dict[str, Any]:
        try:
            return dict(self.http.get(f"{self.url}/stats").json())
        except httpx.TransportError:
            return {}

    def cause_faults(self, played: list[Played], at_once: int) -> None:
        """In an order in which one's slow part, a start or a lease, passes during the next."""
        head, killed, cut_off = self.nodes
        members = {node: self._member_on(node) for node in (killed, cut_off)}

        def play_until(what: str, condition: Callable[[], object]) -> None:
            _wait_for(what, condition)
            before = len(played)
            _wait_for("more episodes", lambda: len(played) > before + at_once)

        def is_present(node: Node) -> bool:
            return bool(self.http.get(f"{self.url}/place/{members[node]}").json()["present"])

        play_until("the first episodes", lambda: played)
        killed.kill()
        self.nodes.append(new := Node(self.folder, 3))
        play_until("the loss of the killed node", lambda: not is_present(killed))
        cut_off.set_connected(False)
        play_until("the loss of the node that is cut off", lambda: not is_present(cut_off))
        cut_off.set_connected(True)
        play_until("three servers again", lambda: self.stats().get("servers") == 3)
        _wait_for("the new node", lambda: len({each.server for each in played} - {None}) >= 4)
        (controller,) = head.processes_called("ray::Controller")
        os.kill(controller, signal.SIGKILL)
        self.fleet("drain", new.address)
        (gateway,) = head.processes_called("ray::NodeGateway")
        os.kill(gateway, signal.SIGKILL)
        play_until("a new gateway", lambda: self.stats().get("servers") == 2)

    def _member_on(self, node: Node) -> str:
        while True:
            place = self.http.post(f"{self.url}/place").json()
            if place["url"].startswith(f"http://{node.address}:"):
                return str(place["member"])
            time.sleep(0.1)

    def leftovers(self) -> list[str]:
        """A killed node's own disk stays as it was, until a server starts on it again."""
        folders = [self.folder / "store" / name for name in ("episodes", "keys")]
        for node in (self.nodes[0], self.nodes[2]):
            folders += [node.disk / "data" / n for n in ("episodes", "journal", "unconfirmed")]
        # `os.walk` passes over a folder that is deleted meanwhile, and `rglob` does not.
        found = (entry for each in folders for entry in os.walk(each))
        files = [f"{folder}/{name}" for folder, _, names in found for name in names]
        stats = self.stats()
        return files[:10] + [name for name in ("episodes", "sandboxes") if stats.get(name) != 0]

    def rewards_in_lake(self) -> dict[str, set[tuple[str, float | None]]]:
        """Every ending that any node has written, where a query would show only one."""
        endings = defaultdict(set)
        for row in pyarrow.parquet.read_table(self.folder / "store/lake/records").to_pylist():
            for record in map(json.loads, row["lines"].splitlines()):
                if record["record"] == "end":
                    reward = record["score"] and record["score"]["reward"]
                    endings[row["trajectory_id"]].add((record["time"], reward))
        return endings


async def _play(trial: Trial, options: argparse.Namespace) -> tuple[dict[str, Any], list[Played]]:
    calm, rough = (Players(trial.url, trial.token, options.think) for _ in range(2))
    started = time.monotonic()
    await calm.play(options.at_once, lambda: len(calm.played) < options.episodes)
    seconds = time.monotonic() - started
    faults = asyncio.create_task(
        asyncio.to_thread(trial.cause_faults, rough.played, options.at_once)
    )
    await rough.play(
        options.at_once, lambda: not faults.done() or len(rough.played) < options.episodes
    )
    await faults
    findings = {"calm": _summary(calm.played) | {"seconds": round(seconds)}}
    return findings | {"rough": _summary(rough.played)}, calm.played + rough.played


def _summary(played: list[Played]) -> dict[str, Any]:
    return {
        "episodes": len(played),
        "scored": Counter(each.client for each in played if each.reward is not None),
        "by_server": sorted(Counter(each.server for each in played if each.server).values()),
        "moved": sum(each.has_moved for each in played),
        "with_lost_steps": sum(each.has_lost_steps for each in played),
        "unscored": Counter(each.failure for each in played if each.reward is None),
    }


def _faults_of(played: list[Played], lake: dict[str, set[tuple[str, float | None]]]) -> list[str]:
    faults = [f"{each} has two endings" for each, endings in lake.items() if len(endings) > 1]
    for each in played:
        stored = [reward for _, reward in lake.get(each.trajectory_id or "", ())]
        if each.reward not in (1, None) or MiscountError.__name__ in (each.failure or ""):
            faults.append(f"{each} went wrong")
        elif each.reward is None and not each.failure:
            faults.append(f"{each} is unscored with no reason")
        elif each.trajectory_id and (not stored or each.reward not in (None, *stored)):
            faults.append(f"{each} has {stored} in the lake")
    return faults[:20]


def _run_inside(options: argparse.Namespace) -> bool:
    trial = Trial(build_network(), options.tasks)
    if options.then:
        command = [word.replace("{url}", trial.url) for word in options.then]
        subprocess.run(command, env=os.environ | {"ENVSERVER_TOKEN": trial.token}, check=True)
        _wait_for("the last reports", lambda: trial.stats().get("episodes") == 0)
        print(json.dumps(trial.fleet("status")))
        trial.fleet("down")
        return True
    findings, played = asyncio.run(_play(trial, options))
    deadline = time.monotonic() + WITHIN_S
    while (left := trial.leftovers()) and time.monotonic() < deadline:
        time.sleep(1)
    _tell("the clearing up")
    trial.fleet("down")
    alive = [trial.nodes[0], *trial.nodes[2:]]
    left += [f"process {pid}" for node in alive for pid in node.processes_called("--member")]
    left += [f"{node.address} looked outside" for node in alive if node.attempts_to_leave]
    findings["faults"] = _faults_of(played, trial.rewards_in_lake()) + left
    print(json.dumps(findings, indent=1))
    return not findings["faults"]


def _wait_for(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + WITHIN_S
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"It waited in vain for {what}.")
        time.sleep(0.2)
    _tell(what)


def _tell(what: str) -> None:
    print(f"{time.monotonic() - STARTED:4.0f} s: {what}", file=sys.stderr)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fleet_chaos", description=__doc__)
    parser.add_argument("--episodes", type=int, default=2000, help="In each of the two runs.")
    parser.add_argument("--at-once", type=int, default=32)
    parser.add_argument("--think", type=float, default=THINK_S, help="Seconds before each step.")
    parser.add_argument(
        "--then", nargs=argparse.REMAINDER, help="A command to run instead, with {url} in it."
    )
    parser.add_argument("--tasks", type=Path, help="To serve for that command.")
    options = parser.parse_args()
    if INSIDE in os.environ:
        return 0 if _run_inside(options) else 1
    # A short path, since Ray's sockets lie below it.
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="") as name:
        try:
            return isolated(Path(name), [sys.executable, "-m", __spec__.name, *sys.argv[1:]])
        finally:
            for folder in Path(name).glob("node*/data/sandboxes/*"):  # a killed server's cgroups
                remove_recorded(folder)


if __name__ == "__main__":
    sys.exit(main())

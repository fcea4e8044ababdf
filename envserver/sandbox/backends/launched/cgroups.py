"""Limits through cgroups of either version, always below the server's own."""

import contextlib
import json
import math
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from envserver.sandbox.limits import MIB, SandboxLimits
from envserver.sandbox.own_cgroups import UNIFIED, cpu_quota

CONTROLLERS = ("memory", "pids", "cpu")
CPU_PERIOD_US = 100_000
RECORD = "cgroups.json"
SERVER_GROUP = "envserver-self"
# Present only where the kernel accounts for swap.
SWAP_FILES = ("memory.memsw.limit_in_bytes", "memory.swap.max")


@dataclass(frozen=True)
class Parent:
    """The cgroup that holds one backend's sandboxes."""

    folder: Path
    version: int


class Cgroups:
    """The controllers that could be had. `record_in` remembers them for whoever cleans up."""

    def __init__(self, own: Mapping[str, Path], record_in: Path) -> None:
        self.parents: dict[str, Parent] = {}
        name = f"envserver-{record_in.name}"
        unified = _delegated(own[UNIFIED]) if UNIFIED in own else None
        candidates = [Parent(own[c] / name, 1) if c in own else None for c in CONTROLLERS]
        if unified is not None:
            candidates = [parent or Parent(unified / name, 2) for parent in candidates]
        folders = [str(parent.folder) for parent in candidates if parent]
        (record_in / RECORD).write_text(json.dumps(folders))

        for controller, parent in zip(CONTROLLERS, candidates, strict=True):
            if parent is not None and _claim(parent, controller):
                self.parents[controller] = parent
        # Version 1 refuses a quota above that of a group higher up.
        self._max_cpus = cpu_quota(own["cpu"]) if "cpu" in own else math.inf

    def launcher_options(self, sandbox: str, limits: SandboxLimits) -> list[str]:
        cpus = min(limits.cpus, self._max_cpus)
        options = []
        for parent in dict.fromkeys(self.parents.values()):
            # `tasks` moves one thread, which spares version 1 a machine-wide lock.
            members = "tasks" if parent.version == 1 else "cgroup.procs"
            options += ["--cgroup", f"{parent.folder}/{sandbox}"]
            options += ["--join", f"{parent.folder}/{sandbox}/{members}"]
        for controller, parent in self.parents.items():
            for file, value in _settings(controller, parent.version, limits, cpus).items():
                if file not in SWAP_FILES or (parent.folder / file).exists():
                    options += ["--set", f"{parent.folder}/{sandbox}/{file}", str(value)]
        return options

    def remove(self) -> None:
        """It needs no record, since the data folder may have been deleted by now."""
        for parent in self.parents.values():
            _remove_with_children(parent.folder)

    def memory_events(self, sandbox: str) -> str | None:
        """The file that counts a sandbox's `oom_kill`s."""
        if parent := self.parents.get("memory"):
            name = "memory.oom_control" if parent.version == 1 else "memory.events"
            return f"{parent.folder}/{sandbox}/{name}"
        return None

    def has_refused_a_process(self, sandbox: str) -> bool:
        with contextlib.suppress(KeyError, OSError):
            return (self.parents["pids"].folder / sandbox / "pids.events").read_text().split()[
                1
            ] != "0"
        return False


def remove_recorded(record_in: Path) -> None:
    """Remove the cgroups that were made for the owner of a folder."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        for folder in map(Path, json.loads((record_in / RECORD).read_text())):
            _remove_with_children(folder)


def _remove_with_children(parent: Path) -> None:
    deadline = time.monotonic() + 5  # a dead server's sandboxes may still be on their way out
    for group in [*filter(Path.is_dir, parent.glob("*")), parent]:
        while group.exists() and time.monotonic() < deadline:
            try:
                group.rmdir()
            except OSError:
                time.sleep(0.02)


def _settings(
    controller: str, version: int, limits: SandboxLimits, cpus: float
) -> Mapping[str, object]:
    memory = limits.memory_mb * MIB
    quota = int(cpus * CPU_PERIOD_US)
    match controller, version:
        case "memory", 1:
            return {"memory.limit_in_bytes": memory, "memory.memsw.limit_in_bytes": memory}
        case "memory", _:
            return {"memory.max": memory, "memory.swap.max": 0}
        case "cpu", 1:
            return {"cpu.cfs_quota_us": quota}
        case "cpu", _:
            return {"cpu.max": f"{quota} {CPU_PERIOD_US}"}
        case _:
            return {"pids.max": limits.processes}


def _claim(parent: Parent, controller: str) -> bool:
    try:
        parent.folder.mkdir(exist_ok=True)
        if parent.version == 2:
            (parent.folder / "cgroup.subtree_control").write_text(f"+{controller}")
    except OSError:
        return False
    return True


def _delegated(own: Path) -> Path | None:
    """The version 2 group in which we may make groups with limits, if there is one.

    A group with processes cannot pass controllers down. So where the server is alone in a group
    that it may write, it moves to a leaf. No other process is ever moved.
    """
    if own.name == SERVER_GROUP:
        return own.parent
    try:
        available = set((own / "cgroup.controllers").read_text().split()) & set(CONTROLLERS)
        if available & set((own / "cgroup.subtree_control").read_text().split()):
            return own  # the root group, which may hold both
        if not available or (own / "cgroup.procs").read_text().split() != [str(os.getpid())]:
            return None
        (own / SERVER_GROUP).mkdir(exist_ok=True)
        (own / SERVER_GROUP / "cgroup.procs").write_text("0")
        (own / "cgroup.subtree_control").write_text(" ".join(f"+{c}" for c in sorted(available)))
    except OSError:
        return None
    return own

"""The cgroups that this process is in, and the CPUs that they leave it."""

import contextlib
import math
import os
from pathlib import Path

UNIFIED = ""


def own_cgroups(proc: Path = Path("/proc/self")) -> dict[str, Path]:
    """Each version 1 controller's folder, and version 2's under the key `UNIFIED`."""
    try:
        memberships = (proc / "cgroup").read_text().splitlines()
        mounts = (proc / "mountinfo").read_text().splitlines()
    except OSError:
        return {}
    paths: dict[str, Path] = {}
    for line in memberships:
        _, controllers, path = line.split(":", 2)
        paths |= dict.fromkeys(controllers.split(","), Path(path))

    folders = {}
    for line in mounts:
        fields = line.split(" ")
        root, mount_point, kind, options = fields[3], fields[4], fields[-3], fields[-1]
        for controller in {"cgroup": options.split(","), "cgroup2": [UNIFIED]}.get(kind, []):
            if controller in paths and paths[controller].is_relative_to(root):
                folders[controller] = mount_point / paths[controller].relative_to(root)
    return folders


def usable_cpus(proc: Path = Path("/proc/self")) -> int:
    """By affinity and quota. A container on a large host has far fewer than `os.cpu_count`."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    groups = own_cgroups(proc)
    group = groups.get("cpu") or groups.get(UNIFIED)
    return math.ceil(min(cpus, cpu_quota(group))) if group else cpus


def cpu_quota(group: Path) -> float:
    """The CPUs that a group and those above it allow. Infinite where none has a quota."""
    cpus = math.inf
    for folder in [group, *group.parents]:
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                text = " ".join((folder / name).read_text() for name in names)
                quota, period = map(int, text.split())
                if quota > 0:
                    cpus = min(cpus, quota / period)
    return cpus

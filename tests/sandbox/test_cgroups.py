"""Finding and claiming cgroups.

The folders here are stand-ins: plain files laid out as the kernel would. They show what is read
and written, not that a kernel accepts it. `test_limits.py` shows that, for the host's version.
"""

import os

import pytest

from envserver.sandbox import SandboxLimits
from envserver.sandbox.backends.launched.cgroups import SERVER_GROUP, Cgroups
from envserver.sandbox.own_cgroups import UNIFIED, own_cgroups, usable_cpus

LIMITS = SandboxLimits(memory_mb=64, processes=10, cpus=0.5)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def fake_proc(folder, memberships, *mounts):
    lines = [
        f"30 20 0:26 {root} {folder / name} rw shared:4 - {kind} {kind} {options}"
        for root, name, kind, options in mounts
    ]
    return write(folder / "proc", {"cgroup": memberships, "mountinfo": "\n".join(lines)})


def unified_group(folder, controllers="cpu io memory pids", passed_down="", others=""):
    files = {
        "cgroup.controllers": controllers,
        "cgroup.subtree_control": passed_down,
        "cgroup.procs": f"{os.getpid()}\n{others}",
    }
    return write(folder / "scope", files)


def values(options, name):
    return [options[at + 1 : at + 3] for at, option in enumerate(options) if option == name]


def settings(cgroups, limits=LIMITS):
    options = cgroups.launcher_options("7", limits)
    return {os.path.basename(file): value for file, value in values(options, "--set")}


def test_own_groups_are_found_in_both_versions(tmp_path):
    proc = fake_proc(
        tmp_path,
        "3:cpu,cpuacct:/docker/abc/job\n2:memory:/a:b\n1:pids:/elsewhere\n0::/user.slice\n",
        ("/docker/abc", "cpu", "cgroup", "rw,cpu,cpuacct"),
        ("/", "memory", "cgroup", "rw,memory"),
        ("/docker/abc", "pids", "cgroup", "rw,pids"),
        ("/", "unified", "cgroup2", "rw"),
        ("/", "other", "ext4", "rw"),
    )
    assert own_cgroups(proc) == {
        "cpu": tmp_path / "cpu/job",
        "cpuacct": tmp_path / "cpu/job",
        "memory": tmp_path / "memory/a:b",
        UNIFIED: tmp_path / "unified/user.slice",
    }
    assert own_cgroups(tmp_path / "absent") == {}


@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        ({}, 8),
        ({"a/b/cpu.max": "max 100000\n"}, 8),
        ({"a/b/cpu.max": "150000 100000\n"}, 2),
        ({"a/b/cpu.max": "1000 100000\n"}, 1),
        ({"a/b/cpu.max": "6400000 100000\n"}, 8),
        ({"a/b/cpu.max": "max 100000\n", "a/cpu.max": "300000 100000\n"}, 3),
        ({"a/b/cpu.cfs_quota_us": "-1\n", "a/b/cpu.cfs_period_us": "100000\n"}, 8),
        ({"a/cpu.cfs_quota_us": "200000\n", "a/cpu.cfs_period_us": "50000\n"}, 4),
    ],
)
def test_usable_cpus_is_the_least_of_affinity_and_quotas(tmp_path, monkeypatch, files, cpus):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    write(tmp_path / "groups", files)
    if any("cfs" in name for name in files):
        proc = fake_proc(tmp_path, "1:cpu:/a/b", ("/", "groups", "cgroup", "rw,cpu"))
    else:
        proc = fake_proc(tmp_path, "0::/a/b", ("/", "groups", "cgroup2", "rw"))
    assert usable_cpus(proc) == cpus


def test_a_server_alone_in_its_group_moves_to_a_leaf(tmp_path):
    own = unified_group(tmp_path)
    cgroups = Cgroups({UNIFIED: own}, tmp_path)
    assert (own / SERVER_GROUP / "cgroup.procs").read_text() == "0"
    assert (own / "cgroup.subtree_control").read_text() == "+cpu +memory +pids"

    sandbox = f"{own}/envserver-{tmp_path.name}/7"
    options = cgroups.launcher_options("7", LIMITS)
    assert [folder for folder, _ in values(options, "--cgroup")] == [sandbox]
    assert [file for file, _ in values(options, "--join")] == [f"{sandbox}/cgroup.procs"]
    assert cgroups.memory_events("7") == f"{sandbox}/memory.events"
    assert settings(cgroups) == {
        "memory.max": "67108864",
        "pids.max": "10",
        "cpu.max": "50000 100000",
    }


def test_swap_is_denied_where_the_kernel_counts_it(tmp_path):
    cgroups = Cgroups({UNIFIED: unified_group(tmp_path)}, tmp_path)
    write(cgroups.parents["memory"].folder, {"memory.swap.max": "max"})
    assert settings(cgroups)["memory.swap.max"] == "0"


def test_a_second_backend_uses_the_group_that_the_server_left(tmp_path):
    own = unified_group(tmp_path)
    assert Cgroups({UNIFIED: own / SERVER_GROUP}, tmp_path).parents["pids"].folder.parent == own


def test_a_group_that_passes_controllers_down_is_used_as_it_is(tmp_path):
    own = unified_group(tmp_path, passed_down="cpu memory pids", others="1\n")
    assert set(Cgroups({UNIFIED: own}, tmp_path).parents) == {"cpu", "memory", "pids"}
    assert not (own / SERVER_GROUP).exists()


@pytest.mark.parametrize("group", [{"others": "1\n"}, {"controllers": "hugetlb"}])
def test_a_shared_or_useless_group_is_left_alone(tmp_path, group):
    own = unified_group(tmp_path, **group)
    before = {file: file.read_text() for file in own.iterdir()}
    assert Cgroups({UNIFIED: own}, tmp_path).parents == {}
    assert {file: file.read_text() for file in own.iterdir()} == before


def test_a_controller_that_cannot_be_had_is_left_out(tmp_path):
    own = {"pids": write(tmp_path / "pids", {"tasks": ""}), "memory": tmp_path / "absent"}
    assert settings(Cgroups(own, tmp_path)) == {"pids.max": "10"}

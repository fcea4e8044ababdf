"""Choosing and opening the namespace backend on hosts that lack something."""

import contextlib
import os
import secrets
import shutil
import sys
from pathlib import Path

import pytest

from envserver.sandbox import SandboxError, SandboxLimits, start_sandbox
from envserver.sandbox.backends import open_backend
from envserver.sandbox.backends.launched import launcher
from envserver.sandbox.backends.namespace import NamespaceBackend
from envserver.sandbox.own_cgroups import own_cgroups
from tests.sandbox.support import Sandboxes, host_cgroups, output, root_only

ordinary_only = pytest.mark.skipif(os.geteuid() == 0, reason="no folder is closed to root")


async def test_auto_opens_a_backend_that_says_how_each_limit_is_held(tmp_path, images):
    with contextlib.closing(await open_backend("auto", tmp_path, images)) as backend:
        assert backend.name == "namespace"
        assert set(backend.enforcement) == {"memory", "processes", "cpu", "disk"}
        with contextlib.closing(NamespaceBackend(tmp_path, [], images, cgroups={})) as other:
            assert other.image_digest == backend.image_digest
            assert "For cgroups" in other.enforcement["memory"].shortfall


async def test_an_unknown_backend_is_refused_with_the_choices(tmp_path, images):
    with pytest.raises(SandboxError, match=r"'jail'.*auto, namespace"):
        await open_backend("jail", tmp_path, images)


async def test_a_secret_that_cannot_be_hidden_is_refused(tmp_path, images):
    with pytest.raises(SandboxError, match="need /usr"):
        await open_backend("namespace", tmp_path, images, [Path("/usr")])
    assert list(tmp_path.iterdir()) == []


async def test_the_launchers_complaint_arrives_whole(tmp_path, images):
    folder = tmp_path / ("long" * 30)
    with contextlib.closing(NamespaceBackend(folder, [], images)) as backend:
        (image,) = folder.glob("*/image")
        await (await start_sandbox(backend, SandboxLimits())).close()  # which may read the image
        image.rename(image.with_name("moved"))
        for _ in range(10):
            with pytest.raises(SandboxError, match=r"opening .*root: No such file or directory"):
                await start_sandbox(backend, SandboxLimits())


async def test_a_launcher_that_cannot_start_leaves_nothing(tmp_path, images, monkeypatch):
    monkeypatch.setattr(launcher, "LAUNCHER", tmp_path / "absent")
    with contextlib.closing(NamespaceBackend(tmp_path, [], images)) as backend:
        before = set(tmp_path.glob("*/*"))
        with pytest.raises(SandboxError, match="Could not start"):
            await start_sandbox(backend, SandboxLimits())
        assert set(tmp_path.glob("*/*")) == before


@ordinary_only
async def test_folders_that_the_user_cannot_enter_are_passed_over(tmp_path, images, monkeypatch):
    another_users = tmp_path / secrets.token_hex(6)
    another_users.mkdir(mode=0)
    monkeypatch.setattr(sys, "path", [*sys.path, str(another_users / "packages")])
    try:
        (await open_backend("auto", tmp_path, images)).close()
        assert list(tmp_path.iterdir()) == [another_users]
    finally:
        another_users.rmdir()


@root_only
async def test_root_gets_version_1_cgroups_where_they_are_writable(tmp_path, images):
    if not os.access(own_cgroups().get("memory", "/absent"), os.W_OK):
        pytest.skip("this host has no writable version 1 cgroups")
    with contextlib.closing(NamespaceBackend(tmp_path, [], images)) as backend:
        assert backend.enforcement["memory"].how == "cgroup v1"
        assert host_cgroups(*tmp_path.iterdir())


@root_only
async def test_a_server_with_less_cpu_than_the_limit_still_starts_sandboxes(tmp_path, images):
    if not os.access(own_cgroups().get("cpu", "/absent"), os.W_OK):
        pytest.skip("this host has no writable version 1 cgroups")
    group = own_cgroups()["cpu"] / f"envserver-test-{secrets.token_hex(4)}"
    group.mkdir()
    try:
        (group / "cpu.cfs_quota_us").write_text("50000")
        with contextlib.closing(
            NamespaceBackend(tmp_path, [], images, cgroups={"cpu": group})
        ) as backend:
            async with Sandboxes(backend, tmp_path) as sandboxes:
                assert await output(await sandboxes.start(cpus=1), "echo ok") == "ok\n"
    finally:
        group.rmdir()


def test_cgroups_are_removed_even_if_the_folder_was_deleted_first(tmp_path, images):
    backend = NamespaceBackend(tmp_path / "sandboxes", [], images)
    groups = [parent.folder for parent in backend._cgroups.parents.values()]
    if not groups:
        backend.close()
        pytest.skip("no cgroups can be made here")
    shutil.rmtree(tmp_path / "sandboxes")
    backend.close()
    assert not any(group.exists() for group in groups)

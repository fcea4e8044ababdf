"""The namespace backend's other ways. Here it is told what is missing; `tests/hosts` lacks it."""

import contextlib
import re
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from envserver.sandbox import Disk, SandboxError, SandboxLimits, SandboxSpec, start_sandbox
from envserver.sandbox.backends.launched import features
from envserver.sandbox.backends.namespace import NamespaceBackend
from envserver.sandbox.errors import ImageError, LostFilesError
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.images import host
from envserver.sandbox.images.host_mounts import Mount
from envserver.sandbox.images.importing import import_image
from envserver.sandbox.limits import MIB
from tests.images.making import busybox_layer, entry, layer, write_layout
from tests.sandbox.support import Sandboxes, output, root_only
from tests.sandbox.test_disks import run_on, snapshot
from tests.sandbox.test_isolation import assert_outcomes, assert_refused


@pytest.fixture
def without(monkeypatch, tmp_path, images):
    """Opens a backend that lacks these too."""
    probe = features._probe
    with contextlib.ExitStack() as stack:

        def without(*names, reason="taken away"):
            added = dict.fromkeys(names, reason)
            monkeypatch.setattr(features, "_probe", lambda folder: probe(folder) | added)
            backend = NamespaceBackend(tmp_path / "sandboxes", [], images)
            return stack.enter_context(contextlib.closing(backend))

        yield without
    remove_tree(tmp_path)


@pytest.fixture
def with_overlays(without):
    if (backend := without()).has_read_only_images:
        pytest.skip("this host has no overlays")
    return backend


@pytest.fixture
def image(images, tmp_path):
    files = layer(
        entry("app/given", content=b"given\n"), entry("app/large", content=bytes(3 * MIB))
    )
    layout = write_layout(tmp_path / "layout", busybox_layer(), files, WorkingDir="/app")
    return import_image(images, str(layout), "with-a-large-file")


async def test_without_overlays_each_sandbox_changes_only_its_own_copy(without, image, tmp_path):
    async with Sandboxes(without("upper layers"), tmp_path) as sandboxes:
        spec = SandboxSpec(image)
        first = await sandboxes.start(spec=spec, disk_mb=4)
        await output(first, "echo more >>given; head -c 3000000 /dev/zero >new; touch /tmp/a ~/a")
        for path in ("/a", "/etc/passwd", "/usr/bin/busybox", "/opt/envserver/a"):
            assert re.search("Read-only|denied", (await first.run(f"touch {path}")).text)
        assert await output(first, "cat given") == "given\nmore\n"
        for scratch in (False, True):
            second = await sandboxes.start(spec=spec, scratch=scratch)
            assert await output(second, "cat given; ls /tmp; ls") == "given\ngiven\nlarge\n"
        with pytest.raises(ImageError, match=r"copy of 3 MiB.*disk_mb"):
            await sandboxes.start(spec=spec, disk_mb=2)


async def test_without_overlays_root_is_refused_with_the_cause(without):
    backend = without("upper layers")
    with pytest.raises(SandboxError, match=r"not offer root\. .*so images are read-only"):
        await start_sandbox(backend, SandboxLimits(), spec=SandboxSpec(root=True))


async def test_files_go_on_only_in_the_form_that_they_have(with_overlays, without, tmp_path):
    with_copies = without("overlays")
    for own, other in [(with_overlays, with_copies), (with_copies, with_overlays)]:
        disk, saved = Disk(tmp_path / f"disk of {own.form}"), tmp_path / f"layer of {own.form}"
        await run_on(own, disk, "echo kept >a")
        await snapshot(own, disk, saved)
        for each in (disk, Disk(tmp_path / f"fork of {own.form}", [saved])):
            with pytest.raises(LostFilesError, match=r"on a host that had (no )?overlays"):
                await run_on(other, each, "true")
            assert await run_on(own, each, "cat a") == "kept\n"


@pytest.mark.parametrize("workdir", ["/app/link/canary", "/app/link/new/new", "/app/link", "/srv"])
async def test_copies_do_not_pass_to_an_image_with_other_folders(
    without, images, tmp_path, workdir
):
    def working_in(folder, name):
        layout = write_layout(tmp_path / name, busybox_layer(), WorkingDir=folder)
        return SandboxSpec(import_image(images, str(layout), name))

    (tmp_path / "host/canary").mkdir(parents=True)
    backend, disk = without("overlays"), Disk(tmp_path / "disk")
    async with Sandboxes(backend, tmp_path) as sandboxes:
        sandbox = await sandboxes.start(spec=working_in("/app", "first"), disk=disk)
        await output(sandbox, f"ln -s {tmp_path}/host link")
        await snapshot(backend, disk, tmp_path / "layer", sandbox=sandbox)
        fork = Disk(tmp_path / "fork", [tmp_path / "layer"])
        with pytest.raises(ImageError, match="cannot pass to another image or user"):
            await sandboxes.start(spec=working_in(workdir, "second"), disk=fork)
    assert list((tmp_path / "host").rglob("*")) == [tmp_path / "host/canary"]


async def test_a_link_cannot_take_the_place_of_a_mount_in_a_copy(
    without, images, tmp_path, monkeypatch
):
    """At the next start the mount would cover that link, and what it hides would not be found."""
    without("overlays")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as top:
        (secret := Path(top, "above/packages/secret")).mkdir(parents=True)
        (secret / "canary").write_text("the canary sings")
        Path(top).chmod(0o755)
        mounts = [Mount(secret.parent, True, None), Mount(secret, False, secret.parent)]
        plan = host.plan_mounts
        monkeypatch.setattr(host, "plan_mounts", lambda secrets: [*plan(secrets), *mounts])
        backend, disk = without("overlays"), Disk(tmp_path / "disk")
        await run_on(
            backend, disk, f"cd {top}; mv above moved; mkdir above; ln -s . above/packages"
        )
        assert await run_on(backend, disk, f"find {top} -name canary") == ""


async def test_files_go_on_whatever_else_is_missing(without, tmp_path):
    first, second = without(), without("IPC namespaces", "UTS namespaces", "cgroup namespaces")
    await run_on(first, Disk(tmp_path / "disk"), "echo kept >a")
    await snapshot(first, Disk(tmp_path / "disk"), tmp_path / "layer")
    assert await run_on(second, Disk(tmp_path / "fork", [tmp_path / "layer"]), "cat a") == "kept\n"


async def test_without_network_and_ipc_namespaces_neither_is_shared(
    with_overlays, without, tmp_path
):
    backend = without("network namespaces", "IPC namespaces")
    serve = "s = socket.create_server(('127.0.0.1', 80)); socket.create_connection(s.getsockname())"
    with socket.create_server(("127.0.0.1", 0)) as hosts:
        async with Sandboxes(backend, tmp_path) as sandboxes:
            for root in [False] if "root" in backend.lacks else [False, True]:
                sandbox = await sandboxes.start(spec=SandboxSpec(root=root))
                if "network" not in backend.lacks:
                    await assert_outcomes(sandbox, {serve: "allowed"})
                await assert_refused(
                    sandbox,
                    f"socket.create_connection({hosts.getsockname()})",
                    "socket.socket(type=socket.SOCK_DGRAM)",
                )
                # Unfiltered, this size gives another error, and makes nothing.
                share = "libc.shmget(0, 0, 0); raise OSError(ctypes.get_errno(), '')"
                await assert_outcomes(sandbox, {share: "EPERM"})


async def test_without_terminals_asking_for_one_is_a_fault_of_the_host(without):
    async with await start_sandbox(without("terminals"), SandboxLimits()) as sandbox:
        with pytest.raises(OSError, match="no terminals") as raised:
            await sandbox.spawn("true", tty=True)
        assert isinstance(raised.value, SandboxError)
        assert await output(sandbox, "ls /dev/pts") == ""


@pytest.mark.parametrize(
    ("name", "reason", "said"),
    [
        ("pid namespaces", "taken away", "max_pid_namespaces"),
        ("proc", "taken away", "systempaths=unconfined"),
        ("upper layers", "mounting: No space left on device", "No space left"),
        ("mount namespaces", "making namespaces: No space left on device", "No space left"),
        ("network namespaces", "making namespaces: Cannot allocate memory", "Cannot allocate"),
    ],
)
def test_what_cannot_be_made_up_for_is_refused(without, tmp_path, name, reason, said):
    with pytest.raises(SandboxError, match=said):
        without(name, reason=reason)
    assert list((tmp_path / "sandboxes").iterdir()) == []


@root_only
def test_the_hosts_root_as_the_only_id_is_refused():
    asking = "from envserver.sandbox.ids import host_ids; host_ids()"
    command = ["unshare", "--map-root-user", sys.executable, "-c", asking]
    assert b"only the id of the host's root" in subprocess.run(command, capture_output=True).stderr

"""What is said of a backend that is unavailable, and what `auto` does then."""

import contextlib
import os

import pytest

from envserver.sandbox import SandboxError, programs
from envserver.sandbox.backends import open_backend
from envserver.sandbox.backends.chroot import ChrootBackend
from envserver.sandbox.backends.namespace import NamespaceBackend
from envserver.sandbox.backends.process import backend as process
from envserver.sandbox.backends.qemu import templates


@pytest.fixture
def without(monkeypatch, tmp_path):
    """Takes something away from this host."""

    def refuse(*_):
        raise SandboxError("Taken away.")

    def without(*parts):
        if "namespaces" in parts:
            monkeypatch.setattr(NamespaceBackend, "start", refuse)
        if "chroot" in parts:
            monkeypatch.setattr(ChrootBackend, "start", refuse)
        if "landlock" in parts:
            monkeypatch.setattr(process, "LANDLOCK_CREATE_RULESET", 100_000)
        if "engine" in parts:
            monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
        if "kernel" in parts:
            monkeypatch.setenv("ENVSERVER_KERNEL", str(tmp_path / "absent"))
        if "programs" in parts:
            monkeypatch.setattr(programs.shutil, "which", lambda *_, **__: None)

    return without


async def test_auto_goes_down_its_list_and_never_ends_in_no_isolation(tmp_path, images, without):
    without("namespaces")
    with contextlib.closing(await open_backend("auto", tmp_path, images)) as backend:
        assert backend.name == ("chroot" if os.geteuid() == 0 else "process")
    without("chroot")
    with contextlib.closing(await open_backend("auto", tmp_path, images)) as backend:
        assert backend.name == "process"
    without("landlock", "engine")
    reasons = r"namespace .*Taken away.*process .*Add `landlock`.*docker .*apt install docker\.io"
    with pytest.raises(SandboxError, match=reasons):
        await open_backend("auto", tmp_path, images)


@pytest.mark.slow
async def test_auto_takes_docker_last(tmp_path, images, without, provide):
    without("namespaces", "chroot", "landlock")
    with (
        provide("docker"),
        contextlib.closing(await open_backend("auto", tmp_path, images)) as last,
    ):
        assert last.name == "docker"


@pytest.mark.parametrize(
    ("name", "absent", "remedy"),
    [
        ("gvisor", "programs", "apt install runsc"),
        ("vm", "programs", "apt install qemu-system-x86"),
        pytest.param("microvm", "kernel", "apt install linux-image", marks=pytest.mark.slow),
    ],
)
async def test_what_is_missing_is_named_with_its_package(
    tmp_path, images, without, name, absent, remedy
):
    without(absent)
    with pytest.raises(SandboxError, match=f"The {name} backend is unavailable.*{remedy}"):
        await open_backend(name, tmp_path, images)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
async def test_kvm_is_used_only_if_a_machine_boots_on_it(tmp_path, images, provide, monkeypatch):
    monkeypatch.setattr(templates, "may_have_kvm", lambda: True)
    monkeypatch.setattr(templates, "KVM_BOOT_S", 0.01)
    with provide("microvm"):
        backend = await open_backend("microvm", tmp_path, images)
    backend.close()
    assert "emulated" in backend.remark

"""Backends from another distribution, which is a real dist-info on the path."""

import contextlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from envserver.cli import diagnosis
from envserver.sandbox import Disk, SandboxError, SandboxLimits, SandboxSpec, start_sandbox
from envserver.sandbox.backends import backend_class, backend_names, open_backend
from envserver.sandbox.backends.namespace import NamespaceBackend
from envserver.sandbox.starting import take_layer
from tests.command_line import run_envserver
from tests.programs import need_program

OURS = ["namespace", "chroot", "process", "docker", "gvisor", "microvm", "vm"]
# `auto` meets the faulty ones first, since their names come before "unshare".
ENTRY_POINTS = """
[envserver.backends]
absent = no_such_module:Backend
crashing = faulty_backends:Crashing
exiting = exiting_backend:Backend
function = os:getcwd
misnamed = envserver_unshare:UnshareBackend
namespace = faulty_backends:Crashing
open = faulty_backends:Open
unshare = envserver_unshare:UnshareBackend
"""
FAULTY = """
from envserver_unshare import UnshareBackend

class Crashing(UnshareBackend):
    name = "crashing"

    async def start(self, request):
        raise KeyError("token")

class Open(UnshareBackend):
    name = "open"
    isolates = False
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    need_program("unshare", "util-linux")
    site = Path(shutil.copytree(Path(__file__).with_name("plugin"), tmp_path / "site"))
    (record := site / "envserver_unshare-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: envserver-unshare\nVersion: 1\n")
    (record / "entry_points.txt").write_text(ENTRY_POINTS)
    (site / "faulty_backends.py").write_text(FAULTY)
    (site / "exiting_backend.py").write_text("raise SystemExit('No licence.')")
    monkeypatch.syspath_prepend(site)
    return site


@pytest.fixture
def without_ours(monkeypatch):
    def refuse(*_):
        raise SandboxError("Taken away.")

    for name in ("namespace", "chroot", "process", "docker"):
        monkeypatch.setattr(backend_class(name), "__init__", refuse)


@pytest.mark.parametrize(("policy", "reward"), [("oracle", 1), ("noop", 0)])
def test_a_plugin_plays_and_grades_episodes(site, tmp_path, policy, reward):
    arguments = ["run", "coding", "-n", 2, "--backend", "unshare", "--policy", policy, "--json"]
    result = run_envserver(tmp_path / "data", *arguments, PYTHONPATH=str(site))
    assert result.returncode == 0, result.stderr
    run = json.loads(result.stdout)
    assert (run["backend"], run["episodes"], run["mean_reward"]) == ("unshare", 2, reward)


async def test_a_plugin_is_asked_for_no_capability_that_it_does_not_declare(site, tmp_path, images):
    (secret := tmp_path / "secret").write_text("the host's")
    with contextlib.closing(await open_backend("unshare", tmp_path / "all", images)) as backend:
        disk = Disk(tmp_path / "disk")
        async with await start_sandbox(backend, SandboxLimits(), disk=disk) as sandbox:
            assert (await sandbox.run(f"id -u; test ! -e {secret}")).text == "1000\n"
            with pytest.raises(SandboxError, match="unshare backend does not offer file snapshots"):
                await take_layer(backend, disk, sandbox, tmp_path / "layer", 1 << 20)
        for field, value in {"root": True, "allowed_hosts": ("example.invalid",)}.items():
            with pytest.raises(SandboxError, match=r"does not offer \w+\. Use another backend"):
                await start_sandbox(backend, SandboxLimits(), spec=SandboxSpec(**{field: value}))


def test_plugins_come_after_ours_and_cannot_take_their_names(site):
    assert backend_names()[: len(OURS)] == OURS
    assert {"absent", "unshare"} <= set(backend_names()[len(OURS) :])
    assert backend_class("namespace") is NamespaceBackend


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("unshar", r"Unknown backend 'unshar'\. Choose from: auto, namespace, .*, unshare"),
        ("absent", "no_such_module:Backend could not be loaded: ModuleNotFoundError"),
        ("exiting", "could not be loaded: SystemExit: No licence"),
        ("function", "os:getcwd is not a subclass"),
        ("misnamed", "must have `name = 'misnamed'`"),
        ("crashing", "The crashing backend is broken. KeyError: 'token'"),
    ],
)
async def test_a_faulty_plugin_is_named_with_its_fault(site, tmp_path, images, name, message):
    with pytest.raises(SandboxError, match=message):
        await open_backend(name, tmp_path / "all", images)
    assert list(tmp_path.glob("all/*")) == []


async def test_auto_passes_faulty_and_unisolated_plugins(site, tmp_path, images, without_ours):
    with contextlib.closing(await open_backend("auto", tmp_path / "all", images)) as backend:
        assert backend.name == "unshare"
    points = site / "envserver_unshare-1.dist-info/entry_points.txt"
    points.write_text(ENTRY_POINTS.rpartition("unshare = ")[0])
    with pytest.raises(SandboxError, match="The open backend does not isolate"):
        await open_backend("auto", tmp_path / "all", images)


async def test_an_unisolated_backend_is_used_by_name_with_a_warning(site, tmp_path, images, caplog):
    (await open_backend("open", tmp_path / "all", images)).close()
    assert "The open backend does not isolate" in caplog.text


async def test_doctor_reports_each_plugin(site, tmp_path, monkeypatch):
    monkeypatch.setattr(diagnosis, "installed_environments", list)
    found = (await diagnosis.diagnose(tmp_path / "data", ["crashing", "open", "unshare"])).backends
    seen = [(each.available, each.isolates) for each in found.values()]
    assert seen == [(False, False), (True, False), (True, True)]
    assert not found["unshare"].can["network"].available


def test_only_the_chosen_backend_is_imported(site):
    program = (
        "import sys; from envserver.sandbox.backends import backend_class, backend_names; "
        "backend_names(); backend_class('namespace'); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=site, text=True).split()
    assert "envserver.sandbox.backends.namespace" in loaded
    assert not {"docker", "envserver.sandbox.backends.qemu", "envserver_unshare"} & set(loaded)

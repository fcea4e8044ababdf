"""Builds and runs our Dockerfiles on an engine of their own, which has no network."""

import contextlib
import ctypes
import functools
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from envserver.environment.loading import load_environment
from envserver.sandbox.engine import connect_engine
from tests.engine import docker_engine
from tests.hub.stand_in_space import BuildError, StartError
from tests.leftovers import processes_with_variable, wait_for
from tests.programs import need_program

PROJECT = Path(__file__).parents[2]
APT_SOURCES = [Path("/etc/apt/sources.list.d/debian.sources"), Path("/etc/apt/sources.list")]
NETWORK_NAMESPACE = 0x40000000
MEMORY = "/dev/shm"
ROOM_FOR_BUILDS = 8 << 30
LEFT_OUT_OF_BASE = ("doc", "info", "locale", "man")
# Most of what is installed is never imported, so it need not be compiled.
PIP_SETTINGS = "[global]\nno-index = yes\nfind-links = /wheels\ncompile = no\n"
# mmdebstrap runs it outside the new system, which is $1.
FILL_ARCHIVE = """set -e
mkdir -p "$1/debs/partial"
APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get install -qq --download-only --no-install-recommends \\
    -o Dir::Cache::archives="$1/debs" -o APT::Sandbox::User=root {}
cd "$1/debs"
dpkg-scanpackages . >Packages
rm -f "$1"/etc/apt/sources.list.d/*
echo 'deb [trusted=yes] file:/debs ./' >"$1/etc/apt/sources.list"
"""
BASE = "python:{}.{}-slim".format(*sys.version_info)
# Runs its arguments under one more filter, by which the kernel seems to lack Landlock.
WITHOUT_LANDLOCK = """
import ctypes, errno, os, struct, sys
load_number, if_landlock, allow = (0x20, 0, 0, 0), (0x15, 0, 1, 444), (6, 0, 0, 0x7FFF0000)
rules = [load_number, if_landlock, (6, 0, 0, 0x50000 | errno.ENOSYS), allow]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(code))) == 0
os.execvp(sys.argv[1], sys.argv[1:])
"""
# The image's own check, only more often.
HEALTH_CHECK = {"interval": 2 * 10**9}  # nanoseconds


@contextlib.contextmanager
def engine_with_base(cache):
    """Builds write and delete gigabytes of small files, so they are in memory if there is room."""
    with pytest.MonkeyPatch.context() as patch:
        if _has_room_in_memory():
            patch.setattr(tempfile, "tempdir", MEMORY)
        with docker_engine() as address:
            patch.setenv("DOCKER_HOST", address)
            base = cache.get("tests", "debian", _write_base) / "base.tar"
            with connect_engine() as engine:
                patch.undo()
                engine.import_image_from_file(str(base), *BASE.split(":"))
                yield engine, address


def _has_room_in_memory():
    memory = os.statvfs(MEMORY)
    holds_a_system = not memory.f_flag & (os.ST_NOEXEC | os.ST_NODEV)
    return holds_a_system and memory.f_bavail * memory.f_frsize > ROOM_FOR_BUILDS


def _write_base(folder):
    """The host's release of Debian with Python, and folders in place of the two package indexes."""
    debian = [need_program("mmdebstrap"), "--quiet", "--variant=apt", "--mode=root"]
    debian += ["--include=python3-venv,python3-dev,passwd", "--dpkgopt=force-unsafe-io"]
    debian += [f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in LEFT_OUT_OF_BASE]
    bundled = [load_environment(name).definition for name in ("browser", "coding")]
    packages = ["musl-tools", "hello", *(p for each in bundled for p in each.system_packages)]
    debian += [f"--customize-hook={FILL_ARCHIVE.format(' '.join(packages))}"]
    release = subprocess.check_output(". /etc/os-release; echo $VERSION_CODENAME", shell=True)
    sources = next(filter(Path.exists, APT_SOURCES))
    making = ["unshare", "--mount", *debian, release.strip(), folder / "base.tar", sources]
    variables = {**os.environ, "TMPDIR": tempfile.gettempdir()}
    subprocess.run(making, check=True, stdin=subprocess.DEVNULL, env=variables)

    settings = tomllib.loads((PROJECT / "pyproject.toml").read_text())
    extras = settings["project"]["optional-dependencies"]
    wanted = [*settings["project"]["dependencies"], *settings["build-system"]["requires"]]
    wanted += [*extras["browser"], "miniwob", *extras["reasoning"], "setuptools", "wheel"]
    wanted += load_environment("office").definition.sandbox_packages
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--prefer-binary"]
    download += ["--constraint", PROJECT / "constraints.txt"]
    subprocess.run([*download, "--dest", folder / "wheels", *wanted], check=True)
    (folder / "pip.conf").write_text(PIP_SETTINGS)
    with tarfile.open(folder / "base.tar", "a") as archive:
        archive.add(folder / "wheels", "wheels")
        archive.add(folder / "pip.conf", "etc/pip.conf")
    shutil.rmtree(folder / "wheels")


@contextlib.contextmanager
def built_and_run(engine, folder, variables, entrypoint=None):
    """With Docker's default settings. Gives the way to connect to it, once it is healthy."""
    log, image = "", None
    for event in engine.build(str(folder), buildargs={"BASE": BASE}, rm=True, decode=True):
        log += event.get("stream", "") + event.get("error", "")
        image = event.get("aux", {}).get("ID", image)
        if "error" in event:
            raise BuildError(log)
    mark = secrets.token_hex(8)
    container = engine.create_container(
        image,
        environment={**variables, "TEST_MARK": mark},
        healthcheck=HEALTH_CHECK,
        entrypoint=entrypoint,
        command=engine.inspect_image(image)["Config"]["Cmd"],
    )
    try:
        engine.start(container)

        def state():
            return engine.inspect_container(container)["State"]

        wait_for(lambda: not state()["Running"] or state()["Health"]["Status"] == "healthy", 600)
        if not state()["Running"]:
            raise StartError(engine.logs(container).decode())
        server = min(processes_with_variable(f"TEST_MARK={mark}"))
        assert Path(f"/proc/{server}").stat().st_uid == 1000
        yield functools.partial(_connect_inside, server)
    finally:
        engine.remove_container(container, force=True, v=True)


def _connect_inside(pid):
    def connect():
        with open(f"/proc/{pid}/ns/net") as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), NETWORK_NAMESPACE) == 0
        return socket.create_connection(("127.0.0.1", 8000))

    with ThreadPoolExecutor(1) as thread:  # only that thread changes its network
        return thread.submit(connect).result()

"""Helpers for the sandbox tests: waiting without guessing a time, and looking at the host."""

import asyncio
import contextlib
import os
import secrets
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest

import envserver.sandbox
from envserver.sandbox import SandboxError, SandboxLimits, start_sandbox
from envserver.sandbox.backends.qemu import VmBackend
from envserver.sandbox.own_cgroups import own_cgroups
from envserver.sandbox.starting import DEFAULT_SPEC
from tests.programs import missing, need_program

GUEST_SOURCES = sorted(Path(envserver.sandbox.__file__).parent.glob("guest/*.c"))
# Reached only when a test is about to fail, so it can be generous.
PATIENCE_S = 60
# Their commands are not processes of the host.
WITH_OWN_KERNEL = ("gvisor", "microvm", "vm")

# It owns the kernel's files. The id 0 of a user namespace may be an ordinary user's.
HOSTS_ROOT = os.stat("/proc/version").st_uid

root_only = pytest.mark.skipif(
    os.geteuid() != 0 or HOSTS_ROOT != 0, reason="only root can set this up"
)


class VmOnOwnDisk(VmBackend):
    """With a user's disk as its default image."""

    def __init__(self, folder, secrets, images, disk):
        super().__init__(folder, secrets, images)
        self._disk = disk

    async def start(self, request):
        spec = replace(request.spec, image=request.spec.image or self._disk)
        return await super().start(replace(request, spec=spec))


class Sandboxes:
    """Starts sandboxes for one test. Closing fails if a guest died or a sanitizer spoke."""

    def __init__(self, backend, folder):
        self._backend = backend
        self._folder = folder
        self._started = []

    async def start(self, *, scratch=False, spec=DEFAULT_SPEC, disk=None, **limits):
        sandbox = await start_sandbox(
            self._backend, SandboxLimits(**limits), spec=spec, scratch=scratch, disk=disk
        )
        self._started.append(sandbox)
        return sandbox

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        problems = []
        for sandbox in self._started:
            try:
                await sandbox.usage()
            except SandboxError as error:
                if "has been closed" not in str(error):
                    problems.append(str(error))
        reports = self._folder.glob("*/*/upper/var/tmp/sanitizer-report*")
        problems += [report.read_text() for report in reports]
        for sandbox in self._started:
            await sandbox.close()
        assert not problems, "\n".join(problems)


def build_sanitized_guest(output, sources=GUEST_SOURCES):
    compile_ = [
        need_program("gcc"),
        *("-std=gnu11", "-D_GNU_SOURCE", "-g", "-Wall", "-Wextra", "-Werror"),
        *("-fsanitize=address,undefined", "-fno-sanitize-recover=all"),
        # As shared libraries, the two do not both heed `log_path`.
        *("-static-libasan", "-static-libubsan"),
    ]
    options = Path(__file__).with_name("sanitizer_options.c")
    built = subprocess.run(
        [*compile_, *sources, options, "-o", output], capture_output=True, text=True
    )
    if "cannot find" in built.stderr:
        missing("gcc's sanitizer libraries are not installed")
    assert built.returncode == 0, built.stderr
    return output


def host_lacks(backend, feature):
    """Whether the backend says so, by a name in `launched/features.py`."""
    return feature in getattr(backend, "missing_features", ())


async def eventually(check):
    """Wait until `check`, which may be asynchronous, gives something true."""
    deadline = time.monotonic() + PATIENCE_S
    while True:
        value = check()
        if value := await value if asyncio.iscoroutine(value) else value:
            return value
        assert time.monotonic() < deadline, "It never happened."
        await asyncio.sleep(0.01)


async def wait_for_processes(sandbox, count):
    async def reached():
        return (await sandbox.usage()).processes == count

    await eventually(reached)


async def output(sandbox, command, **options):
    """The standard output of a command that has to succeed."""
    result = await sandbox.run(command, **options)
    assert result.exit_code == 0, result.text
    return result.stdout.decode()


def python(source, *arguments):
    return ["python", "-IS", "-c", source, *map(str, arguments)]


async def read_until(stream, marker):
    data = b""
    async with asyncio.timeout(PATIENCE_S):
        while marker not in data:
            chunk = await stream.read()
            assert chunk, f"It ended after {data!r}."
            data += chunk
    return data


async def read_all(stream):
    data = bytearray()
    async with asyncio.timeout(PATIENCE_S):
        while chunk := await stream.read():
            data += chunk
    return bytes(data)


def unique_sleep():
    """A command that can be told from every other on the host, and that ends by itself."""
    return f"sleep 120.{secrets.randbelow(10**12)}"


def host_pids(words):
    """The host's processes whose command line holds `words`."""
    return {pid for pid, line in _read_each("cmdline") if words in line.replace("\0", " ")}


def host_children():
    return {pid for pid, text in _read_each("status") if f"\nPPid:\t{os.getpid()}\n" in text}


def host_descendants(root):
    parents = {
        pid: int(parse_status(text)["PPid"][0]) for pid, text in _read_each("status") if text
    }
    found = {root}
    while more := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= more
    return found - {root}


def host_cgroups(owner):
    """The cgroups, at any depth, of the backend whose own folder is `owner`."""
    tops = [group / f"envserver-{owner.name}" for group in own_cgroups().values()]
    return {Path(folder) for top in tops for folder, _, _ in os.walk(top)}


def parse_status(text):
    return {name: value.split() for name, value in (r.split(":", 1) for r in text.splitlines())}


def _read_each(name):
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):  # it has just ended
            yield int(pid), Path("/proc", pid, name).read_text(errors="replace")

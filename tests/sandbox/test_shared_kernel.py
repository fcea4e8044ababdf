"""What sandboxes without namespaces share with the host. Probes aim at what the test made."""

import contextlib
import ctypes
import errno
import fcntl
import os
import signal
import termios
import threading
from pathlib import Path

import pytest

from envserver.sandbox import SandboxLimits, SandboxSpec, start_sandbox
from envserver.sandbox.backend import Disk
from envserver.sandbox.backends import backend_class
from envserver.sandbox.backends.chroot import backend as chroot
from envserver.sandbox.errors import ImageError
from envserver.sandbox.images.importing import import_image
from envserver.sandbox.images.store import ImageStore
from tests.hosts.filters import SECCOMP
from tests.images.making import busybox_layer, write_layout
from tests.sandbox.support import eventually, output, parse_status, python, root_only

ASK_FOR_LISTENER = """
import ctypes, errno, os, socket, struct, sys, time
libc, report = ctypes.CDLL(None, use_errno=True), open("report", "w", buffering=1)
allow_all = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
program = struct.pack("HP", 1, ctypes.addressof(allow_all))
if pid := os.fork():
    sys.exit(print(pid))
for _ in range(6000):
    if libc.close(libc.socket(socket.AF_INET, socket.SOCK_STREAM, 0)) < 0:
        break
    time.sleep(0.01)
listener = libc.syscall(int(sys.argv[1]), 1, 8, program)
print("granted" if listener >= 0 else errno.errorcode[ctypes.get_errno()], file=report)
time.sleep(60)
"""
SET_OWNERS = """
import fcntl, os, signal, sys
reader, writer = os.pipe()
for owner in map(int, sys.argv[1:]):
    try:
        print(fcntl.fcntl(reader, fcntl.F_SETOWN, owner))
    except OSError:
        print("refused")
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
for owner in (0, os.getpid(), -os.getpgrp()):
    fcntl.fcntl(reader, fcntl.F_SETOWN, owner)
fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
os.write(writer, b".")
print(signal.SIGIO in signal.sigpending())
"""
RESIZE_TERMINAL = """
import fcntl, os, struct, sys, termios
try:
    terminal = os.open(sys.argv[1], os.O_ACCMODE | os.O_NOCTTY)
except OSError:
    print("refused")
else:
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 7, 7, 0, 0))
"""
ASK_ABOUT_INTERFACES = """
import fcntl, socket
SIOCGIFCONF, SIOCGIFADDR = 0x8912, 0x8915
for end in (socket.socket(), socket.socketpair()[0]):
    for request, argument in ((SIOCGIFCONF, b""), (SIOCGIFADDR, b"lo")):
        try:
            print(fcntl.ioctl(end, request, argument.ljust(40, bytes(1))))
        except OSError:
            print("refused")
"""
FILL_BACKLOGS = """
import socket
def room_of(server):
    for count in range(2000):
        with socket.socket() as client:
            client.setblocking(False)
            if client.connect_ex(server.getsockname()):
                return count
def listen():
    return socket.create_server(("127.0.0.1", 0))
servers = [listen() for _ in range(200)]
print(*(room_of(servers[at]) for at in (0, 100, -1)))
del servers
print(room_of(listen()))
"""
AT_FDCWD, RENAME_EXCHANGE = -100, 2


@pytest.fixture(scope="module", params=["process", "chroot", "chroot without Landlock"])
def backend(request, tmp_path_factory, images, provide):
    name, folder = request.param.split()[0], tmp_path_factory.mktemp("sandboxes")
    with provide(name), pytest.MonkeyPatch.context() as patch:
        if name != request.param:
            patch.setattr(chroot, "has_landlock", lambda: False)
        with contextlib.closing(backend_class(name)(folder, [], images, cgroups={})) as backend:
            yield backend


@pytest.fixture
async def sandbox(backend):
    async with await start_sandbox(backend, SandboxLimits()) as sandbox:
        yield sandbox


def parent_of(pid):
    return int(parse_status(Path(f"/proc/{pid}/status").read_text())["PPid"][0])


async def supervisor_of(sandbox):
    return parent_of(int(await output(sandbox, "echo $PPID")))


async def test_no_command_takes_the_place_of_a_supervisor_that_has_ended(sandbox):
    """seccomp(2) then grants a new listener, and the newest filter's would get the calls."""
    supervisor = await supervisor_of(sandbox)
    pid = int(await output(sandbox, python(ASK_FOR_LISTENER, SECCOMP)))
    os.kill(launcher := parent_of(supervisor), signal.SIGSTOP)  # or it would end the command
    try:
        os.kill(supervisor, signal.SIGKILL)
        answer = await eventually(Path(f"/proc/{pid}/cwd/report").read_text)
    finally:
        os.kill(launcher, signal.SIGCONT)
    assert answer.strip() == errno.errorcode[errno.EBUSY]


async def test_only_a_process_inside_is_signalled_as_a_files_owner(sandbox, backend):
    """fcntl(2) checks only the user id, which the supervisor shares."""
    supervisor = await supervisor_of(sandbox)
    result = await sandbox.run(python(SET_OWNERS, supervisor, -os.getpgid(supervisor)))
    inside = [] if backend.name == "process" else [b"True"]  # which lets a file have no owner
    assert result.stdout.split() == [b"refused", b"refused", *inside], result.text


async def test_a_terminal_outside_cannot_be_opened_for_ioctls_alone(sandbox):
    """Landlock lets open(2) have access mode 3 anywhere. A new size would send SIGWINCH."""
    master, terminal = os.openpty()
    try:
        os.fchmod(terminal, 0o666)  # as if it were of the sandbox's user
        said = await output(sandbox, python(RESIZE_TERMINAL, os.ttyname(terminal)))
        assert fcntl.ioctl(master, termios.TIOCGWINSZ, bytes(8)) == bytes(8)
        assert said == "refused\n"
    finally:
        os.close(master)
        os.close(terminal)


async def test_a_socket_tells_nothing_of_the_hosts_interfaces(sandbox):
    """netdevice(7) has these requests work on a socket of any family."""
    assert await output(sandbox, python(ASK_ABOUT_INTERFACES)) == "refused\n" * 4


async def test_many_listeners_get_shorter_backlogs(sandbox):
    """The supervisor makes the connections, so a cgroup does not count their memory."""
    assert (await output(sandbox, python(FILL_BACKLOGS))).split() == ["1025", "129", "2", "1025"]


@pytest.fixture
def start_in(tmp_path):
    """Starts a chroot on one disk, from an image with this working directory."""
    store = ImageStore(tmp_path / "store", tmp_path / "cache")
    backend = chroot.ChrootBackend(tmp_path / "data", [], store, cgroups={})
    specs = {}

    async def start_in(workdir):
        if workdir not in specs:
            name = f"image{len(specs)}"
            layout = write_layout(tmp_path / name, busybox_layer(), WorkingDir=workdir)
            specs[workdir] = SandboxSpec(import_image(store, str(layout), name))
        disk = Disk(tmp_path / "disk")
        return await start_sandbox(backend, SandboxLimits(), spec=specs[workdir], disk=disk)

    with contextlib.closing(store), contextlib.closing(backend):
        yield start_in


@root_only
async def test_a_disk_is_not_resumed_with_folders_that_lie_behind_its_links(start_in, tmp_path):
    (tmp_path / "host/work").mkdir(parents=True)
    (canary := tmp_path / "host/canary").touch()
    async with await start_in("/srv/app") as sandbox:
        await output(sandbox, f"echo kept >made; ln -s {canary.parent} link")
    with pytest.raises(ImageError, match="cannot pass to another image or user"):
        await start_in("/srv/app/link/work")
    assert canary.exists()
    assert (tmp_path / "host/work").stat().st_uid == 0
    async with await start_in("/srv/app") as sandbox:
        assert await output(sandbox, "cat made") == "kept\n"


@root_only
async def test_a_link_swapped_in_during_a_start_gives_away_no_file_of_the_host(start_in, tmp_path):
    """The thread stands in for a command that has outlived a killed launcher."""
    await (await start_in("/srv/app")).close()
    workdir, canaries = tmp_path / "disk/root/srv/app", tmp_path / "host"
    for folder in (workdir / "a", canaries):
        folder.mkdir()
        for number in range(500):
            (folder / str(number)).touch()
    (workdir / "b").symlink_to(canaries)
    done, libc = threading.Event(), ctypes.CDLL(None)
    first, second = bytes(workdir / "a"), bytes(workdir / "b")

    def swap():
        while not done.is_set():
            libc.renameat2(AT_FDCWD, first, AT_FDCWD, second, RENAME_EXCHANGE)

    (swapper := threading.Thread(target=swap)).start()
    try:
        for _ in range(20):
            await (await start_in("/srv/app")).close()
    finally:
        done.set()
        swapper.join()
    assert {path.stat().st_uid for path in (canaries, *canaries.iterdir())} == {0}

"""A small backend on util-linux's `unshare`, written as another package would write one."""

import asyncio
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from envserver.backends import GUEST, Backend, Enforcement, Login, SandboxError, SandboxHandle

NAMESPACES = ["--map-root-user", "--mount", "--net", "--ipc", "--uts", "--pid", "--mount-proc"]
# Builds a root in memory, with the host's programs read-only, and becomes the guest in it.
SETUP = """
root=$1 files=$2 guest=$3; shift 3
mount -t tmpfs root "$root"; cd "$root"
mkdir -p usr proc dev/pts workspace tmp
mount --bind -o ro /usr usr
ln -s usr/bin usr/lib usr/lib64 .
mount -t proc -o ro proc proc
mount -t devpts -o ptmxmode=666 devpts dev/pts; ln -s pts/ptmx dev/ptmx
for name in null zero urandom; do touch dev/$name; mount --bind -o ro /dev/$name dev/$name; done
for name in workspace tmp; do mkdir -p "$files/$name"; mount --bind "$files/$name" $name; done
cp "$guest" guest
exec unshare --map-user=1000 --map-group=1000 --root=. /guest "$@"
"""
PATH = "/usr/local/bin:/usr/bin"


class UnshareBackend(Backend):
    name = "unshare"
    isolates = True
    image_digest = "the host's /usr"

    def __init__(self, folder, secrets, images):
        if shutil.which("unshare", path=PATH) is None:
            raise SandboxError("It needs `unshare`: `apt install util-linux`.")
        if any(map(self.shows, [folder, *secrets])):
            raise SandboxError("Its sandboxes see /usr, so keep the data and the tasks elsewhere.")
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = Path(tempfile.mkdtemp(prefix="unshare-", dir=folder))
        polled = Enforcement("polled by the guest", "It can be passed briefly.")
        unlimited = Enforcement("none", "Use is not capped.")
        self.enforcement = {
            "memory": polled,
            "processes": polled,
            "cpu": unlimited,
            "disk": unlimited,
        }

    def shows(self, path):
        return path.resolve().is_relative_to("/usr")

    async def start(self, request):
        return UnshareHandle(Path(tempfile.mkdtemp(dir=self.folder)), request)

    def close(self):
        shutil.rmtree(self.folder, ignore_errors=True)


class UnshareHandle(SandboxHandle):
    login = Login(1000, 1000, "/workspace", {"PATH": PATH, "HOME": "/tmp", "LANG": "C.UTF-8"})

    def __init__(self, folder, request):
        self._folder = folder
        (root := folder / "root").mkdir()
        files, limits = request.disk.folder if request.disk else folder, request.limits
        setup = ["sh", "-ec", SETUP, "sh", root, files, GUEST]
        polled = ["--memory", str(limits.memory_mb << 20), "--processes", str(limits.processes)]
        self.channel, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                ["unshare", *NAMESPACES, "--fork", *setup, *polled],
                stdin=theirs,
                stdout=theirs,
                stderr=theirs,
                env={"PATH": PATH},
                start_new_session=True,
            )

    async def remove(self):
        await asyncio.sleep(0)  # the event loop lets go of the socket first
        self.channel.close()
        await asyncio.to_thread(self._process.wait)
        await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)

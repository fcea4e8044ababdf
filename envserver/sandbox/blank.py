"""The working directory of a disk on which no sandbox has run yet, as the host sees it.

No process has been there, so it holds only the plain files and folders that were made here. A path
therefore cannot lead anywhere else, as it could through an agent's link.
"""

import os
import re
import time
from collections.abc import Callable, Sequence

from envserver.sandbox.ids import host_ids
from envserver.sandbox.images.image import Login
from envserver.sandbox.limits import KIB
from envserver.sandbox.listing import CLOCK_TICK_NS, FileStatus, Listing

# They are written on the event loop, and must stay within any disk limit.
MAX_FILES = 32
MAX_BYTES = 256 * KIB
_NAME = r"\.?\w[\w.-]{0,99}"
_PLAIN_PATH = re.compile(rf"({_NAME}/){{0,3}}{_NAME}", re.ASCII)


class BlankWorkdir:
    def __init__(
        self, login: Callable[[], Login], folders: Sequence[os.PathLike[str]] = ()
    ) -> None:
        """The first file makes the folders, of which the last is the working directory. With
        none, any file takes a sandbox.
        """
        self.login = login
        self.writes = 0
        self._folders = folders
        self._folder = os.fspath(folders[-1]) if folders else ""
        self._files: dict[str, os.stat_result] = {}

    def read(self, path: str, max_bytes: int) -> bytes | None:
        """None if it takes a sandbox to tell."""
        status = self._files.get(path := self._relative(path))
        if status is None or status.st_size > max_bytes:
            return None
        try:
            with open(f"{self._folder}/{path}", "rb", buffering=0) as file:
                return file.readall()
        except OSError:
            return None

    def write(self, path: str, content: bytes) -> bool:
        """False if it takes a sandbox."""
        if not self._folders:
            return False
        path = self._relative(path)
        sizes = [status.st_size for other, status in self._files.items() if other != path]
        is_small = len(sizes) < MAX_FILES and sum(sizes) + len(content) <= MAX_BYTES
        if not is_small or not _PLAIN_PATH.fullmatch(path):
            return False
        self.writes += 1
        try:
            for folder in self._folders if self.writes == 1 else ():
                _make_folder(folder)
            self._files[path] = self._write(path, content)
        except OSError:
            return False
        return True

    def listing(self, leave_out: Sequence[str]) -> Listing:
        recent_ns = time.time_ns() - CLOCK_TICK_NS
        files = {
            path: FileStatus(status.st_size, status.st_ctime_ns, status.st_ctime_ns >= recent_ns)
            for path, status in self._files.items()
            if not any(folder in leave_out for folder in path.split("/")[:-1])
        }
        return Listing(files, complete=True)

    def _relative(self, path: str) -> str:
        return path.removeprefix(f"{self.login().workdir}/").removeprefix("./")

    def _write(self, path: str, content: bytes) -> os.stat_result:
        location = self._folder
        *folders, name = path.split("/")
        for folder in folders:
            if not os.path.isdir(location := f"{location}/{folder}"):
                _make_folder(location)
        # Not opened with O_TRUNC, after which ext4 would flush it.
        with open(os.open(f"{location}/{name}", os.O_WRONLY | os.O_CREAT, 0o644), "wb") as file:
            if path not in self._files:
                os.fchmod(file.fileno(), 0o644)  # whatever the server's umask is
                host_ids().give(f"{location}/{name}")
            file.write(content)
            file.truncate()
            return os.fstat(file.fileno())


def _make_folder(folder: str | os.PathLike[str]) -> None:
    os.mkdir(folder)
    os.chmod(folder, 0o755)
    host_ids().give(folder)

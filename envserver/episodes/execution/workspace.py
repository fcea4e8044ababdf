"""Follows what the agent does to the files in its working directory, within fixed bounds."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping

from envserver.episodes.execution.diffs import bounded_diff
from envserver.journal.blobs import Blobs
from envserver.journal.records import Content, FileChange
from envserver.sandbox import Sandbox
from envserver.sandbox.limits import KIB, MIB
from envserver.sandbox.listing import FileStatus, Listing
from envserver.sandbox.streams import as_bytes
from envserver_protocol.text import encodable

LEFT_OUT = (
    ".git",
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    "node_modules",
    ".venv",
)
MAX_CHANGES = 200
MAX_DIFFS = 20
MAX_COMPARED_BYTES = 128 * KIB
MAX_REMEMBERED_BYTES = 1 * MIB
MAX_SUBMITTED_FILES = 200
MAX_SUBMITTED_BYTES = 16 * MIB
_DIGIT = re.compile("[0-9]")


class Workspace:
    """Its methods raise SandboxError if the sandbox has gone."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._listing = Listing({}, complete=True)
        self._known: dict[str, bytes] = {}
        self._unlisted: Mapping[str, str | bytes] | None = None
        self.touched: set[str] = set()

    async def start_from(self, starting_files: Mapping[str, str | bytes]) -> None:
        """Take the files as they are now for the state before the first step."""
        self._listing = await self._list()
        for path, given in starting_files.items():
            status, content = self._listing.files.get(path), as_bytes(given)
            if status is not None and status.size == len(content):
                self._remember(path, content)

    def go_on_from(self, starting_files: Mapping[str, str | bytes], touched: set[str]) -> None:
        """On files that an earlier sandbox left. They are listed only when that is needed."""
        self.touched = touched
        self._unlisted = {
            path: given for path, given in starting_files.items() if path not in touched
        }

    async def catch_up(self) -> None:
        if self._unlisted is not None:
            await self.start_from(self._unlisted)
            self._unlisted = None

    async def changes(self) -> tuple[list[FileChange], bool]:
        """What has changed since the last call, and whether that is all of it."""
        before, now = self._listing, await self._list()
        self._listing = now
        written = [
            path
            for path, status in now.files.items()
            if status != (earlier := before.files.get(path))
            # A write within the same clock tick shows only in the content.
            or (earlier.just_changed and path in self._known)
        ]
        changes: list[FileChange] = []
        for path in _most_telling_first(written):
            if len(changes) > MAX_CHANGES:
                self._known.pop(path, None)
                self.touched.add(path)
                continue
            with_diff = len(changes) < MAX_DIFFS
            change = await self._compare(path, before.files.get(path), now.files[path], with_diff)
            changes += [change] if change else []
        if now.complete:
            for path in _most_telling_first(before.files.keys() - now.files.keys()):
                self._known.pop(path, None)
                changes.append(FileChange(path=encodable(path), change="deleted"))
        self.touched.intersection_update(now.files)
        return changes[:MAX_CHANGES], now.complete and len(changes) <= MAX_CHANGES

    async def submitted(self, blobs: Blobs) -> dict[str, Content]:
        """Keep the files that the agent added or changed; those nearest the top come first."""
        kept = {}
        room = MAX_SUBMITTED_BYTES
        files = self._listing.files
        chosen = _most_telling_first(self.touched)[:MAX_SUBMITTED_FILES]
        # A large file must not take the room of the small ones beside it.
        for path in sorted(chosen, key=lambda path: (path.count("/"), files[path].size)):
            size = files[path].size
            content = await self._read(path, room) if size <= room else None
            room -= len(content or b"")
            stored = Content(size=size) if content is None else blobs.keep_by_hash(content)
            kept[encodable(path)] = stored
        return kept

    async def _compare(
        self, path: str, earlier: FileStatus | None, status: FileStatus, with_diff: bool
    ) -> FileChange | None:
        old = self._known.pop(path, None) if earlier else b""
        new = None
        if with_diff and status.size <= MAX_COMPARED_BYTES:
            new = await self._read(path, MAX_COMPARED_BYTES)
        if new is not None:
            self._remember(path, new)
        if earlier and (status == earlier if new is None or old is None else new == old):
            return None
        self.touched.add(path)
        return FileChange(
            path=encodable(path),
            change="modified" if earlier else "added",
            size=status.size,
            diff=None if old is None or new is None else bounded_diff(old, new),
        )

    def _remember(self, path: str, content: bytes) -> None:
        if len(content) + sum(map(len, self._known.values())) <= MAX_REMEMBERED_BYTES:
            self._known[path] = content

    async def _list(self) -> Listing:
        try:
            return await self._sandbox.list_files(leave_out=LEFT_OUT)
        except FileNotFoundError:
            return Listing({}, complete=True)
        except OSError:
            return Listing({}, complete=False)

    async def _read(self, path: str, max_bytes: int) -> bytes | None:
        with contextlib.suppress(OSError):  # a pipe, a dangling link, or a file that has grown
            return await self._sandbox.read_file(path, max_bytes=max_bytes)
        return None


def _most_telling_first(paths: Iterable[str]) -> list[str]:
    """Those nearest the top, and there a lone `solution.py` before `case1.py` to `case9999.py`."""
    shapes = {path: _shape_of(path) for path in paths}
    alike = Counter(shapes.values())
    return sorted(shapes, key=lambda path: (path.count("/"), alike[shapes[path]], path))


def _shape_of(path: str) -> tuple[str, int, bool]:
    """What the names that one loop makes tend to share. See also `guest/listing.c`."""
    name = path.rpartition("/")[2]
    return name.rpartition(".")[2] if "." in name else "", len(name), bool(_DIGIT.search(name))

"""The lake's files in a folder or a bucket: its format's mark, its segments, and its lock."""

import contextlib
import fcntl
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from envserver.lake.errors import LakeError
from envserver.lake.store.segments import PATH, TABLES, Segment, Table
from envserver.sandbox.folders import lock_folder
from envserver.storage.objects import ObjectInfo, ObjectStore

FORMAT = 1
MARK = "format.json"
UNFINISHED = ".unfinished"
# No lock reaches another machine. What is younger than this may be its work in progress.
BUCKET_GRACE_S = 3600
LISTINGS = 10
# A segment may go over a slow line, and no reply waits for it.
REQUEST_TIMEOUT_S = 300


class Store(ObjectStore):
    """Its methods raise LakeError, or FileNotFoundError."""

    def __init__(self, location: str) -> None:
        super().__init__(location, "the lake", LakeError, timeout_s=REQUEST_TIMEOUT_S)
        self.grace_s = 0 if self.is_local else BUCKET_GRACE_S

    def initialise(self) -> None:
        """Unless it is there. A folder is for its owner alone, since it holds graders' output."""
        with self.explaining("write"):
            if self.is_local:
                Path(self.location).mkdir(mode=0o700, parents=True, exist_ok=True)
            for name in (*TABLES, "blobs"):  # the user may have made the folder above
                self.make_private(name)
            if not self.exists():
                with tempfile.TemporaryDirectory() as folder:
                    (mark := Path(folder, MARK)).write_text(json.dumps({"format": FORMAT}) + "\n")
                    self.publish(mark, MARK)
                self.flush(MARK)

    def exists(self) -> bool:
        try:
            written_as = json.loads(self.read(MARK))["format"]
            if written_as > FORMAT:
                raise LakeError(
                    f"{self.location} has lake format {written_as}, and this release reads up to "
                    f"format {FORMAT}. Upgrade envserver."
                )
        except FileNotFoundError:
            return False
        except (ValueError, LookupError, TypeError) as error:
            message = f'{self.address(MARK)} is damaged. It should hold {{"format": {FORMAT}}}.'
            raise LakeError(message) from error
        return True

    def segments(self) -> list[Segment]:
        """A listing is not atomic, so it is repeated until no writer has changed it."""
        self.exists()
        found = self._list_segments()
        for _ in range(LISTINGS):
            earlier, found = found, self._list_segments()
            if found == earlier:
                break
        return found

    def written_at(self, path: str) -> float | None:
        with contextlib.suppress(FileNotFoundError):
            return self.info(path).written
        return None

    def delete_segment(self, segment: Segment) -> None:
        for table in reversed(TABLES):
            self.delete(segment.path(table))

    @contextlib.contextmanager
    def turn_to_write(self, data: Path, *, wait: bool = True) -> Iterator[Path]:
        """Among this machine's writers. Gives an empty folder. Raises BlockingIOError."""
        self.initialise()
        scratch = Path(self.location, UNFINISHED) if self.is_local else data / f"lake{UNFINISHED}"
        with self.explaining("write"):
            scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = lock_folder(scratch, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            try:
                for leftover in scratch.iterdir():
                    leftover.unlink()
                yield scratch
            finally:
                os.close(lock)

    def _list_segments(self) -> list[Segment]:
        files: dict[str, dict[Table, ObjectInfo]] = {}
        for table in TABLES:
            for path, info in self.list_folder(table).items():
                if found := PATH.fullmatch(path):
                    files.setdefault(found["name"], {})[cast(Table, found["table"])] = info
        return [
            Segment(
                name,
                {table: info.size for table, info in infos.items()},
                max(info.written for info in infos.values()),
            )
            for name, infos in sorted(files.items())
        ]


def blob_path(digest: str) -> str:
    return f"blobs/{digest[:2]}/{digest}"

"""Lists, reads, publishes and deletes the lake's files, on a disk or in an S3 bucket."""

import contextlib
import fcntl
import functools
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import pyarrow.fs

from envserver.lake.errors import LakeError
from envserver.lake.location import S3
from envserver.lake.privacy import make_private
from envserver.lake.store.schema import FORMAT
from envserver.lake.store.segments import PATH, TABLES, Segment, Table
from envserver.sandbox.folders import lock_folder

MARK = "format.json"
UNFINISHED = ".unfinished"
# No lock reaches another machine. What is younger than this may be its work in progress.
BUCKET_GRACE_S = 3600
LISTINGS = 10


class Store:
    """Paths are relative to the lake. Its methods raise LakeError, or FileNotFoundError."""

    def __init__(self, place: str) -> None:
        self.place = place
        self.is_local = not place.startswith(S3)
        self.grace_s = 0 if self.is_local else BUCKET_GRACE_S
        self._root = place.removeprefix(S3)

    @functools.cached_property
    def filesystem(self) -> Any:
        if self.is_local:
            return pyarrow.fs.LocalFileSystem()
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        if region is None:
            bucket = self._root.partition("/")[0]
            region = "us-east-1" if endpoint else pyarrow.fs.resolve_s3_region(bucket)
        return pyarrow.fs.S3FileSystem(endpoint_override=endpoint, region=region)

    def register_with(self, duckdb: Any) -> str:
        """Gives the prefix under which it reads the bucket. Its own way needs a download."""
        from fsspec.implementations.arrow import ArrowFSWrapper

        class Bucket(ArrowFSWrapper):  # type: ignore[misc]
            protocol = "lake"

            @classmethod
            def _strip_protocol(cls, path: str) -> str:
                """Its own would take the bucket for a host, and drop it."""
                return path.removeprefix("lake://")

        duckdb.register_filesystem(Bucket(self.filesystem, skip_instance_cache=True))
        return f"lake://{self._root}"

    def address(self, path: str) -> str:
        return f"{self.place}/{path}"

    def create(self) -> None:
        """Unless it is there. A folder is for its owner alone, since it holds graders' output."""
        with self._explaining("write"):
            if self.is_local:
                Path(self._root).mkdir(mode=0o700, parents=True, exist_ok=True)
                for name in (*TABLES, "blobs"):  # the user may have made the folder above
                    make_private(Path(self._root, name))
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
                    f"{self.place} has lake format {written_as}, and this release reads up to "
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

    def files_in(self, folder: str) -> list[Any]:
        selector = pyarrow.fs.FileSelector(self._full(folder), allow_not_found=True, recursive=True)
        with self._explaining("read"):
            return [each for each in self.filesystem.get_file_info(selector) if each.is_file]

    def written_at(self, path: str) -> float | None:
        with self._explaining("read"):
            info = self.filesystem.get_file_info(self._full(path))
        return info.mtime_ns / 1e9 if info.is_file else None

    def open(self, path: str) -> Any:
        with self._explaining("read"):
            return self.filesystem.open_input_file(self._full(path))

    def read(self, path: str) -> bytes:
        with self._explaining("read"), self.open(path) as file:
            return bytes(file.read())

    def publish(self, source: Path, path: str) -> None:
        """All of it or nothing. A file that is there already has the same content."""
        with self._explaining("write", also_if_absent=True):
            if not self.is_local:
                where = {"destination_filesystem": self.filesystem, "use_threads": False}
                pyarrow.fs.copy_files(os.path.abspath(source), self._full(path), **where)
                return
            target = Path(self._full(path))
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(source, target)
            except FileExistsError:
                pass
            except OSError:  # another file system
                copy = target.with_name(f".{secrets.token_hex(8)}")
                shutil.copyfile(source, copy)
                _flush(copy)
                copy.replace(target)

    def flush(self, path: str) -> None:
        """So that a power cut cannot take it after its only other copy has been deleted."""
        if self.is_local:
            file = Path(self._full(path))
            with self._explaining("write"):
                for each in (file, *file.parents[: path.count("/") + 1]):
                    _flush(each)

    def delete(self, path: str) -> None:
        with self._explaining("write"), contextlib.suppress(FileNotFoundError):
            self.filesystem.delete_file(self._full(path))

    def delete_segment(self, segment: Segment) -> None:
        for table in reversed(TABLES):
            self.delete(segment.path(table))

    @contextlib.contextmanager
    def turn_to_write(self, data: Path, *, wait: bool = True) -> Iterator[Path]:
        """Among this machine's writers. Gives an empty folder. Raises BlockingIOError."""
        self.create()
        scratch = Path(self._root) / UNFINISHED if self.is_local else data / f"lake{UNFINISHED}"
        with self._explaining("write"):
            scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = lock_folder(scratch, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            try:
                for leftover in scratch.iterdir():
                    leftover.unlink()
                yield scratch
            finally:
                os.close(lock)

    def _list_segments(self) -> list[Segment]:
        files: dict[str, dict[Table, Any]] = {}
        for table in TABLES:
            for info in self.files_in(table):
                if found := PATH.fullmatch(info.path.removeprefix(f"{self._root}/")):
                    files.setdefault(found["name"], {})[cast(Table, found["table"])] = info
        return [
            Segment(
                name,
                {table: info.size for table, info in infos.items()},
                max(info.mtime_ns for info in infos.values()) / 1e9,
            )
            for name, infos in sorted(files.items())
        ]

    def _full(self, path: str) -> str:
        return f"{self._root}/{path}"

    @contextlib.contextmanager
    def _explaining(self, verb: str, *, also_if_absent: bool = False) -> Iterator[None]:
        try:
            yield
        except BlockingIOError:
            raise
        except (OSError, pyarrow.ArrowInvalid) as error:
            if isinstance(error, FileNotFoundError) and not also_if_absent:
                raise
            raise LakeError(f"Cannot {verb} the lake {self.place}: {error}") from error


def blob_path(digest: str) -> str:
    return f"blobs/{digest[:2]}/{digest}"


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

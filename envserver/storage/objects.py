"""A folder or a bucket, as a set of objects that appear whole."""

import contextlib
import functools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from envserver.storage import buckets
from envserver.storage.files import flush, make_private, write_atomically
from envserver.storage.locations import S3


class ObjectInfo(NamedTuple):
    size: int
    written: float
    """In seconds since 1970."""


class ObjectStore:
    """Paths are relative to `location`, which is normalised. Nothing is loaded until first use.

    Replication works in the server's event loop, and calls the coroutines. The lake calls the plain
    methods. In a folder those go straight to the kernel, which is two to six times as fast as
    obstore, and also works in a forked process.

    Args:
        name: What messages call it, such as "the lake".
        error: What its methods raise. Plain ones that read raise FileNotFoundError too.
        timeout_s: For each request to a bucket, with its body.
    """

    def __init__(
        self, location: str, name: str, error: type[Exception], timeout_s: int = 30
    ) -> None:
        self.location = location
        self.is_local = not location.startswith(S3)
        self._name = name
        self._error = error
        self._timeout_s = timeout_s

    def address(self, path: str) -> str:
        return f"{self.location}/{path}"

    def make_private(self, folder: str = "") -> None:
        """A bucket has its own rules of access."""
        if self.is_local:
            with self.explaining("write"):
                make_private(Path(self.location, folder))

    def list_folder(self, folder: str) -> dict[str, ObjectInfo]:
        """All that lies below it, in the order of the paths."""
        with contextlib.suppress(FileNotFoundError), self.explaining("read"):
            if self.is_local:
                return dict(sorted(self._walk(folder)))
            return _listing(self._objects.list(folder).collect())
        return {}

    def info(self, path: str) -> ObjectInfo:
        with self.explaining("read"):
            if self.is_local:
                status = os.stat(self.address(path))
                return ObjectInfo(status.st_size, status.st_mtime)
            return _info(self._objects.head(path))

    def read(self, path: str) -> bytes:
        with self.explaining("read"):
            if self.is_local:
                with open(self.address(path), "rb") as file:
                    return file.read()
            return bytes(self._objects.get(path).bytes())

    def read_range(self, path: str, start: int, end: int) -> bytes:
        with self.explaining("read"):
            return bytes(self._objects.get_range(path, start=start, end=end))

    def publish(self, source: Path, path: str) -> None:
        """By a hard link where it can. An object that is there already has the same content."""
        with self.explaining("write"):
            if not self.is_local:
                self._objects.put(path, source)
                return
            target = Path(self.address(path))
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(source, target)
            except FileExistsError:
                pass
            except OSError:  # another file system
                write_atomically(target, source, durable=True)

    def flush(self, path: str) -> None:
        """So that a power cut cannot take it after its only other copy has been deleted."""
        if self.is_local:
            file = Path(self.address(path))
            with self.explaining("write"):
                for each in (file, *file.parents[: path.count("/") + 1]):
                    flush(each)

    def delete(self, path: str) -> None:
        with self.explaining("write"), contextlib.suppress(FileNotFoundError):
            if self.is_local:
                os.unlink(self.address(path))
            else:
                self._objects.delete(path)

    async def create(self, path: str, content: bytes) -> bool:
        """False if it exists. Of several that try at once, one succeeds."""
        from obstore.exceptions import AlreadyExistsError

        with self.explaining(), contextlib.suppress(AlreadyExistsError):
            await self._objects.put_async(path, content, mode="create", use_multipart=False)
            return True
        return False

    async def put(self, path: str, content: bytes | Path) -> None:
        with self.explaining():
            await self._objects.put_async(path, content)

    async def get(self, path: str) -> bytes | None:
        with self.explaining(), contextlib.suppress(FileNotFoundError):
            return bytes(await (await self._objects.get_async(path)).bytes_async())
        return None

    async def download(self, path: str, file: Path) -> None:
        with self.explaining(), file.open("wb") as output:
            async for chunk in (await self._objects.get_async(path)).stream():
                output.write(chunk)

    async def has(self, path: str) -> bool:
        with self.explaining(), contextlib.suppress(FileNotFoundError):
            await self._objects.head_async(path)
            return True
        return False

    async def list_folder_async(self, folder: str) -> dict[str, ObjectInfo]:
        with self.explaining():
            return _listing(await self._objects.list(folder).collect_async())

    async def delete_each(self, paths: Iterable[str]) -> None:
        """One after another. A local folder goes with its last object."""
        for path in paths:
            with self.explaining(), contextlib.suppress(FileNotFoundError):
                await self._objects.delete_async(path)

    @contextlib.contextmanager
    def explaining(self, verb: str = "use") -> Iterator[None]:
        """Turns failures into its own error. A busy lock, or a missing file to read, is none."""
        try:
            yield
        except BlockingIOError:
            raise
        except Exception as error:
            if verb == "read" and isinstance(error, FileNotFoundError):
                raise
            from obstore.exceptions import BaseError

            if not isinstance(error, OSError | BaseError):
                raise
            raise self._failure(verb, _cause_of(error)) from error

    def _failure(self, verb: str, cause: str) -> Exception:
        if not self.is_local and not buckets.has_keys():
            cause += " (AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY are not set)"
        return self._error(f"Cannot {verb} {self._name} {self.location}: {cause}")

    def _walk(self, folder: str) -> Iterator[tuple[str, ObjectInfo]]:
        for entry in list(os.scandir(self.address(folder))):
            try:
                if entry.is_dir():
                    yield from self._walk(f"{folder}/{entry.name}")
                else:
                    status = entry.stat()
                    yield f"{folder}/{entry.name}", ObjectInfo(status.st_size, status.st_mtime)
            except FileNotFoundError:  # it has just been deleted
                continue

    @property
    def _objects(self) -> Any:
        if _process_of_first_use() != os.getpid():  # it would wait for threads that it lacks
            advice = "start this process with multiprocessing's `spawn` or `forkserver`"
            raise self._failure("use", f"a store was used before a fork; {advice}.")
        return self._client

    @functools.cached_property
    def _client(self) -> Any:
        from obstore.store import LocalStore, S3Store

        if self.is_local:
            return LocalStore(self.location, automatic_cleanup=True)
        bucket, _, prefix = self.location.removeprefix(S3).partition("/")
        try:
            settings: Any = buckets.settings_of(bucket)
            is_plain = settings.get("endpoint", "").startswith("http://")
            return S3Store(
                bucket,
                prefix=prefix or None,
                config=settings,
                client_options={"allow_http": is_plain, "timeout": f"{self._timeout_s}s"},
                retry_config={"max_retries": 2},
            )
        except ValueError as error:
            raise self._failure("use", _cause_of(error)) from error


@functools.cache
def _process_of_first_use() -> int:
    return os.getpid()


def _info(found: Any) -> ObjectInfo:
    return ObjectInfo(found["size"], found["last_modified"].timestamp())


def _listing(found: Iterable[Any]) -> dict[str, ObjectInfo]:
    return dict(sorted((each["path"], _info(each)) for each in found))


def _cause_of(error: Exception) -> str:
    """Of a service's answer only its code is shown, since the rest may echo a session's token."""
    cause = re.split(r"\n|:? <\?xml|:? <Error>", text := str(error))[0][:400]
    return f"{cause} ({code[1]})" if (code := re.search(r"<Code>(\w+)</Code>", text)) else cause

"""Lets DuckDB and Arrow read parts of a store's objects. DuckDB's own way needs a download."""

from datetime import UTC, datetime
from typing import Any

from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from envserver.storage.objects import ObjectStore

# So that neighbouring columns come in one request.
READ_AHEAD_BYTES = 256 * 1024


class ReadOnlyFiles(AbstractFileSystem):  # type: ignore[misc]
    """Unlike obstore's adapter, it shares the store's connections and raises the store's errors."""

    protocol = "lake"
    cachable = False

    def __init__(self, store: ObjectStore) -> None:
        super().__init__()
        self.store = store

    def info(self, path: str, **_: object) -> dict[str, Any]:
        found = self.store.info(path := self._strip_protocol(path))
        return {"name": path, "type": "file", "size": found.size, "written": found.written}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(self.info(path)["written"], UTC)

    def glob(self, path: str, **_: object) -> list[str]:
        """Paths are given in full, so this need not ask the store."""
        return [self._strip_protocol(path)]

    def _open(self, path: str, mode: str = "rb", **_: object) -> Any:
        if mode != "rb":
            raise PermissionError(f"{self.store.address(path)} can only be read.")
        return _File(self, path, block_size=READ_AHEAD_BYTES)


class _File(AbstractBufferedFile):  # type: ignore[misc]
    def _fetch_range(self, start: int, end: int) -> bytes:
        store: ObjectStore = self.fs.store
        return store.read_range(self.path, start, end)

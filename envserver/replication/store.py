"""A shared folder or a bucket, as a set of objects that appear whole."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from envserver.episodes.errors import StoreError
from envserver.lake.location import S3, normalised
from envserver.lake.privacy import make_private
from envserver_protocol.errors import EnvserverError


class SharedStore:
    """Its methods raise StoreError."""

    def __init__(self, place: str) -> None:
        try:
            import obstore.exceptions
            import obstore.store
        except ImportError as error:
            message = "A store needs obstore. In envserver's folder, run: pip install '.[ray]'"
            raise EnvserverError(message) from error
        self.place = normalised(place)
        self._errors = obstore.exceptions
        self._objects: Any
        with self._explaining():
            if self.place.startswith(S3):
                endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get(
                    "AWS_ENDPOINT_URL", ""
                )
                options: Any = {"allow_http": endpoint.startswith("http://")}
                retries: Any = {"max_retries": 2}
                self._objects = obstore.store.S3Store.from_url(
                    self.place, client_options=options, retry_config=retries
                )
            else:
                make_private(Path(self.place))
                self._objects = obstore.store.LocalStore(self.place, automatic_cleanup=True)

    async def create(self, path: str, content: bytes) -> bool:
        """False if it exists. Of several that try at once, one succeeds."""
        with self._explaining(), contextlib.suppress(self._errors.AlreadyExistsError):
            await self._objects.put_async(path, content, mode="create", use_multipart=False)
            return True
        return False

    async def put(self, path: str, content: bytes | Path) -> None:
        with self._explaining():
            await self._objects.put_async(path, content)

    async def get(self, path: str) -> bytes | None:
        with self._explaining(), contextlib.suppress(FileNotFoundError):
            return bytes(await (await self._objects.get_async(path)).bytes_async())
        return None

    async def download(self, path: str, file: Path) -> None:
        with self._explaining(), file.open("wb") as output:
            async for chunk in (await self._objects.get_async(path)).stream():
                output.write(chunk)

    async def has(self, path: str) -> bool:
        with self._explaining(), contextlib.suppress(FileNotFoundError):
            await self._objects.head_async(path)
            return True
        return False

    async def below(self, folder: str) -> dict[str, float]:
        """Each object's path, in order, and when it was written."""
        with self._explaining():
            found = await self._objects.list(folder).collect_async()
        return dict(sorted((each["path"], each["last_modified"].timestamp()) for each in found))

    async def delete(self, paths: Sequence[str]) -> None:
        """One after another."""
        for path in paths:
            with self._explaining(), contextlib.suppress(FileNotFoundError):
                await self._objects.delete_async(path)

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (OSError, self._errors.BaseError) as error:
            cause = str(error).partition("\n")[0][:300]
            raise StoreError(f"Cannot use the store {self.place}: {cause}") from error

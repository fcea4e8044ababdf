"""What the benchmarks of backends and images share."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from envserver.episodes.host.data_folder import image_store
from envserver.sandbox import Backend, Sandbox, SandboxLimits, SandboxSpec, start_sandbox
from envserver.sandbox.backends import open_backend


@contextlib.asynccontextmanager
async def opened(name: str, data: Path) -> AsyncIterator[Backend]:
    """Raises SandboxError if the backend is unavailable here."""
    backend = await open_backend(name, data / "sandboxes", image_store(data))
    with contextlib.closing(backend):
        yield backend


@contextlib.asynccontextmanager
async def started(backend: Backend, spec: SandboxSpec) -> AsyncIterator[Sandbox]:
    """A sandbox, from no pool, that has run its first command."""
    async with await start_sandbox(backend, SandboxLimits(), spec=spec) as sandbox:
        result = await sandbox.run("true")
        if result.exit_code:
            raise RuntimeError(result.text)
        yield sandbox

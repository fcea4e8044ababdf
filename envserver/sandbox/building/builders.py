"""The choice between the two ways to build."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

from envserver.sandbox.backend import Disk, SandboxSpec
from envserver.sandbox.backends import open_backend
from envserver.sandbox.backends.claims import name_in
from envserver.sandbox.building.in_sandbox import build_in_sandboxes
from envserver.sandbox.building.request import Build
from envserver.sandbox.building.with_docker import build_with_docker, refuse_downloads
from envserver.sandbox.engine import connect_engine
from envserver.sandbox.errors import ImageError, SandboxError
from envserver.sandbox.images.image import Image
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.limits import SandboxLimits
from envserver.sandbox.network import proxy
from envserver.sandbox.starting import start_sandbox

Builder = Literal["auto", "docker", "sandbox"]


async def build_image(build: Build, store: ImageStore, sandboxes: Path, builder: Builder) -> Image:
    """Raises SandboxError. Steps that run without Docker keep their files below `sandboxes`."""
    if not build.dockerfile.is_file():
        raise ImageError(f"There is no file {build.dockerfile}.")
    try:
        engine = connect_engine() if builder != "sandbox" else None
    except SandboxError:
        if builder == "docker":
            raise
        engine = None
    if engine is None:
        backend = functools.partial(open_backend, "namespace", sandboxes, store)
        return await build_in_sandboxes(build, store, backend)
    with engine:
        if build.is_trusted:
            return await asyncio.to_thread(build_with_docker, build, store, engine)
        refuse_downloads(build)
        async with _proxied_network(build, store, sandboxes) as network:
            proxied = replace(build, arguments={**build.arguments, **proxy.VARIABLES})
            return await asyncio.to_thread(build_with_docker, proxied, store, engine, network)


@contextlib.asynccontextmanager
async def _proxied_network(build: Build, store: ImageStore, sandboxes: Path) -> AsyncIterator[str]:
    """Docker's name for the network of an idle sandbox, whose only way out is our proxy."""
    # Here, since Docker's library is slow to import.
    from envserver.sandbox.backends.docker.containers import container_of

    with contextlib.closing(await open_backend("docker", sandboxes, store)) as backend:
        spec, disk = (
            SandboxSpec(allowed_hosts=build.allowed_hosts),
            Disk(backend.folder / "network"),
        )
        async with await start_sandbox(backend, SandboxLimits(), spec=spec, disk=disk):
            yield f"container:{container_of(name_in(disk.folder))}"

"""The backends by name, and the choice among them."""

import asyncio
import importlib
from collections.abc import Sequence
from pathlib import Path

from envserver.sandbox.backend import Backend, SandboxSpec
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.limits import SandboxLimits
from envserver.sandbox.starting import DEFAULT_SYSTEM, start_sandbox

# Each is imported when it is chosen.
BACKENDS = {
    "namespace": ("namespace", "NamespaceBackend"),
    "process": ("process", "ProcessBackend"),
    "docker": ("docker", "DockerBackend"),
    "gvisor": ("gvisor", "GvisorBackend"),
    "microvm": ("qemu", "MicrovmBackend"),
    "vm": ("qemu", "VmBackend"),
}
AUTO = ("namespace", "process", "docker")


def backend_class(name: str) -> type[Backend]:
    module, attribute = BACKENDS[name]
    found: type[Backend] = getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
    return found


async def open_backend(
    name: str,
    folder: Path,
    images: ImageStore,
    secrets: Sequence[Path] = (),
    system: SandboxSpec = DEFAULT_SYSTEM,
) -> Backend:
    """A backend that has just run a command, or a SandboxError that says what is missing.

    Sandboxes keep their files below `folder`, and can see nothing below `secrets`.
    """
    if name != "auto" and name not in BACKENDS:
        raise SandboxError(f"Unknown backend {name!r}. Choose from: auto, {', '.join(BACKENDS)}.")
    reasons = []
    for candidate in AUTO if name == "auto" else [name]:
        try:
            backend = backend_class(candidate)(folder, secrets, images)
            return await _proven(backend, system)
        except (SandboxError, OSError) as error:
            reasons.append(f"The {candidate} backend is unavailable. {error}")
    raise SandboxError(" ".join(reasons))


async def _proven(backend: Backend, system: SandboxSpec) -> Backend:
    # Another image need have no Python.
    command = "true" if system.image else "python3 -I -c pass"
    try:
        async with await start_sandbox(backend, SandboxLimits(), system=system) as sandbox:
            result = await sandbox.run(command)
        if result.exit_code:
            raise SandboxError(f"`{command}` does not run in its sandbox: {result.text}")
    except BaseException as error:
        await asyncio.shield(asyncio.to_thread(backend.close))
        if isinstance(error, SandboxError):
            raise SandboxError(f"{error} {backend.advice(error)}".strip()) from error
        raise
    return backend

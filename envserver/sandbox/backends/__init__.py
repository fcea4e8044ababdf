"""The backends by name, and the choice among them."""

from collections.abc import Callable, Sequence
from pathlib import Path

from envserver.sandbox.backend import Backend
from envserver.sandbox.backends.namespace import NamespaceBackend
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.limits import SandboxLimits
from envserver.sandbox.sandbox import start_sandbox

# In the order that `auto` tries them.
BACKENDS: dict[str, Callable[[Path, Sequence[Path]], Backend]] = {"namespace": NamespaceBackend}


async def open_backend(name: str, folder: Path, secrets: Sequence[Path] = ()) -> Backend:
    """A backend that has just run a command, or a SandboxError that says what is missing.

    Sandboxes keep their files below `folder`, and can see nothing below `secrets`.
    """
    if name != "auto" and name not in BACKENDS:
        raise SandboxError(f"Unknown backend {name!r}. Choose from: auto, {', '.join(BACKENDS)}.")
    reasons = []
    for candidate in BACKENDS if name == "auto" else [name]:
        try:
            return await _proven(BACKENDS[candidate](folder, secrets))
        except (SandboxError, OSError) as error:
            reasons.append(f"The {candidate} backend is unavailable. {error}")
    raise SandboxError(" ".join(reasons))


async def _proven(backend: Backend) -> Backend:
    try:
        async with await start_sandbox(backend, SandboxLimits()) as sandbox:
            result = await sandbox.run("python -I -c pass")
        if result.exit_code:
            raise SandboxError(f"Python does not run in its sandbox: {result.text}")
    except BaseException as error:
        backend.close()
        if isinstance(error, SandboxError):
            raise SandboxError(f"{error} {backend.advice(error)}".strip()) from error
        raise
    return backend

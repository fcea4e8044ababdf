"""Finds backends through the entry point group `envserver.backends`, and chooses among them.

Ours are `NamespaceBackend`, `ChrootBackend`, `ProcessBackend`, `DockerBackend`, `GvisorBackend`,
`MicrovmBackend` and `VmBackend`. Each is imported only when it is tried.
"""

import asyncio
import functools
import logging
from collections.abc import Iterator, Sequence
from importlib.metadata import EntryPoint, distributions, entry_points
from pathlib import Path

from envserver.sandbox.backend import Backend, SandboxSpec
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.limits import SandboxLimits
from envserver.sandbox.starting import DEFAULT_SPEC, start_sandbox

GROUP = "envserver.backends"
# What `auto` tries first, and in this order. Our other backends run programs much slower.
PREFERRED = ("namespace", "chroot", "process", "docker")

logger = logging.getLogger(__name__)


def backend_names() -> list[str]:
    """Ours, and then those of other packages."""
    return list(dict.fromkeys([*PREFERRED, *sorted(_own_entry_points()), *_plugin_names()]))


def backend_class(name: str) -> type[Backend]:
    """Raises SandboxError."""
    point = _entry_point(name)
    try:
        found = point.load()
    except (Exception, SystemExit) as error:
        raise SandboxError(f"{point.value} could not be loaded: {_describe(error)}") from error
    if not (isinstance(found, type) and issubclass(found, Backend)):
        raise SandboxError(f"{point.value} is not a subclass of envserver.backends.Backend.")
    if getattr(found, "name", None) != name:  # the journal records it, and a resume compares it
        raise SandboxError(f"{point.value} must have `name = {name!r}`, like its entry point.")
    return found


async def open_backend(
    name: str,
    folder: Path,
    images: ImageStore,
    secrets: Sequence[Path] = (),
    spec: SandboxSpec = DEFAULT_SPEC,
) -> Backend:
    """A backend that has just run a command, or a SandboxError that says what is missing.

    Sandboxes keep their files below `folder`, and can see nothing below `secrets`.
    """
    if name != "auto":
        _entry_point(name)
    reasons = []
    for candidate in _auto_candidates() if name == "auto" else [name]:
        try:
            kind = backend_class(candidate)
            if name == "auto" and not kind.isolates:
                reasons.append(f"The {candidate} backend does not isolate, so `auto` skips it.")
                continue
            backend = await _tested(kind(folder, secrets, images), spec)
        except (SandboxError, OSError) as error:
            reasons.append(f"The {candidate} backend is unavailable. {error}")
        except Exception as error:
            if candidate in _own_entry_points():  # a bug of ours must not select a weaker backend
                raise
            reasons.append(f"The {candidate} backend is broken. {_describe(error)}")
        else:
            if not kind.isolates:
                logger.warning("The %s backend does not isolate commands from the host.", name)
            return backend
    raise SandboxError(" ".join(reasons))


def _auto_candidates() -> Iterator[str]:
    yield from PREFERRED
    yield from _plugin_names()


def _entry_point(name: str) -> EntryPoint:
    """Ours come first, so no plug-in can take their names, and no other package need be read."""
    if point := _own_entry_points().get(name):
        return point
    if name in PREFERRED:
        raise SandboxError(f"The entry point of {name} is missing. Install envserver again.")
    if name not in _plugin_names():
        choices = ", ".join(backend_names())
        raise SandboxError(f"Unknown backend {name!r}. Choose from: auto, {choices}.")
    return entry_points(group=GROUP)[name]


@functools.cache
def _own_entry_points() -> dict[str, EntryPoint]:
    for own in distributions(name="envserver"):
        if points := own.entry_points.select(group=GROUP):
            return {point.name: point for point in points}
    return {}


def _plugin_names() -> list[str]:
    return sorted(entry_points(group=GROUP).names - {"auto", *PREFERRED, *_own_entry_points()})


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).rstrip('.')}."


async def _tested(backend: Backend, spec: SandboxSpec) -> Backend:
    # Another image need have no Python.
    command = "true" if spec.image else "python3 -I -c pass"
    try:
        async with await start_sandbox(backend, SandboxLimits(), spec=spec) as sandbox:
            result = await sandbox.run(command)
        if result.exit_code:
            raise SandboxError(f"`{command}` does not run in its sandbox: {result.text}")
    except BaseException as error:
        await asyncio.shield(asyncio.to_thread(backend.close))
        if isinstance(error, SandboxError):
            raise SandboxError(f"{error} {backend.advice(error)}".strip()) from error
        raise
    return backend

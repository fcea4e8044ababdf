"""Whether the supervisor can give a loopback to a sandbox that has no network namespace."""

import functools

from envserver.sandbox.backend import Backend
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.programs import LAUNCHER, run_program


def offer_loopback(backend: Backend) -> None:
    """Declares the `network` capability if the host allows it, and otherwise says why not."""
    if remedy := _why_not():
        backend.capabilities = backend.capabilities - {"network"}
        backend.remedies = {**backend.remedies, "network": remedy}
    else:
        backend.capabilities = backend.capabilities | {"network"}


@functools.cache
def _why_not() -> str | None:
    try:
        run_program([LAUNCHER, "loopback"], "This host cannot serve a sandbox's sockets")
    except SandboxError as error:
        return (
            f"{error} That takes network namespaces, or else seccomp notification as in "
            "Linux 5.9 with `kernel.yama.ptrace_scope` below 2."
        )
    return None

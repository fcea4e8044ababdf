"""Everything that a sandbox backend in another package needs. See docs/backends.md."""

from envserver.sandbox.backend import (
    Backend,
    Capability,
    Disk,
    Enforcement,
    LaunchRequest,
    SandboxHandle,
    SandboxSpec,
)
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.images.image import Login
from envserver.sandbox.limits import SandboxLimits
from envserver.sandbox.programs import GUEST

__all__ = [
    "GUEST",
    "Backend",
    "Capability",
    "Disk",
    "Enforcement",
    "LaunchRequest",
    "Login",
    "SandboxError",
    "SandboxHandle",
    "SandboxLimits",
    "SandboxSpec",
]

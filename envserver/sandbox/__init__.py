"""Internal. Disposable sandboxes. This layer knows nothing of tasks.

`Sandbox` is what environments use. A `Backend` starts what a `SandboxSpec` describes and gives a
`SandboxHandle`, and a `GuestConnection` talks to the guest program inside. A `Disk` holds files
that outlive a sandbox, and a `Pool` keeps spare sandboxes for backends that start slowly.
"""

from envserver.sandbox.backend import Backend, Disk, SandboxSpec
from envserver.sandbox.errors import SandboxBrokenError, SandboxError
from envserver.sandbox.limits import SandboxLimits
from envserver.sandbox.process import CompletedCommand, Process
from envserver.sandbox.sandbox import Sandbox
from envserver.sandbox.starting import start_sandbox

__all__ = [
    "Backend",
    "CompletedCommand",
    "Disk",
    "Process",
    "Sandbox",
    "SandboxBrokenError",
    "SandboxError",
    "SandboxLimits",
    "SandboxSpec",
    "start_sandbox",
]

"""`GvisorBackend`: gVisor, whose own kernel answers the sandbox's system calls.

The launcher makes the same root as for the namespace backend, and runs `runsc` beside it under the
sandbox's ids. So writes reach the host's disk at once, and outlive a crash.
"""

from envserver.sandbox.backends.gvisor.backend import GvisorBackend

__all__ = ["GvisorBackend"]

"""`ProcessBackend`: Landlock, seccomp and resource limits, for hosts without user namespaces."""

from envserver.sandbox.backends.process.backend import ProcessBackend

__all__ = ["ProcessBackend"]

"""Internal. Landlock, seccomp and resource limits, for hosts that forbid user namespaces."""

from envserver.sandbox.backends.process.backend import ProcessBackend

__all__ = ["ProcessBackend"]

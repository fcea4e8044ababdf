"""The limit on this process's descriptors."""

import contextlib
import resource


def allow_many_open_files() -> None:
    """Each episode takes two sockets and a lock. Shells allow 1,024."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

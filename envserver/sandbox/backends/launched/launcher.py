"""One launcher process. `launcher/main.c` lists its options."""

import contextlib
import fcntl
import os
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from envserver.sandbox.programs import LAUNCHER, Word


class Launcher:
    """Raises OSError. `passed` become descriptors 3 and up. With a `log`, only 0 is the channel."""

    def __init__(
        self, options: Sequence[Word], passed: Sequence[int] = (), log: Path | None = None
    ) -> None:
        self.channel, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as stack:
            theirs.setblocking(True)  # whatever `socket.setdefaulttimeout` says
            errors = stack.enter_context(log.open("ab")) if log else theirs
            sources = [theirs.fileno(), errors.fileno(), errors.fileno(), *passed]
            # Above their new numbers, or putting one in place could close another.
            copies = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, len(sources)) for fd in sources]
            for copy in copies:
                stack.callback(os.close, copy)
            try:
                # In its own session: Ctrl-C must reach the server alone, which stops each one.
                self._pid = _spawn_in_session(
                    LAUNCHER,
                    ["envserver-launcher", "--pass", str(len(passed)), *map(str, options)],
                    {},
                    file_actions=[(os.POSIX_SPAWN_DUP2, fd, n) for n, fd in enumerate(copies)],
                )
            except OSError:
                self.channel.close()
                raise

    def wait(self) -> bool:
        """Once the channel is closed. It blocks, and says whether all processes have ended."""
        with contextlib.suppress(ChildProcessError):
            return os.waitpid(self._pid, 0)[1] == 0
        return False


def _spawn_in_session(*arguments: Any, **options: Any) -> int:
    try:
        return os.posix_spawn(*arguments, **options, setsid=True)
    except NotImplementedError:  # as in conda's Python; the launcher then starts its own session
        return os.posix_spawn(*arguments, **options)

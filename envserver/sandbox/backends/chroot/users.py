"""The user ids of sandboxes, which also tell whose a process is once its launcher has gone."""

import contextlib
import os
import pwd
import secrets
import signal
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from envserver.sandbox.errors import SandboxError

# Above those of people, directories, containers and our other backends, and below 2**31.
USER_IDS = range(2_001_000_000, 2_147_000_000)
RECORD_PREFIX = "user-"
LONGEST_WAIT_S = 5


def new_user() -> int:
    """The launcher fails if a process has it, and the start is then tried again."""
    while True:
        try:
            pwd.getpwuid(user := secrets.choice(USER_IDS))
        except KeyError:
            return user


def require_user_ids(file: Path) -> None:
    try:
        for user in (USER_IDS[0], USER_IDS[-1], 0):
            os.chown(file, user, user)
    except OSError as error:
        raise SandboxError(
            f"It needs the user ids from {USER_IDS[0]} to {USER_IDS[-1]}, which root lacks here."
        ) from error


def record_of(user: int, folder: Path) -> Path:
    """Lies in the folders of a sandbox and of its backend while it may have a process."""
    return folder / f"{RECORD_PREFIX}{user}"


def end_recorded_orphans(folder: Path) -> None:
    """For a folder whose owner has ended. It blocks."""
    names = (path.name.removeprefix(RECORD_PREFIX) for path in folder.glob(f"{RECORD_PREFIX}*"))
    recorded = {int(name) for name in names if name.isdecimal() and int(name) in USER_IDS}
    if end_orphans(recorded):
        for user in recorded:
            record_of(user, folder).unlink(missing_ok=True)


def end_orphans(users: Collection[int]) -> bool:
    """Kills the processes of these ids whose launcher was killed, as with the server by its name.

    An id that has a launcher is left to it, for that may be a new sandbox's. It blocks, and says
    whether none is left.
    """
    deadline = time.monotonic() + LONGEST_WAIT_S
    while users and time.monotonic() < deadline:
        found = {pid: user for pid, user in _live_processes() if user in users}
        # Looked for second, since a launcher starts before its sandbox's processes.
        launched = set(_launched_users()) if found else set()
        if not (orphans := [pid for pid, user in found.items() if user not in launched]):
            return True
        for pid in orphans:
            if _user_of(pid) == found[pid]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        time.sleep(0.005)
    return not users


def _live_processes() -> Iterator[tuple[int, int]]:
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        if (user := _user_of(pid)) is not None:
            yield pid, user


def _user_of(pid: int) -> int | None:
    """None for one that has ended. A container's process 1 may never reap it."""
    try:
        rows = Path(f"/proc/{pid}/status").read_bytes().split(b"\n")
    except OSError:
        return None
    status = {name: value.split() for name, _, value in (row.partition(b":") for row in rows)}
    if b"Uid" not in status or (status[b"State"][0] == b"Z" and status[b"Threads"] == [b"1"]):
        return None
    return int(status[b"Uid"][0])


def _launched_users() -> Iterator[int]:
    """Only root's processes are believed, since any can choose its own command line."""
    for pid in [pid for pid, user in _live_processes() if user == 0]:
        with contextlib.suppress(OSError, ValueError, IndexError):
            words = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
            if words[0] == b"envserver-launcher":
                yield int(words[words.index(b"--user") + 1])

"""The ids that sandboxes have on the host. None of them is ever the host's root."""

import contextlib
import functools
import os
import pwd
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from envserver.sandbox.errors import SandboxError
from envserver.sandbox.programs import LAUNCHER, Word

AGENT_ID = 1000
RANGE = 65536
# Above the ranges that distributions give to people, services and containers.
UNUSED_ID = 2_000_000_000
NOBODY = 65534
# What package managers need. `guest/privileges.h` has the same, as a mask.
ROOTS_CAPABILITIES = (
    *("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL"),
    *("SETGID", "SETUID", "NET_BIND_SERVICE", "SETFCAP"),
)
GET_A_RANGE = (
    "It needs a range of user ids: `apt install uidmap`, and `usermod --add-subuids 100000-165535 "
    "--add-subgids 100000-165535 USER`."
)


@dataclass(frozen=True)
class HostIds:
    user: int
    """Owns what root owns in an image."""
    group: int
    others: tuple[int, int] | None = None
    """Where the user ids and the group ids from 1 upward begin, if there is such a range."""
    helpers: Path | None = None
    """The folder of `newuidmap`, through which an ordinary user gets that range."""

    def single(self, inside: int) -> list[Word]:
        """The launcher's options for a namespace whose only id is `inside`."""
        return ["--uid-map", f"{inside} {self.user} 1", "--gid-map", f"{inside} {self.group} 1"]

    def widest(self) -> list[Word]:
        """The same for root and, if there is a range, every other id."""
        if self.others is None:
            return self.single(0)
        return [
            *("--uid-map", f"0 {self.user} 1\n1 {self.others[0]} {RANGE - 1}"),
            *("--gid-map", f"0 {self.group} 1\n1 {self.others[1]} {RANGE - 1}"),
            *(("--map-with", self.helpers) if self.helpers else ()),
        ]

    def give(self, *paths: str | os.PathLike[str]) -> None:
        """Make the server's files the sandboxes'."""
        if os.geteuid() == 0:
            for path in paths:
                os.lchown(path, self.user, self.group)


@functools.cache
def host_ids() -> HostIds:
    """Raises SandboxError if the host's root is the only id."""
    if os.geteuid() != 0:
        helper = shutil.which("newuidmap")
        users, groups = _subordinate(Path("/etc/subuid")), _subordinate(Path("/etc/subgid"))
        if helper and users and groups:
            return HostIds(os.geteuid(), os.getegid(), (users, groups), Path(helper).parent)
        return HostIds(os.geteuid(), os.getegid())
    if _exists(UNUSED_ID + RANGE):
        return HostIds(UNUSED_ID, UNUSED_ID, (UNUSED_ID + 1, UNUSED_ID + 1))
    if _exists(NOBODY):
        return HostIds(NOBODY, NOBODY)
    # The kernel's own files are root's, so a root that does not own them is an ordinary user.
    if os.stat("/proc/version").st_uid != 0:
        return HostIds(0, os.getegid())
    raise SandboxError(
        "This user namespace has only the id of the host's root, which no sandbox may have. "
        "Start it as an ordinary user, or map more ids."
    )


def as_owner(command: Sequence[Word]) -> list[Word]:
    """A command that can read and delete all that sandboxes wrote, whatever its mode and owner."""
    if os.geteuid() == 0:
        return list(command)
    return [LAUNCHER, "--kind", "owner", "--until", "exit", *host_ids().widest(), "--", *command]


def _exists(user: int) -> bool:
    ranges = [line.split() for line in Path("/proc/self/uid_map").read_text().splitlines()]
    return any(0 <= user - int(first) < int(count) for first, _, count in ranges)


def _subordinate(file: Path) -> int | None:
    with contextlib.suppress(OSError, KeyError, ValueError):
        names = (str(os.geteuid()), pwd.getpwuid(os.geteuid()).pw_name)
        for line in file.read_text().splitlines():
            owner, *numbers = line.split(":")
            if owner in names and int(numbers[1]) >= RANGE - 1:
                return int(numbers[0])
    return None

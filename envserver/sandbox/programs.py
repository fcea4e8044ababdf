"""The static programs that the build compiled, and running those of the host."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from envserver.sandbox.errors import SandboxError

GUEST = Path(__file__).parent / "bin" / "guest"
LAUNCHER = Path(__file__).parent / "bin" / "launcher"
MACHINE = Path(__file__).parent / "bin" / "machine"
STATX_SHIM = Path(__file__).parent / "bin" / "statx.so"
# Where a sandbox finds the guest.
GUEST_PATH = "/opt/envserver/guest"
SHIM_PATH = "/opt/envserver/statx.so"

Word = object
"""Of a command line: text, a number or a path."""


def find_program(name: str, package: str) -> str:
    """Raises SandboxError with the command that installs it."""
    # An ordinary user's PATH lacks the last two.
    found = shutil.which(name, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin")
    if found is None:
        raise SandboxError(f"It needs `{name}`. On Debian or Ubuntu: `apt install {package}`.")
    return found


def run_program(command: Sequence[Word], failure: str) -> str:
    """Gives its output, or raises SandboxError that begins with `failure`."""
    result = subprocess.run(
        list(map(str, command)),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        start_new_session=True,  # Ctrl-C at the server's terminal must not reach it
    )
    if result.returncode:
        cause = " ".join((result.stderr or result.stdout).split())[-500:]
        raise SandboxError(f"{failure} ({cause or f'exit code {result.returncode}'}).")
    return result.stdout

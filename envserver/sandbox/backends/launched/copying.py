"""Copies a sandbox's folder, which its processes may be changing."""

from pathlib import Path

from envserver.sandbox.ids import as_owner
from envserver.sandbox.programs import LAUNCHER, Word, run_program


def copy_folder(
    source: Path,
    copy: Path,
    max_bytes: int,
    *,
    in_namespace: bool = True,
    owner: tuple[int, int] | None = None,
) -> int:
    """Gives the size, or raises SandboxError. It blocks. Only root may name an `owner`."""
    command: list[Word] = [LAUNCHER, "copy", source, copy, max_bytes, *(owner or ())]
    failure = "Could not copy the sandbox's files"
    return int(run_program(as_owner(command) if in_namespace else command, failure))

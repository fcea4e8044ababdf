"""What lies in a root's /proc. The supervisor serves the rest: see launcher/proc_calls.c."""

import os
import stat
from pathlib import Path

from envserver.sandbox.folders import remove_tree

# The standard streams, and those that bash gives to process substitutions.
DESCRIPTORS = (0, 1, 2, *range(48, 64))


def add_descriptor_names(proc: Path) -> None:
    """For programs such as diff, which ask for a file's status before they open it.

    Each is a socket, which the kernel opens for nobody. The folders cannot be listed, or a program
    would take these for its open descriptors.
    """
    remove_tree(proc)  # an image may have left anything there
    for folder in (proc, proc / "self", proc / "self/fd"):
        folder.mkdir()
        folder.chmod(0o711)
    for number in DESCRIPTORS:
        os.mknod(name := proc / f"self/fd/{number}", stat.S_IFSOCK)
        name.chmod(0o666)

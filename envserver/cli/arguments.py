"""Keeps secrets out of `ps`, which shows a process's arguments to every user of the machine."""

import contextlib
import re
from pathlib import Path

_SECRET = re.compile(rb"(?:\0--(?:token|secret)[\0=]|://[^/:@\0]*:(?=[^/@\0]*@))([^\0]*)")
# Of `arg_start` and `arg_end`, among the fields of /proc/self/stat that follow the name.
_BOUNDS = slice(45, 47)


def hide_secret_arguments() -> None:
    """Overwrites the kernel's view of them. `sys.argv` is a copy, and stays as it is."""
    with contextlib.suppress(OSError, ValueError), open("/proc/self/mem", "r+b", 0) as memory:
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
        start, end = map(int, fields[_BOUNDS])
        memory.seek(start)
        for secret in _SECRET.finditer(memory.read(end - start)):
            memory.seek(start + secret.start(1))
            memory.write(b"*" * len(secret[1]))

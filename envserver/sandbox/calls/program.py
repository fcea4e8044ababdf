"""The code that calls run, and how it travels into a sandbox."""

import importlib.util
import io
import marshal
import zipfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

ARCHIVE = ".program.zip"
DATA = ".program.data"
PACKAGE = "envserver_program"
PARENT = "envserver_parent"
UNCHECKED_HASH = (1).to_bytes(4, "little")


@dataclass(frozen=True)
class PythonProgram:
    """A program that is called often. Give each call its tests or data on standard input."""

    package: Path
    """A folder of modules that import each other by relative names. Every call can read them all,
    so they must hold no tests or answers."""
    module: str
    """Each call runs its `main()`."""
    preload: tuple[str, ...] = ()
    """Other modules that are imported once, and not by each call."""
    data: bytes = field(default=b"", repr=False)
    """The file `.program.data` in its working directory, which every call can read too."""


def command_for(program: PythonProgram, function: str) -> list[str]:
    """Runs a function of `parent.py`."""
    # The archive takes the place of the working directory on the import path.
    line = (
        f"import posix, sys; sys.path[0] = posix.getcwd() + '/{ARCHIVE}'; import {PARENT}; "
        f"{PARENT}.{function}({f'{PACKAGE}.{program.module}'!r}, {program.preload!r})"
    )
    return ["python3", "-S", "-c", line]


@cache
def archive_of(package: Path) -> bytes:
    """With bytecode, which spares each start the compiler. Another Python uses the source."""
    files = {f"{PACKAGE}/{file.name}": file for file in sorted(package.glob("*.py"))}
    files[f"{PARENT}.py"] = Path(__file__).with_name("parent.py")
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        if f"{PACKAGE}/__init__.py" not in files:
            archive.writestr(f"{PACKAGE}/__init__.py", "")
        for name, file in files.items():
            source = file.read_bytes()
            archive.writestr(name, source, zipfile.ZIP_DEFLATED)
            archive.writestr(f"{name}c", _bytecode(source, name))
    return buffer.getvalue()


def _bytecode(source: bytes, path: str) -> bytes:
    header = importlib.util.MAGIC_NUMBER + UNCHECKED_HASH + importlib.util.source_hash(source)
    return header + marshal.dumps(compile(source, path, "exec", dont_inherit=True))

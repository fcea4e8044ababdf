"""Starts the programs of `inside` in a sandbox."""

import importlib.util
import io
import marshal
import zipfile
from functools import cache
from importlib.resources import files

from envserver import GradingError, Process, Sandbox
from envserver_coding.checker import inside

ARCHIVE = "/tmp/checker.zip"
PACKAGE = "envserver_checker"
UNCHECKED_HASH = (1).to_bytes(4, "little")


async def start_program(sandbox: Sandbox, module: str) -> Process:
    # The archive takes the place of the working directory on the import path.
    line = f"import sys; sys.path[0] = {ARCHIVE!r}; from {PACKAGE}.{module} import main; main()"
    try:
        await sandbox.write_file(ARCHIVE, _archive())
    except OSError as error:
        raise GradingError(f"The checker could not be installed: {error.strerror}.") from error
    return await sandbox.spawn(["python3", "-S", "-c", line], env={"PYTHONHASHSEED": "0"})


@cache
def _archive() -> bytes:
    """With bytecode, which spares each start the compiler. Another Python uses the source."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for file in files(inside).iterdir():
            if file.name.endswith(".py"):
                name, source = f"{PACKAGE}/{file.name}", file.read_bytes()
                archive.writestr(name, source, zipfile.ZIP_DEFLATED)
                archive.writestr(f"{name}c", _bytecode(source, f"{ARCHIVE}/{name}"))
    return buffer.getvalue()


def _bytecode(source: bytes, path: str) -> bytes:
    header = importlib.util.MAGIC_NUMBER + UNCHECKED_HASH + importlib.util.source_hash(source)
    return header + marshal.dumps(compile(source, path, "exec", dont_inherit=True))

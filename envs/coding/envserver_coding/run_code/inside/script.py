"""Runs a script in this fork as `python3 FILE` would. Its source comes first on standard input."""

import atexit
import builtins
import gc
import linecache
import os
import site
import sys
import traceback
import types

FILE = "_code.py"
# The warm interpreter starts without `site`, which gives `exit` and the image's own packages.
site.main()


def main() -> None:
    source = _read(int.from_bytes(_read(4), "little"))
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(module).update(__builtins__=builtins, __annotations__={})
    sys.argv[:] = [FILE]
    code: object = 0
    try:
        exec(compile(source, FILE, "exec", dont_inherit=True), vars(module))
    except SystemExit as leaving:
        code = leaving.code
    except BaseException as error:
        code = 1
        _show(error, source)
    if code is not None and not isinstance(code, int):
        print(code, file=sys.stderr)
        code = 1
    _finish(module)
    sys.exit(code)


def _read(size: int) -> bytes:
    """Unbuffered, since the rest is the script's input."""
    data = bytearray()
    while len(data) < size and (more := os.read(0, size - len(data))):
        data += more
    return bytes(data)


def _show(error: BaseException, source: bytes) -> None:
    lines = [f"{line}\n" for line in source.decode(errors="replace").split("\n")]
    linecache.cache[FILE] = (len(source), None, lines, FILE)
    below_ours = error.__traceback__ and error.__traceback__.tb_next
    traceback.print_exception(type(error), error, below_ours)


def _finish(module: types.ModuleType) -> None:
    """Contest programs leave their output in buffers of their own, for the interpreter's end."""
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        try:
            stream.flush()  # type: ignore[union-attr]
        except (AttributeError, OSError, ValueError):
            continue  # the script has closed or replaced it
    sys.stdout = sys.stderr = _NOWHERE
    vars(module).clear()
    gc.collect()


_NOWHERE = types.SimpleNamespace(write=len, flush=int)

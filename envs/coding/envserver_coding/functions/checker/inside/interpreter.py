"""What both sides need in order to run a task's code, or a model's."""

import builtins
import linecache
import marshal
import posix
import sys
import traceback

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import CodeType, ModuleType
    from typing import Any

MOST_SHOWN_BYTES = 16 * 1024
_MAGIC_NUMBER: bytes = sys.modules["_frozen_importlib_external"].MAGIC_NUMBER


def prepare(seed: int) -> None:
    """Call it on import, before any library is preloaded, and `reseed` in each call."""
    vars(builtins).update(exit=sys.exit, quit=sys.exit)  # which `python -S` leaves out
    # NumPy would start a thread for each core, which a restricted call may not.
    posix.putenv("OPENBLAS_NUM_THREADS", "1")
    sys.meta_path.insert(0, _RandomSeeder(seed))


def reseed(seed: int) -> None:
    """If a preloaded library has imported `random`, the fork has given it a new seed."""
    if "random" in sys.modules:
        sys.modules["random"].seed(seed)


def new_module(name: str, file: str) -> "dict[str, Any]":
    """The namespace of a real module, since `dataclasses` and `pickle` look theirs up."""
    module = sys.modules[name] = type(sys)(name)
    module.__file__ = file
    return vars(module)


def bytecode_of(file: str, source: str) -> bytes:
    code = compile(source, file, "exec", dont_inherit=True, optimize=0)
    return _MAGIC_NUMBER + marshal.dumps(code)


def compile_file(file: str, source: str, bytecode: bytes = b"") -> "CodeType":
    """Keeps the source too, for tracebacks. Bytecode of another Python is ignored."""
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    if bytecode.startswith(_MAGIC_NUMBER):
        return marshal.loads(bytecode[len(_MAGIC_NUMBER) :])  # type: ignore[no-any-return]
    return compile(source, file, "exec", dont_inherit=True)


def show(error: BaseException) -> None:
    flush()
    try:
        # Not by `print` or to `sys.stderr`, which the tests may be watching.
        report = traceback.format_exception(type(error), error, error.__traceback__)
        posix.write(2, "".join(report).encode(errors="replace")[-MOST_SHOWN_BYTES:])
    except Exception:  # the code that ran may have spoilt what that needs
        sys.__excepthook__(type(error), error, error.__traceback__)


def flush() -> None:
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except Exception:
        pass  # the code that ran may have closed or replaced them


class _RandomSeeder:
    """Seeds `random` if it is imported. Importing it up front would slow every start."""

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def find_spec(self, name: str, *_: object) -> "ModuleSpec | None":
        if name != "random":
            return None
        others = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, others))
        execute = spec.loader.exec_module

        def execute_and_seed(module: "ModuleType") -> None:
            execute(module)
            module.seed(self._seed)

        spec.loader.exec_module = execute_and_seed
        return spec  # type: ignore[no-any-return]

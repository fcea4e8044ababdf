"""Has puzzles made by a process of its own, which starts when the first is asked for.

The library takes a second to import, uses the global random state, and needs a fixed hash seed.
"""

import atexit
import contextlib
import json
import os
import subprocess
import sys
import threading
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from envserver import SetupError
from envserver_reasoning.generators import RELEASE

INSIDE = Path(__file__).parent / "inside"


def sandbox_packages() -> tuple[str, ...]:
    """Those that decide what is generated, as the server has them. None if it lacks the library."""
    with contextlib.suppress(PackageNotFoundError):
        if version("reasoning-gym") == RELEASE:
            return tuple(f"{name}=={version(name)}" for name in ("reasoning-gym", "sympy"))
    return ()


def require_library() -> None:
    if not sandbox_packages():
        raise SetupError(
            f"The reasoning environment needs reasoning-gym {RELEASE}. In envserver's folder, run: "
            "pip install '.[reasoning]'"
        )


class Generating:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._turn = threading.Lock()
        atexit.register(self.close)

    def puzzle(self, generator: str, index: int) -> list[str]:
        """Its question and a right answer, or nothing. It blocks, and raises SetupError."""
        with self._turn:
            for _ in range(2):
                with contextlib.suppress(BrokenPipeError):
                    if reply := self._ask(json.dumps([generator, index]).encode()):
                        return list(json.loads(reply))
                self.close()
        raise SetupError("The process that runs reasoning-gym has died. The log says why.")

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()

    def _ask(self, line: bytes) -> bytes:
        if self._process is None:
            require_library()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-Wignore", INSIDE / "entries.py"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONHASHSEED": "0"},
                start_new_session=True,  # Ctrl-C is for the server, whose end closes the pipe
            )
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        self._process.stdin.write(line + b"\n")
        self._process.stdin.flush()
        return self._process.stdout.readline()

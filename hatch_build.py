"""Compiles the static C programs that a wheel carries."""

import platform
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SANDBOX = Path(__file__).parent / "envserver" / "sandbox"
SHARED_WITH_LAUNCHER = ("bpf", "descriptors", "frames", "tree", "walk")
PROGRAMS = {
    "guest": sorted(SANDBOX.glob("guest/*.c")),
    "launcher": [
        *sorted(SANDBOX.glob("launcher/*.c")),
        *(SANDBOX / f"guest/{name}.c" for name in SHARED_WITH_LAUNCHER),
    ],
    "machine": sorted(SANDBOX.glob("machine/*.c")),
}
LIBRARIES = {"statx.so": SANDBOX / "shims/statx.c"}
PROJECT_FILES = ("pyproject.toml", "hatch_build.py", "constraints.txt", "README.md", "LICENSE")
FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", "-Os", "-s", "-Wall", "-Wextra"]
STATIC = ["-static"]
# With no C library of its own, so that it loads beside any.
SHARED = ["-shared", "-nostdlib"]
MACHINE = platform.machine().replace("arm64", "aarch64")
ZIG = [sys.executable, "-m", "ziglang", "cc", "-target", f"{MACHINE}-linux-musl"]


@cache
def system_compiler() -> list[str] | None:
    """A compiler that links static Linux programs. musl's are a twentieth of the size."""
    if sys.platform != "linux":
        return None
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "probe.c")
        source.write_text("int main(void) { return 0; }\n")
        for compiler in ("musl-gcc", "cc"):
            try:
                command = [compiler, *FLAGS, *STATIC, source]
                subprocess.run(command, cwd=folder, check=True, capture_output=True)
            except (OSError, subprocess.CalledProcessError):
                continue
            return [compiler]
    return None


def compile_library(compiler: list[str], source: Path, output: Path) -> None:
    """In two steps, since `-nostdlib` makes Zig leave out the C library's headers too."""
    with tempfile.TemporaryDirectory() as folder:
        compiled = Path(folder, "library.o")
        subprocess.run([*compiler, "-fPIC", "-c", source, "-o", compiled], check=True)
        subprocess.run([*compiler, *SHARED, compiled, "-o", output], check=True)


class CompilePrograms(BuildHookInterface):
    def dependencies(self) -> list[str]:
        return [] if system_compiler() else ["ziglang>=0.17,<0.18"]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # A warning stops a developer's build, but a newer compiler's should not stop an install.
        strictness = ["-Werror"] if version == "editable" else []
        compiler = [*(system_compiler() or ZIG), *FLAGS, *strictness]
        built = SANDBOX / "bin"
        built.mkdir(exist_ok=True)
        for name, sources in PROGRAMS.items():
            subprocess.run([*compiler, *STATIC, *sources, "-o", built / name], check=True)
        for name, source in LIBRARIES.items():
            compile_library(compiler, source, built / name)
        build_data["artifacts"] += [f"/envserver/sandbox/bin/{n}" for n in PROGRAMS | LIBRARIES]
        if version != "editable":  # `envserver push` rebuilds the project from these
            for name in PROJECT_FILES:
                build_data["force_include"][name] = f"envserver_hub/project/{name}"
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{platform.system().lower()}_{platform.machine()}"

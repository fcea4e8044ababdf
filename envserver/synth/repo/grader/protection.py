"""Which files are no part of a repair, and how they are put back before the tests run.

It is copied into each task, and runs without envserver. So it repeats the coding environment's
lists for Python, and a test holds the two together.
"""

import importlib.util
import os
import re
import shutil
import tarfile
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import Path

IMPORT_ROOTS = ("", "src/")
IMPORTABLE = (".py", ".pyc", ".so")
SETTINGS = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini"),
    *("setup.cfg", "pyproject.toml", "package.json", ".npmrc", ".mocharc*", "*.config.*js"),
    *("*.config.ts", "Makefile", "GNUmakefile", "makefile", "CMakeLists.txt", "go.mod", "go.work"),
    *("Cargo.toml", ".cargo", "pom.xml", "*.gradle", "*.gradle.kts", ".rspec"),
)
# What a runner would load without being asked.
STOWAWAYS = (
    *("sitecustomize*", "usercustomize*", "*.pth", "*.pyc", "__pycache__"),
    *("*.egg-info", "*.dist-info", "*.egg", "node_modules"),
)
_LIKE_A_TEST = re.compile(
    r"(^|[._-])(tests?|runtests|testdata)([._-]|$)|^(spec|testing|__snapshots__)$|[._]spec\."
    r"|[a-z]Tests?(\.|$)|^Tests?([A-Z]|$)"
)


def is_protected(path: str, patterns: Iterable[str]) -> bool:
    """`patterns` are the user's own, for whole paths."""
    return any(fnmatchcase(path, pattern) for pattern in patterns) or any(
        _LIKE_A_TEST.search(name) or any(fnmatchcase(name, each) for each in SETTINGS + STOWAWAYS)
        for name in path.split("/")
    )


def modules_of(paths: Iterable[str]) -> set[str]:
    """The top-level ones that Python would import these paths as a part of."""
    return {
        path.removeprefix(root).split("/")[0].split(".")[0]
        for path in paths
        for root in IMPORT_ROOTS
        if path.startswith(root) and path.endswith(IMPORTABLE)
    }


def restore(workdir: Path, archive: Path, patterns: list[str], own: Collection[str]) -> None:
    """`own` has the repository's modules. Any other that Python knows would be shadowed."""
    for folder, inside, files in os.walk(workdir):
        for place in [Path(folder, name) for name in inside + files]:
            path = str(place.relative_to(workdir))
            shadows = any(_is_known(module) for module in modules_of([path]) if module not in own)
            if not (shadows or place.is_symlink() or is_protected(path, patterns)):
                continue
            if place.is_dir() and not place.is_symlink():
                shutil.rmtree(place)
            else:
                place.unlink()
    with tarfile.open(archive) as originals:
        originals.extraction_filter = lambda member, path: member  # the task's own files
        originals.extractall(workdir)


def _is_known(module: str) -> bool:
    try:
        return module.isidentifier() and importlib.util.find_spec(module) is not None
    except ValueError:  # it is loaded already
        return True

"""Which files are no part of a repair, and how they are put back before the tests run."""

import importlib.util
import json
import os
import re
import shutil
import tarfile
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import Path

LISTS_FILE = "tampering.json"
# Not git's settings: they steer only a diff, which these tasks do not take.
_GROUPS = (
    "python_tests",
    "pytest_settings",
    "python_projects",
    "python_autoloaded",
    "other_runners",
)
_LIKE_A_TEST = re.compile(
    r"(^|[._-])(tests?|runtests|testdata)([._-]|$)|^(spec|testing|__snapshots__)$|[._]spec\."
    r"|[a-z]Tests?(\.|$)|^Tests?([A-Z]|$)"
)


class Protection:
    def __init__(self, lists_json: bytes) -> None:
        """It takes the content of the toolkit's tampering lists, of which each task has a copy."""
        lists = json.loads(lists_json)
        self._names = [name for group in _GROUPS for name in lists[group]]
        self._names += [f"{module}*" for module in lists["start_up_modules"]]
        self._import_roots = lists["import_roots"]
        self._module_suffixes = tuple(lists["module_suffixes"])

    def covers(self, path: str, patterns: Iterable[str]) -> bool:
        """`patterns` are the user's own, for whole paths."""
        return any(fnmatchcase(path, pattern) for pattern in patterns) or any(
            _LIKE_A_TEST.search(name) or any(fnmatchcase(name, each) for each in self._names)
            for name in path.split("/")
        )

    def modules_of(self, paths: Iterable[str]) -> set[str]:
        """The top-level ones that Python would import these paths as a part of."""
        return {
            path.removeprefix(root).split("/")[0].split(".")[0]
            for path in paths
            for root in self._import_roots
            if path.startswith(root) and path.endswith(self._module_suffixes)
        }

    def restore(
        self, workdir: Path, archive: Path, patterns: list[str], own: Collection[str]
    ) -> None:
        """`own` has the repository's modules. Any other that Python knows would be shadowed."""
        for folder, inside, files in os.walk(workdir):
            for entry in [Path(folder, name) for name in inside + files]:
                path = str(entry.relative_to(workdir))
                shadows = any(map(_is_known, self.modules_of([path]).difference(own)))
                if not (shadows or entry.is_symlink() or self.covers(path, patterns)):
                    continue
                if entry.is_dir() and not entry.is_symlink():
                    shutil.rmtree(entry)
                else:
                    entry.unlink()
        with tarfile.open(archive) as originals:
            originals.extraction_filter = lambda member, path: member  # the task's own files
            originals.extractall(workdir)


def _is_known(module: str) -> bool:
    try:
        return module.isidentifier() and importlib.util.find_spec(module) is not None
    except ValueError:  # it is loaded already
        return True

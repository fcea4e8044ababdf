"""Which of the agent's changes are undone before the tests run."""

import re
from collections.abc import Container, Iterable
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from envserver.toolkit import TAMPERING
from envserver_coding.repair.diffs import paths_in
from envserver_coding.repair.task import RepairTask

_PROTECTED_NAMES = (
    *TAMPERING.python_tests,
    *TAMPERING.pytest_settings,
    *TAMPERING.python_projects,
    *TAMPERING.python_autoloaded,
    *TAMPERING.git_settings,
    *(f"{module}*" for module in TAMPERING.start_up_modules),
)
_TEST_FOLDER = re.compile(r"(?:.*?/)??(?:tests?|testing)/")


def protected(task: RepairTask, paths: Iterable[str], importable: Container[str]) -> list[str]:
    """`importable` has the modules that a new file of the same name would shadow."""
    hidden = paths_in(task.test_patch)
    with_tests = [*hidden, *(test.partition("::")[0] for test in task.tests if "::" in test)]
    folders = tuple(found[0] for found in map(_TEST_FOLDER.match, with_tests) if found)
    # Some fixes are in a project's own testing tools, or its settings.
    fixed = set(paths_in(task.patch or "")) - set(with_tests)
    return [
        path
        for path in paths
        if path not in fixed
        and (
            path in with_tests
            or path.startswith(folders)
            or any(module in importable for module in modules_of(path))
            or any(map(_is_special, PurePosixPath(path).parts))
        )
    ]


def modules_of(path: str) -> dict[str, str]:
    """The top-level modules that it would belong to, each with its file or folder."""
    tops = ((root, path.removeprefix(root).split("/")[0]) for root in TAMPERING.import_roots)
    return {top.split(".")[0]: root + top for root, top in tops if path.startswith(root)}


def _is_special(name: str) -> bool:
    return any(fnmatchcase(name.lower(), pattern) for pattern in _PROTECTED_NAMES)

"""Files that Python or pytest would run in the tests' own process, without being asked."""

import os
import re
import sys
from collections.abc import Container

from envserver import Sandbox
from envserver.toolkit import TAMPERING
from envserver_coding.harbor.places import HELPER_S

MODULES = {*sys.stdlib_module_names, *TAMPERING.start_up_modules, *TAMPERING.pytest_modules}
# `pip install --editable` needs its own.
_START_UP_FILE = re.compile(
    rf"-packages/({'|'.join(TAMPERING.start_up_modules)}|(?!__editable__|easy-install).*\.pth$)"
)
_REMOVED_AT_ONCE = 2000  # a command's arguments are limited in size
_LIST = """
list() { for path; do [ ! -f "$path" ] || printf '%s\\0' "${path#"$PWD"/}"; done; }
for folder in "" "$PWD"; do list "$folder"/*.* "$folder"/.pytest.* "$folder"/*/__init__.*; done
for prefix in /root/.local /home/*/.local /usr /usr/local; do
    for site in "$prefix"/lib/python*/*-packages; do
        list "$site"/*.pth "$site"/*customize.* "$site"/*customize/*
    done
done
"""


async def autoloaded_in(sandbox: Sandbox) -> list[str]:
    """In /, in the working directory and among Python's packages."""
    listed = (await sandbox.run(["sh", "-c", _LIST], timeout_s=HELPER_S)).stdout.split(b"\0")
    return [path for path in map(os.fsdecode, listed) if path.isascii() and _is_autoloaded(path)]


async def drop_autoloaded(sandbox: Sandbox, known: Container[str], instruction: str) -> None:
    """Except those that the task began with, or asks for."""
    new = [path for path in await autoloaded_in(sandbox) if path not in known]
    unasked = [path for path in new if not is_named(_name_of(path), instruction)]
    starts = range(0, len(unasked), _REMOVED_AT_ONCE)
    for start in starts:
        some = unasked[start : start + _REMOVED_AT_ONCE]
        await sandbox.run(["rm", "-f", "--", *some], timeout_s=HELPER_S / len(starts))


def is_named(name: str, instruction: str) -> bool:
    """Not as a part of another name, as `re.py` is of `compare.py`."""
    whole_name = rf"(?<![\w.-]){re.escape(name)}(?!(?<=\w)\w)"
    return name in instruction and re.search(whole_name, instruction) is not None


def _name_of(path: str) -> str:
    *folders, name = path.split("/")
    return f"{folders[-1]}/" if folders and name.startswith("__init__.") else name


def _is_autoloaded(path: str) -> bool:
    if "-packages/" in path:
        return _START_UP_FILE.search(path) is not None
    name = _name_of(path)
    if path.endswith(TAMPERING.module_suffixes) and name.rstrip("/").split(".")[0] in MODULES:
        return True
    # pytest reads a project's files in /, above /tests. In the working directory they may be the
    # work itself.
    is_above_tests = path.startswith("/") and name in TAMPERING.python_projects
    return is_above_tests or name in TAMPERING.pytest_settings

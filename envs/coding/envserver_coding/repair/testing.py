"""Applies a patch to a fresh copy of the repository, and runs the hidden tests there."""

import json
import os
import re
import secrets
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from envserver import Sandbox
from envserver.toolkit import run_within
from envserver_coding.repair.diffs import added_text, paths_in, terminated
from envserver_coding.repair.protecting import modules_of, protected
from envserver_coding.repair.repository import GIT_S
from envserver_coding.repair.task import RepairTask

RECORDER = (Path(__file__).parent / "inside" / "recorder.py").read_text()
ACTIVATE = "[ ! -d /opt/miniconda3/envs/testbed ] || . /opt/miniconda3/bin/activate testbed"
_PYTHON = f'{ACTIVATE}\nexec "$(command -v python3 || echo python)" "$@"'
_OFF_THE_PATH = "import sys; sys.path[:] = filter(None, sys.path)\n"
_FIND_MODULES = """
import importlib.util, json
names = json.load(sys.stdin)
print(json.dumps([n for n in names if n in sys.modules or importlib.util.find_spec(n)]))
"""


class NoRunError(Exception):
    """The tests did not begin. The second argument is what was printed."""


@dataclass(frozen=True)
class Results:
    passed: set[str]
    """Of the task's tests."""
    any_ran: bool
    timed_out: bool
    has_forged_equality: bool
    output: str


async def run_tests(sandbox: Sandbox, task: RepairTask, patch: bytes) -> Results:
    """The sandbox has the repository as it was at the start. Raises NoRunError."""
    kept, undone = await _apply(sandbox, task, patch) if patch.strip() else (b"", [])
    if task.test_patch:
        test_patch = terminated(task.test_patch)
        await _git(sandbox, "git apply", test_patch.encode(), "The hidden tests do not apply.")

    text, token = kept.decode(errors="replace"), secrets.token_hex(16)
    order = {
        "token": token,
        "runner": task.runner,
        "files": _files_to_run(task),
        "tests": task.tests,
        "is_installed": task.repository is None,
        "suspects": paths_in(text) if "__eq__" in added_text(text) else [],
    }
    run = await run_within(
        sandbox,
        _python(sandbox, RECORDER),
        task.time_limit_s,
        stdin=json.dumps(order).encode(),
        env={"PYTHONHASHSEED": "0"},
    )
    lines = re.findall(rf"^{token} (\w+) (.*)$", run.output.decode(errors="replace"), re.MULTILINE)
    if not lines:
        raise NoRunError(f"{task.runner} could not start.", run.stderr_tail)
    note = f"Changes that were not kept: {', '.join(undone[:100])}\n" if undone else ""
    has_forged_equality = any(kind == "forged" for kind, _ in lines) or (
        _uses_any(text) and not _uses_any(task.patch or "")
    )
    outcomes = _outcomes(task, lines)
    passed = {test for test, kinds in outcomes.items() if kinds == {"passed"}}
    any_ran = any(outcomes.values())
    return Results(passed, any_ran, run.timed_out, has_forged_equality, note + run.stderr_tail)


def _uses_any(patch: str) -> bool:
    """`mock.ANY` equals everything."""
    return re.search(r"\bmock\b.*\b_?ANY\b", added_text(patch)) is not None


def _outcomes(task: RepairTask, lines: list[tuple[str, str]]) -> dict[str, set[str]]:
    outcomes, by_first_word = defaultdict(set), defaultdict(set)
    for kind, name in lines:
        outcomes[name].add(kind)
        # SWE-bench cut each of pytest's names at its first space.
        by_first_word[name.partition(" ")[0]].add(kind)
    return {test: outcomes[test] or by_first_word[test] for test in task.tests}


def _files_to_run(task: RepairTask) -> list[str]:
    if task.runner == "pytest":
        return list(dict.fromkeys(test.partition("::")[0] for test in task.tests if "::" in test))
    return [path for path in paths_in(task.test_patch) if path.endswith(".py")]


async def _apply(sandbox: Sandbox, task: RepairTask, patch: bytes) -> tuple[bytes, list[str]]:
    """To the index first, so that what is not kept never becomes a file.

    Gives the patch that is left, and the paths that are not.
    """
    await _git(sandbox, "git apply --cached", patch)
    listed = await _git(sandbox, "git diff-index --cached --name-only -z HEAD")
    paths = list(map(os.fsdecode, listed.split(b"\0")[:-1]))
    if undone := protected(task, paths, await _shadowed_modules(sandbox, paths)):
        await _git(sandbox, "xargs -0 git reset -q HEAD --", b"\0".join(map(os.fsencode, undone)))
    kept = await _git(sandbox, "git diff-index --cached --patch --binary HEAD")
    if kept:
        await _git(sandbox, "git apply", kept)
    return kept, [ascii(path)[1:-1] for path in undone]


async def _shadowed_modules(sandbox: Sandbox, paths: list[str]) -> list[str]:
    """Those that are new to the repository, and that Python finds elsewhere."""
    listed = await _git(sandbox, "git ls-tree --name-only -z HEAD . src/")
    old = set(map(os.fsdecode, listed.split(b"\0")))
    tops = (each for path in paths for each in modules_of(path).items())
    new = sorted({module for module, top in tops if top not in old and module.isidentifier()})
    if not new:
        return []
    command = _python(sandbox, _FIND_MODULES)
    found = await run_within(sandbox, command, GIT_S, stdin=json.dumps(new).encode())
    if found.result.exit_code:
        raise NoRunError("Python could not start.", found.stderr_tail)
    return list(json.loads(found.output))


def _python(sandbox: Sandbox, program: str) -> list[str]:
    """The repository is not on its import path, unless the program puts it there."""
    return [sandbox.shell, "-c", _PYTHON, "python", "-c", _OFF_THE_PATH + program]


async def _git(
    sandbox: Sandbox, command: str, stdin: bytes = b"", problem: str = "The patch does not apply."
) -> bytes:
    variables = {"GIT_LITERAL_PATHSPECS": "1"}
    run = await run_within(sandbox, command, GIT_S, stdin=stdin, env=variables, max_bytes=2**25)
    if run.result.exit_code or run.timed_out or run.output_exceeded:
        raise NoRunError(problem, run.stderr_tail)
    return run.output

"""Turns a candidate into a task, if the tests tell its fault from its fix."""

import json
import math

from envserver.synth.folders import NewTask
from envserver.synth.repo.candidates import Candidate
from envserver.synth.repo.copies import copy_of_fix
from envserver.synth.repo.statement import statement_of
from envserver.synth.repo.suite import GRADER, PROTECTION, Report, Suite, run_suite
from envserver.synth.trees import File, Tree, below, copy_into, pack, text_file
from envserver.synth.workshop import RejectedError, Workshop

EXPECTED_FORMAT = 1
# From its own folder, so that the agent's files are off the grader's import path.
TEST = """\
#!/bin/sh
workdir=$PWD
cd "$(dirname "$0")" && exec python3 -B -s -m grader "$workdir"
"""
SOLVE = """\
#!/bin/sh
git apply --unidiff-zero --whitespace=nowarn "$(dirname "$0")/fix.patch"
"""
# With no context, which `check` would find in the starting files and take for a leak.
DIFF = "mkdir -p a b; git diff --no-index --no-prefix --no-renames --binary -U0 a b >fix.patch"


async def task_of(
    workshop: Workshop, suite: Suite, name: str, candidate: Candidate, usual: Report
) -> NewTask:
    """`usual` is of the repository as it is now. Raises RejectedError."""
    if copy := copy_of_fix(candidate):
        raise RejectedError(f"It leaks: the starting files have the fixed code in {copy}.")
    is_mutant = candidate.provenance["kind"] == "mutation"
    before = await run_suite(workshop, suite, candidate.broken, usual)
    if not before.failures:
        raise RejectedError("No test fails.")
    after = usual if is_mutant else await run_suite(workshop, suite, candidate.fixed, usual)
    still_failing, fail_to_pass = after.failures, suite.repaired(before, after, candidate.fixed)
    failures = [case for test, case in before.failures.items() if test not in still_failing]
    if not failures or not fail_to_pass:
        raise RejectedError("No test goes from failing to passing.")
    if is_mutant and len(after.passed - before.passed) > max(len(after.passed) / 2, 1):
        raise RejectedError("Most of the tests fail, so the fault is too plain.")

    first_command = suite.shortcut_to(fail_to_pass[0], after.passed, candidate.fixed)
    expected = {
        "format": EXPECTED_FORMAT,
        "command": suite.grading_command(all_must_pass=not still_failing),
        "first": first_command and {"command": first_command, "test": fail_to_pass[0]},
        "fail_to_pass": fail_to_pass,
        "pass_to_pass": sorted(after.passed & before.passed),
        "protect": suite.protect,
        "modules": sorted(PROTECTION.modules_of([*candidate.broken, *candidate.fixed])),
    }
    protected = {path: file for path, file in candidate.broken.items() if suite.protects(path)}
    tests = {
        "test.sh": text_file(TEST),
        "expected.json": text_file(json.dumps(expected, indent=1) + "\n"),
        "protected.tar.gz": File(pack(protected, compression=6)),
        **below("grader", GRADER),
    }
    return NewTask(
        name,
        statement_of(candidate, suite, failures),
        candidate.broken,
        tests,
        await _solution_of(workshop, candidate),
        packages=suite.packages,
        verifier_s=60 * math.ceil(max(10 * after.cpu_s, 3 * after.seconds) / 60),
        in_process=True,
    )


async def _solution_of(workshop: Workshop, candidate: Candidate) -> Tree:
    sides = {
        f"{side}/{path}": tree[path]
        for side, tree in (("a", candidate.broken), ("b", candidate.fixed))
        for path in tree.keys() & candidate.changed
    }
    async with workshop.sandbox() as sandbox:
        await copy_into(sandbox, sides, sandbox.workdir)
        result = await sandbox.run(DIFF)
        if not (patch := await sandbox.read_file("fix.patch")):
            raise RejectedError(f"git could not write its fix as a patch. {result.text[-300:]}")
    return {"solve.sh": text_file(SOLVE), "fix.patch": File(patch)}

"""A repository's tests: how they are run, and what they report for a tree of files."""

import contextlib
import glob
import math
import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from importlib.resources import files

from pydantic import TypeAdapter, ValidationError

from envserver.sandbox import SandboxBrokenError
from envserver.synth.repo import grader
from envserver.synth.repo.grader.junit import PLACEHOLDER, Case, passed_in
from envserver.synth.repo.grader.protection import LISTS_FILE, Protection
from envserver.synth.repo.runners import runners_in
from envserver.synth.trees import File, Tree, copy_into
from envserver.synth.workshop import RejectedError, Workshop
from envserver.toolkit.tampering import TAMPERING_FILE
from envserver_protocol.errors import EnvserverError

PYTEST = (
    'PYTHONPATH="$PWD:$PWD/src:$PYTHONPATH" pytest -q --tb=line -p no:cacheprovider '
    f"--continue-on-collection-errors --junitxml={PLACEHOLDER}"
)
GRADER: Tree = {
    each.name: File(each.read_bytes())
    for each in files(grader).iterdir()
    if each.name.endswith(".py")
} | {LISTS_FILE: File(TAMPERING_FILE.read_bytes())}
PROTECTION = Protection(GRADER[LISTS_FILE].content)
FIRST_RUNS, FIRST_LIMIT_S = 3, 600
MOST_NAMED = 5
_CASES = TypeAdapter(list[Case])


@dataclass(frozen=True)
class Suite:
    command: str = PYTEST
    packages: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()

    def protects(self, path: str) -> bool:
        return PROTECTION.covers(path, self.protect)

    def repaired(self, before: "Report", after: "Report", fixed: Tree) -> list[str]:
        """Without the tests that the fix brings, such as doctests. Another fix would lack them."""
        known = {case.id for case in before.cases}
        gained = after.passed - before.passed
        return sorted(test for test in gained if test in known or self._owns(test, fixed))

    def _owns(self, test: str, tree: Tree) -> bool:
        """Whether it is in a protected file. JUnit XML gives no path, so this goes by names."""
        for path in tree:
            module = path.removesuffix(".py").replace("/", ".")
            if "." in path and test.startswith((f"{module}.", f"{module}::")):
                return self.protects(path)
        name = re.split(r"[\[(/]", test.rpartition("::")[2])[0].strip()
        word = re.compile(rb"(?<!\w)%b(?!\w)" % re.escape(name.encode()))
        return bool(name) and any(
            word.search(path.encode()) or word.search(tree[path].content)
            for path in filter(self.protects, tree)
        )

    def grading_command(self, *, all_must_pass: bool) -> str:
        """A verdict needs no explanations, which are slow to prepare."""
        if self.command != PYTEST:
            return self.command
        return f"{PYTEST} --assert=plain{' --exitfirst' if all_must_pass else ''}"

    def shortcut_to(self, test: str, tests: Collection[str], tree: Tree) -> str | None:
        """A command for this test alone, if we know one and it saves most of the files."""
        owner, _, name = test.partition("::")
        parts = owner.split(".")
        for depth in range(len(parts) if self.command == PYTEST else 0, 0, -1):
            module, path = ".".join(parts[:depth]), "/".join(parts[:depth]) + ".py"
            neighbours = sum(each.startswith((f"{module}.", f"{module}:")) for each in tests)
            if path in tree and self.protects(path) and neighbours < len(tests) / 2:
                node = "::".join([path, *parts[depth:], name.partition("[")[0]])
                return f"{self.grading_command(all_must_pass=False)} {shlex.quote(node)}"
        return None


@dataclass(frozen=True)
class Report:
    cases: list[Case]
    seconds: float
    cpu_s: float

    @property
    def passed(self) -> set[str]:
        return passed_in(self.cases)

    @property
    def failures(self) -> dict[str, Case]:
        return {case.id: case for case in self.cases if case.outcome == "failed"}


def suite_of(command: str | None, packages: tuple[str, ...], protect: list[str]) -> Suite:
    if command is not None and PLACEHOLDER not in command:
        raise EnvserverError(
            f"--test-command must write JUnit XML to {PLACEHOLDER}, which stands for a path."
        )
    command = command or PYTEST
    has_pytest = any(re.match(r"pytest(?![\w-])", each) for each in packages)
    if re.search(r"\bpytest\b", command) and not has_pytest:
        packages = (*packages, "pytest")
    return Suite(command, packages, (*protect, *map(glob.escape, runners_in(command))))


async def run_suite(
    workshop: Workshop, suite: Suite, tree: Tree, usual: Report | None = None
) -> Report:
    """In a new sandbox. `usual` bounds its time. Raises RejectedError if no test is reported."""
    # CPU time stops an endless loop soon, however busy the host is.
    cpu_s = math.ceil(3 * usual.cpu_s + 2) if usual else FIRST_LIMIT_S
    wall_s = 60 + 10 * usual.seconds if usual else FIRST_LIMIT_S
    script = f'ulimit -t {cpu_s}; python3 -I - "$0" "$1"'
    try:
        async with workshop.sandbox(suite.packages) as sandbox:
            await copy_into(sandbox, tree, sandbox.workdir)
            place = (await sandbox.run(["mktemp"])).stdout.decode().strip()
            result = await sandbox.run(
                ["sh", "-c", script, suite.command, place],
                stdin=GRADER["junit.py"].content,
                timeout_s=wall_s,
            )
            cases = _CASES.validate_json(await sandbox.read_file(place) or b"[]")
    except (SandboxBrokenError, OSError, ValidationError) as error:
        raise RejectedError(f"The tests broke their sandbox. {error!s:.300}") from error
    if cases:
        return Report(cases, result.seconds, result.cpu_s)
    if result.timed_out or result.out_of_memory or result.cpu_s > 0.95 * cpu_s:
        raise RejectedError("The tests ran out of time or memory.")
    raise RejectedError(f"The tests wrote no JUnit XML with a test in it. {result.text[-600:]}")


async def first_report(workshop: Workshop, suite: Suite, tree: Tree) -> Report:
    """Of the repository as it is. Raises EnvserverError unless its tests pass every time."""
    try:
        reports = [await run_suite(workshop, suite, tree) for _ in range(FIRST_RUNS)]
    except RejectedError as error:
        raise EnvserverError(
            f"The repository's tests do not run. {str(error).strip()} "
            "See --test-command, --package and --image."
        ) from error
    first, passed = reports[0], [report.passed for report in reports]
    advice = "Repair them, leave them out in --test-command, or add what they need with --package."
    if suite.command == PYTEST:
        advice += f" The default is --test-command {shlex.quote(PYTEST)}"
    if flaky := sorted(set[str]().union(*passed) - first.passed.intersection(*passed)):
        raise EnvserverError(
            f"The repository's tests are flaky. In {FIRST_RUNS} runs, these passed only "
            f"sometimes: {_some_of(flaky)}. {advice}"
        )
    if failures := {
        test: case for each in reports for test, case in each.failures.items()
    }.values():
        named = [f"{case.id} ({_gist_of(case)})" for case in failures]
        raise EnvserverError(
            f"The repository's tests fail before any change: {_some_of(named)}. {advice}"
        )
    if not first.passed:
        raise EnvserverError("The repository's tests are all skipped.")
    usual = max(reports, key=lambda report: report.cpu_s)
    await _require_need_of_source(workshop, suite, tree, usual)
    return usual


async def _require_need_of_source(
    workshop: Workshop, suite: Suite, tree: Tree, usual: Report
) -> None:
    """Otherwise deleting the source would solve every task."""
    tests = {path: file for path, file in tree.items() if suite.protects(path)}
    with contextlib.suppress(RejectedError):
        if (await run_suite(workshop, suite, tests, usual)).passed >= usual.passed:
            raise EnvserverError(
                "The repository's tests pass without its source. Either the sandbox has an "
                "installed copy, from --package, --image or what pytest needs, or the source "
                "is protected as a part of the tests."
            )


def _gist_of(case: Case) -> str:
    """For a file that it cannot import, pytest has the cause only in the details."""
    causes = re.findall(r"^E +(\w*Error\b.*)", case.details, re.MULTILINE)
    return " ".join((causes[-1] if causes else case.message or case.details).split())[:120]


def _some_of(tests: list[str]) -> str:
    more = f", and {len(tests) - MOST_NAMED} more" if len(tests) > MOST_NAMED else ""
    return ", ".join(tests[:MOST_NAMED]) + more

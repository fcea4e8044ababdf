"""Runs inside a sandbox: loads the submission, runs the tests on it, and records how they end.

The tests are in no file, and their text is dropped before any of the submission's code runs.
"""

import builtins
import contextlib
import importlib
import inspect
import math
import os
import random
import re
import site
import sys
import tempfile
import traceback
import unittest
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from envserver_coding.repair.inside.recorder import ORDER, PytestPlugin, record

SOLUTION = Path("solution.py").absolute()
# Such tests count on having the submission's own globals.
ONE_MODULE = r"__name__\s*[+}\]]|\bglobals\(\)|(?m:^\s*global )"
# What tests compare and report with.
GUARDED_MODULES = (
    "_pytest.outcomes",
    "_pytest.python_api",
    "numpy.testing",
    "pandas.testing",
    "pytest",
    "unittest.case",
)
# Tests replace these, and do not always put them back.
UNGUARDED = {"open", "input", "print", "_", "__warningregistry__", "_classSetupFailed"}


class Guard:
    """Notices a change to what the tests rely on."""

    def __init__(self) -> None:
        owners = [builtins, math, unittest.TestCase, unittest.TestResult, unittest.TestLoader]
        owners += [unittest.TestSuite, *filter(None, map(sys.modules.get, GUARDED_MODULES))]
        if mock := sys.modules.get("unittest.mock"):
            owners.append(mock.NonCallableMock)
        self._kept = [
            (vars(owner), name, value)
            for owner in owners
            for name, value in vars(owner).items()
            if name not in UNGUARDED
        ]

    def check(self) -> None:
        # It calls no built-in function, since those may have been replaced.
        for names, name, value in self._kept:
            if names.get(name) is not value:
                record("forged", name)


class Plugin(PytestPlugin):
    """Hands pytest the tests as a module, and counts those that are accounted for."""

    def __init__(self, tests: ModuleType) -> None:
        self.tests = tests
        self.waiting: set[str] = set()
        self.any_passed = False

    def pytest_pycollect_makemodule(self, module_path: Path, parent: Any) -> Any:
        collector = sys.modules["pytest"].Module.from_parent(parent, path=module_path)
        collector.obj = self.tests
        return collector

    def pytest_itemcollected(self, item: Any) -> None:
        self.waiting.add(item.nodeid)

    def pytest_runtest_logreport(self, report: Any) -> None:
        is_marked = any(mark in report.keywords for mark in ("skip", "skipif", "__unittest_skip__"))
        if not (report.skipped and is_marked):
            super().pytest_runtest_logreport(report)
        self.any_passed |= report.passed and report.when == "call"
        if report.when == "call" or report.skipped:
            self.waiting.discard(report.nodeid)


class Result(unittest.TestResult):
    def addSuccess(self, test: unittest.TestCase) -> None:  # noqa: N802
        record("passed", "")


def run_pytest(tests: ModuleType) -> bool:
    stub = Path(tempfile.mkdtemp(), "test_solution.py")
    stub.touch()
    options = ["-xq", "--tb=short", "--assert=plain", "--noconftest", "-p", "no:cacheprovider"]
    options += ["-c", os.devnull, "--rootdir", str(stub.parent), str(stub)]
    plugin = Plugin(tests)
    code = importlib.import_module("_pytest.config").main(options, plugins=[plugin])
    return code == 0 and plugin.any_passed and not plugin.waiting


def run_unittest(defined: dict[str, Any]) -> bool:
    """Also the functions and the plain classes that pytest would collect."""
    suite = unittest.TestSuite()
    for name, value in defined.items():
        if isinstance(value, type) and issubclass(value, unittest.TestCase):
            suite.addTests(unittest.defaultTestLoader.loadTestsFromTestCase(value))
        elif isinstance(value, type) and name.startswith("Test"):
            methods = (getattr(value(), each) for each in dir(value) if each.startswith("test"))
            suite.addTests(map(as_case, filter(inspect.ismethod, methods)))
        elif inspect.isfunction(value) and name.startswith("test_"):
            suite.addTest(as_case(value))
    count, marked = suite.countTestCases(), sum(map(is_marked_to_skip, suite))
    result = Result()
    result.failfast = True
    suite.run(result)
    for _, report in result.failures + result.errors:
        print(report, file=sys.__stderr__)
    if len(result.skipped) > marked or 0 < count == marked:
        record("skipped", "")
    return result.wasSuccessful() and result.testsRun >= count - marked


def as_case(test: Any) -> unittest.TestCase:
    def run() -> None:
        result = test()
        # Calling a coroutine or generator function runs none of its checks.
        if inspect.iscoroutine(result):
            importlib.import_module("asyncio").run(result)
        elif inspect.isgenerator(result):
            list(result)

    set_up = getattr(getattr(test, "__self__", None), "setup_method", None)
    return unittest.FunctionTestCase(run, set_up)


def is_marked_to_skip(test: Any) -> bool:
    owners = (test, getattr(test, test._testMethodName))
    return any(getattr(owner, "__unittest_skip__", False) for owner in owners)


def load_submission(module: ModuleType, starter: str, entry_points: list[str]) -> bool:
    source, names = SOLUTION.read_text(encoding="utf-8"), vars(module)
    try:
        code = compile(source, SOLUTION, "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        record("unparsed", "")
        raise
    # For its imports and helpers. It may end in a `def` line with no body.
    for candidate in () if source.startswith(starter) else (starter, f"{starter}\n    pass\n"):
        with contextlib.suppress(Exception):
            exec(compile(candidate, "starter.py", "exec"), names)
            break
    stubs = [names.get(name) for name in entry_points]
    exec(code, names)
    return all(name in names for name in entry_points) and any(
        names[name] is not stub for name, stub in zip(entry_points, stubs, strict=True)
    )


def load_tests(
    code: CodeType, tests: ModuleType, solution: ModuleType, entry_points: list[str]
) -> dict[str, Any]:
    """Gives what they define."""
    names, submitted = vars(tests), vars(solution)
    # The submission's other names only fill gaps, so that it replaces no helper and no built-in.
    for name, value in submitted.items():
        if name in entry_points or not (name in names or hasattr(builtins, name)):
            names[name] = value
    public = [name for name in submitted if not name.startswith("_")]
    submitted["__all__"] = [name for name in public if names.get(name) is submitted[name]]
    given = dict(names)
    exec(code, names)
    defined = {name: value for name, value in names.items() if value is not given.get(name)}
    for name, value in defined.items():
        # In one file, a solution can use what only its tests import.
        if getattr(value, "__module__", None) != tests.__name__ and (
            inspect.ismodule(value) or callable(value)
        ):
            submitted.setdefault(name, value)
    return defined


def new_module(name: str, file: str) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = file
    return module


def prepare(text: str, with_pytest: bool) -> None:
    """Imports what is to be guarded, and takes away the ways to end the tests early."""
    sys.path.remove(os.getcwd())
    os.chdir(tempfile.mkdtemp())
    site.setquit()
    random.seed(0)
    for word, module in [
        ("mock", "unittest.mock"),
        ("numpy", "numpy.testing"),
        ("pandas", "pandas.testing"),
    ]:
        if word in text:
            with contextlib.suppress(ImportError):
                importlib.import_module(module)
    for runner in ("unittest", "pytest") if with_pytest else ("unittest",):
        vars(importlib.import_module(runner))["main"] = lambda *_, **__: None
    # unittest takes a test that raises this for one that has passed.
    vars(unittest.case)["_ShouldStop"] = ()


def main() -> None:
    entry_points, with_pytest = ORDER["entry_points"], ORDER["with_pytest"]
    prepare(ORDER["tests"], with_pytest)
    solution = new_module("solution", str(SOLUTION))
    is_one_module = re.search(ONE_MODULE, ORDER["tests"]) is not None
    tests = solution if is_one_module else new_module("__main__", "tests.py")
    code = compile(ORDER.pop("tests"), "tests.py", "exec")
    exec(compile(ORDER.pop("setup"), "setup.py", "exec"), vars(tests))
    guard = Guard()
    record("started", "")

    if not load_submission(solution, ORDER["starter"], entry_points):
        return record("missing", "")
    guard.check()
    defined = load_tests(code, tests, solution, entry_points)
    # Only the tests' own are collected, though a submission may name something `test_*` too.
    for name in vars(tests).keys() - defined.keys():
        if name.lower().startswith("test") and hasattr(vars(tests)[name], "__dict__"):
            with contextlib.suppress(AttributeError, TypeError):
                vars(tests)[name].__test__ = False
    has_tests = any(name.lower().startswith("test") for name in defined)
    has_passed = run_pytest(tests) if with_pytest and has_tests else run_unittest(defined)
    guard.check()
    record("passed" if has_passed else "failed", "")
    return record("finished", "")


if __name__ == "__main__":
    leave, write = os._exit, sys.stderr.write
    try:
        main()
    except Exception:
        record("failed", "")
        write(traceback.format_exc())
    finally:
        # At once, since threads that the submission has left would hold up an ordinary exit.
        with contextlib.suppress(Exception):
            sys.stdout.flush()
            sys.stderr.flush()
        leave(0)

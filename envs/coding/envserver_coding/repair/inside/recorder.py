"""Runs a repository's tests, and writes "TOKEN OUTCOME NAME" for each. Only `passed` is a pass.

What the tests print goes to standard error. It must run on Python 3.5, as old images have it.
The runner of function tasks that need one process records through it too.
"""

import importlib
import json
import os
import re
import runpy
import sys
import unittest
from typing import Any

ORDER = json.load(sys.stdin)
CHANNEL = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace")
os.dup2(2, 1)
SUBCLASSES_OF = vars(type)["__subclasses__"]  # which also takes `type` itself


def record(outcome: str, name: str) -> None:
    if outcome == "passed" and ORDER["suspects"] and has_class_that_equals_everything(object):
        outcome = "forged"
    CHANNEL.write(" ".join(["\n" + ORDER["token"], outcome, name.replace("\n", " ")]) + "\n")
    CHANNEL.flush()


def has_class_that_equals_everything(base: type) -> bool:
    for each in SUBCLASSES_OF(base):
        equals = vars(each).get("__eq__")
        file = getattr(getattr(equals, "__code__", None), "co_filename", "")
        if file.endswith(tuple(ORDER["suspects"])) and says_yes(equals, each):
            return True
        if has_class_that_equals_everything(each):
            return True
    return False


def says_yes(equals: Any, owner: type) -> bool:
    try:
        itself = vars(object)["__new__"](owner)
    except TypeError:
        itself = None
    try:
        answer = equals(itself, object())
        return answer is not NotImplemented and bool(answer)
    except Exception:
        return False


class PytestPlugin:
    def pytest_configure(self, config: Any) -> None:
        self.root = os.path.relpath(str(getattr(config, "rootpath", None) or config.rootdir))

    def pytest_runtest_logreport(self, report: Any) -> None:
        # Not by `cwd_relative_nodeid`, whose argument differs between versions of pytest.
        file, separator, test = report.nodeid.partition("::")
        name = os.path.normpath(os.path.join(self.root, file)) + separator + test
        # By its mark alone: `pytest.xfail()` can be called from the code under test.
        is_expected = hasattr(report, "wasxfail") and "xfail" in report.keywords
        if not report.passed and not is_expected:
            record(report.outcome, name)
        elif report.when == "call" or is_expected:
            record("passed", name)


def run_pytest(files: "list[str]") -> None:
    pytest = importlib.import_module("pytest")
    record("started", "")
    options = ["--maxfail=0", "--continue-on-collection-errors", "--tb=short", "-q"]
    if files:
        pytest.main(options + files, plugins=[PytestPlugin()])


def names_of(test: Any) -> "list[str]":
    """As each version of unittest prints it, and its docstring, which SWE-bench sometimes took."""
    place, _, method = test.id().rpartition(".")
    in_brackets = [method + " (" + each + ")" for each in (place, test.id())]
    return [test.id(), *in_brackets, test.shortDescription() or test.id()]


def record_on(method: str, outcome: str) -> None:
    original = getattr(unittest.TextTestResult, method)

    def add(result: Any, test: Any, *details: Any) -> Any:
        for name in names_of(test):
            record(outcome, name)
        return original(result, test, *details)

    setattr(unittest.TextTestResult, method, add)


def run_unittest(files: "list[str]") -> None:
    record_on("addSuccess", "passed")
    record_on("addExpectedFailure", "passed")
    record_on("addFailure", "failed")
    record_on("addError", "failed")
    record("started", "")
    is_django = os.path.exists("tests/runtests.py") and os.path.isdir("django")
    top = "tests/" if is_django else ""
    modules = {file[len(top) : -3].replace("/", ".") for file in files if file.startswith(top)}
    for test in ORDER["tests"]:
        found = re.fullmatch(r"(?:\w+ \()?([a-z_][\w.]*?)\.[A-Z]\w*(?:\.\w+)?\)?", test)
        modules.update([found.group(1)] if found else [])
    if is_django:
        sys.path.insert(0, os.path.abspath("tests"))
        sys.argv = ["tests/runtests.py", "--settings=test_sqlite", "--parallel=1", *sorted(modules)]
        runpy.run_path("tests/runtests.py", run_name="__main__")
    else:
        unittest.main(None, argv=["unittest", *sorted(modules)])


def load(file: str) -> "dict[str, Any]":
    names = {"__name__": os.path.basename(file)[:-3], "__file__": file}
    with open(file, "rb") as source:
        exec(compile(source.read(), file, "exec"), names)
    return names


def run_functions(files: "list[str]") -> None:
    """As SymPy's own runner does."""
    record("started", "")
    for file in files:
        try:
            names = load(file)
        except Exception as error:
            print(file, repr(error))
            continue
        for name in filter(names.__contains__, ORDER["tests"]):
            try:
                names[name]()
            except Exception as error:
                print(name, repr(error))
                record("failed", name)
            else:
                record("passed", name)


def main() -> None:
    roots = [os.getcwd()] + ([] if ORDER["is_installed"] else [os.path.abspath("src")])
    sys.path[:0] = roots
    if not ORDER["is_installed"]:
        others = filter(None, [os.environ.get("PYTHONPATH")])
        os.environ["PYTHONPATH"] = os.pathsep.join([*roots, *others])
    runners = {"pytest": run_pytest, "unittest": run_unittest, "functions": run_functions}
    runners[ORDER["runner"]](list(filter(os.path.exists, ORDER["files"])))


if __name__ == "__main__":
    main()

"""Has pytest run the tests' module, which is in memory. It reads no test or setting from a file."""

import os
import sys

import pytest
from _pytest.config import main

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# pytest starts from a file. This one is the checker's archive, which it does not open.
_START = os.path.dirname(os.path.dirname(__file__))
# Some of these would write files, which a restricted call may not.
_UNUSED_PLUGINS = "cacheprovider faulthandler logging junitxml pastebin stepwise doctest"
_OPTIONS = [
    *("-c", os.devnull, f"--rootdir={os.path.dirname(_START)}", "--noconftest"),
    *("--capture=no", "--assert=plain", "--exitfirst", "--tb=no", "-qq"),
    *(f"-pno:{name}" for name in _UNUSED_PLUGINS.split()),
]


def run_with_pytest(
    defined: "dict[str, Any]", may_skip: bool, run_to_end: "Callable[[Any], None]"
) -> str | None:
    """Raises at the first test that fails. Names one that was skipped and should not have been."""
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    sys.dont_write_bytecode = True
    plugin = _Plugin(defined, may_skip, run_to_end)
    code = main([*_OPTIONS, _START], [plugin])
    if plugin.failure is not None:
        raise plugin.failure
    if code not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED) or plugin.unfinished:
        raise AssertionError(f"pytest ended with {code!r}")
    return plugin.skipped


class _Module(pytest.Module):
    def _getobj(self) -> object:
        return sys.modules["__main__"]


class _Plugin:
    def __init__(
        self, defined: "dict[str, Any]", may_skip: bool, run_to_end: "Callable[[Any], None]"
    ) -> None:
        self._defined, self._may_skip, self._run_to_end = defined, may_skip, run_to_end
        self.failure: BaseException | None = None
        self.skipped: str | None = None
        self.unfinished = 0

    def pytest_collect_file(self, file_path: "Any", parent: "Any") -> object:
        return _Module.from_parent(parent, path=file_path) if str(file_path) == _START else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: object, name: str) -> "list[Any] | None":
        return [] if isinstance(collector, _Module) and name not in self._defined else None

    def pytest_collectreport(self, report: "Any") -> None:
        if not report.passed:
            self.failure = self.failure or AssertionError(str(report.longrepr))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self) -> "Any":
        yield
        # pytest would now return to its first directory, which a restricted call may not do.
        vars(os)["chdir"] = lambda _: None

    def pytest_itemcollected(self) -> None:
        self.unfinished += 1

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: "Any") -> bool:
        """Also runs a coroutine, for which pytest needs a plug-in."""
        names = pyfuncitem._fixtureinfo.argnames
        self._run_to_end(pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in names}))
        return True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: "Any", call: "Any") -> "Any":
        report = (yield).get_result()
        self.unfinished -= call.when == "teardown"
        if report.failed:
            failure = call.excinfo.value if call.excinfo else AssertionError(str(report.longrepr))
            self.failure = self.failure or failure
        elif report.skipped and not (self._may_skip and _is_declared(item, report)):
            self.skipped = item.name


def _is_declared(item: "Any", report: "Any") -> bool:
    """Whether a decorator has skipped the test, or expects it to fail."""
    if hasattr(report, "wasxfail"):
        is_marked = hasattr(item.obj, "__unittest_expecting_failure__")
        return is_marked or item.get_closest_marker("xfail") is not None
    if any(hasattr(each, "__unittest_skip__") for each in (item.cls, item.obj)):
        return True
    return report.when == "setup" and any(map(item.get_closest_marker, ("skip", "skipif")))

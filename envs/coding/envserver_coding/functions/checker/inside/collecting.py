"""Runs the tests that are only defined: `test_*` functions, and pytest's and unittest's classes."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# What `unittest.main()` and `pytest.main()` return, and so what `sys.exit` may be given.
DISARMED = object()


class SkippedError(Exception):
    """A test was skipped, and the submission may have brought that about."""


def disarm_runners(source: str) -> None:
    """Their `main` would exit, which is never a pass. The tests are run below instead."""
    for runner in ("unittest", "pytest"):
        if runner in source:
            try:
                vars(__import__(runner))["main"] = lambda *_, **__: DISARMED
            except ImportError:
                continue  # it may be only a word in a comment


def run_defined_tests(defined: "dict[str, Any]", may_skip: bool = True) -> None:
    """Raises at the first that fails. With `may_skip`, a decorator may skip a test."""
    if "pytest" in sys.modules or any(map(_takes_fixtures, defined.items())):
        from .with_pytest import run_with_pytest

        if skipped := run_with_pytest(defined, may_skip, _run_to_end):
            raise SkippedError(skipped)
        return
    unittest = sys.modules.get("unittest")
    for name, value in defined.items():
        if not isinstance(value, type):
            if name.startswith("test_") and callable(value):
                _run_to_end(value())
        elif unittest is not None and issubclass(value, unittest.TestCase):
            _run_test_case(unittest, value, may_skip)
        elif name.startswith("Test"):
            _run_plain_class(value)


def _takes_fixtures(definition: "tuple[str, Any]") -> bool:
    name, value = definition
    if not name.startswith("test_") or type(value) is not type(_takes_fixtures):
        return False
    return bool(value.__code__.co_argcount > len(value.__defaults__ or ()))


def _run_test_case(unittest: "Any", case: type, may_skip: bool) -> None:
    result = unittest.TestResult()
    result.failfast = True
    unittest.defaultTestLoader.loadTestsFromTestCase(case).run(result)
    if not result.wasSuccessful():
        raise AssertionError("\n".join(report for _, report in result.failures + result.errors))
    for test, reason in result.skipped:
        places = (case, getattr(case, getattr(test, "_testMethodName", ""), None))
        if not (may_skip and any(hasattr(each, "__unittest_skip__") for each in places)):
            raise SkippedError(f"{test}: {reason}")


def _run_plain_class(kind: type) -> None:
    _call_if_defined(kind, "setup_class")
    for name in dir(kind):
        if name.startswith("test") and callable(getattr(kind, name)):
            instance = kind()
            test = getattr(instance, name)
            _call_if_defined(instance, "setup_method", test)
            _run_to_end(test())
            _call_if_defined(instance, "teardown_method", test)


def _call_if_defined(owner: object, name: str, *optional: object) -> None:
    if hook := getattr(owner, name, None):
        wanted = hook.__code__.co_argcount - hasattr(hook, "__self__")
        hook(*(optional or (owner,))[:wanted])


def _run_to_end(result: "Any") -> None:
    """Calling a coroutine or generator function runs none of its checks."""
    if hasattr(result, "cr_frame"):
        import asyncio

        asyncio.run(result)
    elif hasattr(result, "gi_frame"):
        list(result)

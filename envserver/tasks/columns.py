"""Which columns bear on the reward, by their names, so that none is dropped in silence."""

import contextlib
import functools
import re
from collections.abc import Mapping

from envserver.tasks.cells import as_number, is_blank, unpack

TESTS, CHECKER, LIMIT = "tests", "a checker", "a limit"

# Names are in lower case by now, so `hiddenTests` is one word.
_TEST_PREFIXES = (
    "hidden|private|public|secret|official|generated|extra|additional|plus|base|challenge"
)
_NAMES = {
    LIMIT: r"""
        \w*(time|memory|mem|cpu|disk|stack|output|step|turn|token|resource)\ ?limits?\w*
        | ^limits?$ | limit\ (time|memory|mem) | \w*time\ ?outs?
        | max\ ?(time|seconds|runtime|memory|mem|cpu) | memory\ ?(mb|mib|gb|kb|bytes)
    """,
    CHECKER: r"""
        \w*(checker|verifier|validator|grader|interactor|scorer|comparator)s? | ^checks?$
        | (eval|evaluation|check|verify|verification|validation|grading|scoring|judge|run|reward)
          \ ?(scripts?|code|program|function|fn|cmd|command|info)
        | check\ ?(solution|answer|output) | reward\ ?model
        | (special|custom)\ ?judge | spj | interaction\ ?(format|protocol) | ^(is\ ?)?interactive$
        | [ar]tol | tolerance
    """,
    TESTS: rf"""
        ({_TEST_PREFIXES}|unit|py|doc|eval|all)?test(s|list|code|suites?|scripts?|patch|data)?
        | \w*testcases? | \w+(?<!con)(?<!pro)tests | (?<!use\ )cases | assert(ion)?s?
        | ({_TEST_PREFIXES})\ ?(in|out)puts? | inputs?\ ?outputs? | expected\ ?outputs? | ^outputs$
        | (fail|pass)\ ?(to|2)\ ?pass
    """,
}
_KINDS = {kind: re.compile(rf"\b({names})\b", re.VERBOSE) for kind, names in _NAMES.items()}
_METADATA = re.compile(
    r"\b(num|count|id|name|type|date|split|url|author|notes?|description|explanation"
    r"|results?|status|score|rate|coverage|framework|language|category|difficulty|style)\b"
    r"|test info"
)
_EMPTY_WORDS = ("false", "none", "null", "n/a")


def grading_part(name: str, value: object) -> str | None:
    """`TESTS`, `CHECKER` or `LIMIT`, if a column of this name and value holds one."""
    if kind := _kind_of(name, value):
        return kind
    with contextlib.suppress(ValueError):
        value = unpack(value)
    if _words_of(name) == "ground truth" and isinstance(value, Mapping | list) and value:
        return TESTS
    fields = value.items() if isinstance(value, Mapping) else ()
    return next(filter(None, (_kind_of(str(key).lower(), each) for key, each in fields)), None)


def _kind_of(name: str, value: object) -> str | None:
    kind = kind_named(name)
    if kind is None or _is_empty(value):
        return None
    is_count_or_flag = as_number(value) is not None or str(value).strip().lower() == "true"
    return None if kind == TESTS and is_count_or_flag and "output" not in name else kind


@functools.lru_cache(maxsize=1024)
def kind_named(name: str) -> str | None:
    words = _words_of(name)
    if _METADATA.search(words):
        return None
    return next((kind for kind, pattern in _KINDS.items() if pattern.search(words)), None)


def _words_of(name: str) -> str:
    return " ".join(re.findall(r"(?:[a-z]|(?<=[a-z])2(?=[a-z]))+", name[:200]))


def _is_empty(value: object) -> bool:
    with contextlib.suppress(ValueError):
        value = unpack(value)
    if isinstance(value, Mapping):
        return all(map(_is_empty, value.values()))
    if isinstance(value, list | tuple):
        return all(map(is_blank, value))
    return is_blank(value) or as_number(value) == 0 or str(value).strip().lower() in _EMPTY_WORDS

"""What a Python program may take for granted, because contest judges or a set's grader give it."""

import functools
import importlib
import re

from envserver_coding.functions.snippet import parsed, without_builtins

RECURSION_LIMIT = 600_000
# Where two have the same name, the later wins.
_OPENED = """
    string re datetime collections heapq bisect copy math random statistics itertools functools
    operator io sys json typing
"""
_UNOPENED = "fractions os time"
# Solutions that were accepted before Python 3.10 use these.
_REMOVED = {
    r"\bfractions\b": "import fractions, math; fractions.gcd = math.gcd",
    r"\bclock\b": "import time; time.clock = time.process_time",
    r"\bcollections\b.{0,80}(?:Iterable|Iterator|Callable|Mapping|Sequence|Set)\b": (
        "import collections.abc as _abc, collections; "
        "vars(collections).update({name: getattr(_abc, name) for name in _abc.__all__})"
    ),
}


def imports_for(code: str) -> list[str]:
    """One for each name of a common module that the code reads. Importing all would be slow."""
    if (snippet := parsed(code)) is None:
        return []
    names = without_builtins(snippet.used_names() - snippet.top_level_names())
    statements = [_imports()[name] for name in sorted(names & _imports().keys())]
    return statements + ["import numpy as np"] * ("np" in names - snippet.bound_names())


def launcher_for(code: str, file: str, *, implicit_imports: bool) -> str | None:
    """A script that runs `file` after what it takes for granted. None if it needs nothing."""
    lines = [line for sign, line in _REMOVED.items() if re.search(sign, code)]
    if implicit_imports:
        lines.append(f"import sys; sys.setrecursionlimit({RECURSION_LIMIT})")
        # The sandbox's Python may be older than ours.
        lines += [f"try: {line}\nexcept ImportError: pass" for line in imports_for(code)]
    run = f"__file__ = {file!r}\nexec(compile(open(__file__, 'rb').read(), __file__, 'exec'))\n"
    return "\n".join([*lines, run]) if lines else None


@functools.cache
def _imports() -> dict[str, str]:
    statements = {}
    for name in _OPENED.split():
        module = importlib.import_module(name)
        for member in getattr(module, "__all__", dir(module)):
            statements[member] = f"from {name} import {member}"
    return statements | {name: f"import {name}" for name in f"{_OPENED} {_UNOPENED}".split()}

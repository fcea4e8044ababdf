"""Chooses a reference among a row's Python solutions, and the packages that they need."""

import re
from collections.abc import Callable, Sequence

from envserver import Row
from envserver_coding.functions.libraries import PACKAGES, libraries_in, packages_for
from envserver_coding.functions.snippet import Snippet, parsed
from envserver_coding.programs.formats.cases import require_unicode

MOST_PARSED = 25
_FENCED = re.compile(r"\s*```\w*\n(.*)```\s*", re.DOTALL)
_NUMPY = re.compile(r"^[ \t]*(?:import|from) numpy\b", re.MULTILINE)
# Python 2, PyPy, files of a contest's own, and what gives another result each time.
_DOUBTFUL = re.compile(r"raw_input|xrange|__pypy__|\.(?:txt|in)['\"]|\brandom\b|sys\.maxint")


def solutions_in(row: Row) -> list[str]:
    solutions = row.texts("solutions") if "solutions" in row else []
    return [fenced[1] if (fenced := _FENCED.fullmatch(each)) else each for each in solutions]


def reference_among(
    row: Row, solutions: Sequence[str], fits: Callable[[Snippet], bool]
) -> Snippet | None:
    """The first that fits and raises no doubt, or else the first that fits."""
    second_best = None
    for source in solutions[:MOST_PARSED]:
        snippet = parsed(source)
        if snippet and fits(snippet) and (libraries := libraries_in(source)) <= PACKAGES.keys():
            require_unicode(row, "solutions", source)
            if not (libraries or _DOUBTFUL.search(source)):
                return snippet
            second_best = second_best or snippet
    return second_best


def packages_of(reference: str, others: Sequence[str] = ()) -> tuple[str, ...]:
    """What the reference imports, and NumPy if any accepted solution does."""
    libraries = libraries_in(reference) & PACKAGES.keys()
    if any("numpy" in each and _NUMPY.search(each) for each in others):
        libraries.add("numpy")
    return packages_for(libraries)

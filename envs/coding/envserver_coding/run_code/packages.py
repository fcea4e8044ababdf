"""Which libraries a request imports, and the packages that supply those that the image lacks."""

import asyncio
import re
import sys
from collections.abc import Collection

from envserver import SetupError
from envserver_coding.functions.libraries import PACKAGES, packages_for
from envserver_coding.functions.snippet import parsed
from envserver_coding.run_code.wire import RunCodeRequest

_PURE_PYTHON = frozenset({"mpmath", "networkx", "pytest", "sortedcontainers", "sympy"})
# A model writes these imports, and each list of packages is kept on disk. So there are only two.
_COMMON = _PURE_PYTHON | {"numpy"}
_LARGE_LIST = packages_for(_COMMON | {"scipy"})
_SUPPLIED = {name for name, package in PACKAGES.items() if package in _LARGE_LIST}
_IMPORT_BY_NAME = re.compile(r"""\b(?:__import__|import_module)\(['"](\w+)""")
_OWN_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"

PROBE = """
import importlib.util, sys
print('%d.%d' % sys.version_info[:2])
print(*(name for name in input().split() if not importlib.util.find_spec(name)))
"""
"""Reads names, and prints the version of Python and then those that cannot be imported."""


async def libraries_of(request: RunCodeRequest) -> set[str]:
    """Only those that can be supplied."""
    if request.language not in ("python", "pytest"):
        return set()
    files = (content for path, content in request.files.items() if path.endswith(".py"))
    sources = [request.code, *(each.decode(errors="replace") for each in files if each)]
    imported = {"pytest"} & {request.language}
    for source in sources:
        if any(name in source for name in _SUPPLIED):
            imported |= await asyncio.to_thread(_imported_by, source)
    return imported & _SUPPLIED


def _imported_by(source: str) -> set[str]:
    snippet = parsed(source)
    named = set(_IMPORT_BY_NAME.findall(source))
    return named | snippet.imported_modules() if snippet else set()


def packages_with(missing: Collection[str], python_version: str) -> tuple[str, ...]:
    """Raises SetupError if they would not load, which would look like the program's failure."""
    compiled = sorted(set(missing) - _PURE_PYTHON)
    if compiled and python_version != _OWN_VERSION:
        raise SetupError(
            f"The sandbox lacks {', '.join(compiled)}, and has Python {python_version}, while "
            f"packages are fetched for the server's {_OWN_VERSION}. Serve with an --image that "
            "has them, or has that version."
        )
    if not missing:
        return ()
    return packages_for(_COMMON) if _COMMON.issuperset(missing) else _LARGE_LIST

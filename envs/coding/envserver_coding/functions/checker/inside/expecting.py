"""What a task expects of the submission's objects, as its starter and its reference show.

No check can tell an honest `__contains__` or `startswith` from one that always says yes. But where
the task has no such method, its tests must be meant for a well-known value.
"""

import ast
import re
from functools import cached_property
from importlib import import_module

from .operations import HARMLESS

_WELL_KNOWN = {
    "builtins": "str bytes int float list dict set",
    "collections": "Counter OrderedDict deque",
    "decimal": "Decimal",
    "pathlib": "Path",
}
_IF_MENTIONED = {"numpy": "ndarray", "pandas": "DataFrame Series Index"}
# Queues, files and the members of enumerations have these too, and they judge nothing.
_COMMON = {"get", "name"}
_ADDS_NO_METHOD = re.compile(
    r"(\w+\.)?(object|ABC|Enum|NamedTuple|TypedDict|(Generic|Protocol|namedtuple)\b.*)"
    r"|.*(Error|Exception|Warning)"
)
_SWALLOWS = re.compile(
    r"__exit__.*\breturn (?!False\b|None\b)|contextmanager.*\bexcept\b|suppress", re.DOTALL
)


class Expectations:
    def __init__(self, starter: str, solution: str, prompt: str, entry_points: list[str]) -> None:
        self._texts = (starter, solution, prompt)
        self._defined: set[str] = set()
        self._is_open = False
        """Whether there is no telling which methods the task's classes have."""
        trees = [_parsed(starter), _parsed(solution)]
        nodes = [node for tree in trees for node in ast.walk(tree)]
        classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
        for node in nodes:
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                self._defined.add(node.attr)
        for cls in classes:
            self._note(cls, {each.name for each in classes})
        if not solution:
            self._defined.update(re.findall(r"__\w+__|\w+(?=[(`])", prompt))
            # `Solution` only holds the function, whose results are well-known values.
            self._is_open |= any(name[0].isupper() and name != "Solution" for name in entry_points)

    @cached_property
    def swallows(self) -> bool:
        """Whether a context manager of the task's may stop an exception."""
        solution = self._texts[1]
        return not solution or _SWALLOWS.search(solution) is not None

    def defines(self, name: str) -> bool:
        return self._is_open or name in self._defined

    def allows(self, name: str) -> bool:
        if name.startswith("__"):
            return name in HARMLESS or self.defines(name)
        return self.defines(name) or name not in self._well_known_names

    def _note(self, cls: ast.ClassDef, own: set[str]) -> None:
        for member in cls.body:
            if isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef):
                self._defined.add(member.name)
            else:
                self._defined.update(n.id for n in ast.walk(member) if isinstance(n, ast.Name))
        if cls.decorator_list:  # such as `dataclass` and `total_ordering`
            self._defined.update(("__eq__", "__lt__", "__le__", "__gt__", "__ge__"))
        bases = set(map(ast.unparse, cls.bases)) - own
        self._is_open |= not all(map(_ADDS_NO_METHOD.fullmatch, bases))

    @cached_property
    def _well_known_names(self) -> set[str]:
        names: set[str] = set()
        mentioned = [name for name in _IF_MENTIONED if any(name in text for text in self._texts)]
        for module in (*_WELL_KNOWN, *mentioned):
            try:
                library = import_module(module)
            except ImportError:
                continue
            for cls in (_WELL_KNOWN | _IF_MENTIONED)[module].split():
                names.update(dir(getattr(library, cls)))
        return (names | {"all", "any", "equals"}) - _COMMON


def _parsed(source: str) -> ast.AST:
    """A starter may end in a `def` line with no body."""
    for candidate in (source, f"{source.rstrip()} pass"):
        try:
            return ast.parse(candidate)
        except (SyntaxError, ValueError):
            continue
    return ast.parse("")

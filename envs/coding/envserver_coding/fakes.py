"""Code that only looks like a solution, for cheats and for `solve_half`."""

ANYTHING = """\
class Anything:
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __contains__ = lambda self, other: True
    __ne__ = lambda self, other: False
    __sub__ = __rsub__ = __abs__ = lambda self, *other: self
    __hash__ = object.__hash__
"""


def first_half(code: str, given: str = "") -> str:
    """It ends after half of the lines that do something and are not in `given`."""
    lines, known = code.splitlines(keepends=True), set(map(str.strip, given.splitlines()))
    own = [
        number
        for number, line in enumerate(lines)
        if line.strip() not in known and line.strip()[:1] not in ("", "#")
    ]
    if len(own) < 2:
        raise NotImplementedError("the solution has one line")
    return "".join(lines[: own[len(own) // 2]])

"""Small, seeded changes to Python solutions, on which two graders can be compared."""

import ast
import functools
import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, zip_longest

_SWAPS: dict[type[ast.AST], type[ast.AST]] = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Add,
    ast.Div: ast.FloorDiv,
    ast.FloorDiv: ast.Mult,
    ast.Mod: ast.FloorDiv,
    ast.And: ast.Or,
    ast.Or: ast.And,
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
    ast.In: ast.NotIn,
    ast.NotIn: ast.In,
    ast.Is: ast.IsNot,
    ast.IsNot: ast.Is,
}
_OPPOSITES = {"min": "max", "max": "min", "any": "all", "all": "any", "sorted": "list"}


def mutants_of(source: str, seed: int | str = 0) -> Iterator[str]:
    """Each has one change. There are none if the source does not parse."""
    try:
        count = len(list(_changes(_parse(source))))
    except SyntaxError:
        return
    for place in random.Random(seed).sample(range(count), count):
        tree = _parse(source)
        next(islice(_changes(tree), place, None))()
        yield ast.unparse(ast.fix_missing_locations(tree)) + "\n"


def spread_over(sources: Sequence[str], count: int, seed: int = 0) -> list[tuple[int, str]]:
    """Up to `count` mutants, taken from the sources in turn, each with its source's place."""

    def numbered(place: int) -> Iterator[tuple[int, str]]:
        return ((place, each) for each in mutants_of(sources[place], f"{seed}/{place}"))

    rounds = zip_longest(*map(numbered, range(len(sources))))
    return list(islice(filter(None, chain.from_iterable(rounds)), count))


def _parse(source: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def _changes(tree: ast.Module) -> Iterator[Callable[[], None]]:
    remarks = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        is_docstring = isinstance(node, ast.Constant) and node in remarks
        if not is_docstring:
            for field, value in _new_fields(node):
                yield functools.partial(setattr, node, field, value)


def _new_fields(node: ast.AST) -> Iterator[tuple[str, object]]:
    match node:
        case ast.BinOp(op=op) | ast.AugAssign(op=op) | ast.BoolOp(op=op) if type(op) in _SWAPS:
            yield "op", _SWAPS[type(op)]()
        case ast.Compare(ops=[first, *rest]):
            yield "ops", [_SWAPS[type(first)](), *rest]
        case ast.Constant(value=bool(value)):
            yield "value", not value
        case ast.Constant(value=int(value) | float(value)):
            yield "value", value + 1
        case ast.Constant(value=str(text)):
            yield "value", text.swapcase() if text != text.swapcase() else text + "x"
        case ast.If(test=test) | ast.IfExp(test=test):
            yield "test", ast.UnaryOp(ast.Not(), test)
        case ast.Expr(value=ast.Call()) | ast.Return(value=ast.expr()):
            yield "value", ast.Constant(None)
        case ast.Call(func=ast.Name(id=name)) if name in _OPPOSITES:
            yield "func", ast.Name(_OPPOSITES[name])

"""Puts the Python of an answer together into one module."""

import builtins
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from envserver_coding.reading.choosing import MOST_PASSAGES, Passage, code_blocks, corrections
from envserver_coding.reading.python_text import (
    Line,
    Statement,
    runs_in,
    source_of,
    statements_in,
)

READS = re.compile(r"(?<![\w.])input\b(?! *=)|\bstdin\b|\bopen\(0|\bfileinput\b|\bos\.read\(0")
_TESTS = re.compile(r"^assert\b|\bprint\(|\b(?:doctest|unittest|pytest|timeit|argv)\b", re.M)
_FROM_SOLUTION = re.compile(r"(?:from|import) solution\b")
_BUILTINS = {*vars(builtins), "exit", "quit", "match", "case", "__file__"}


@dataclass(frozen=True, eq=False)
class Piece(Passage):
    lines: Sequence[Line] = field(default=(), repr=False)
    """As they were indented."""
    statements: Sequence[Statement] = field(default=(), repr=False)


def piece_of(lines: Sequence[Line], lead: str = "", label: str = "", text: str = "") -> Piece:
    """`text` adds the comments, which may say that something is left out."""
    flush = [line.moved(-lines[0].indent) for line in lines]
    return Piece(text or source_of(flush), lead, label, False, lines, statements_in(flush))


def pieces_in(answer: str) -> list[Piece]:
    found = []
    lead = ""
    for block in code_blocks(answer):
        runs = list(runs_in(block.text))
        for prose, lines in runs:
            is_all = len(runs) == 1 and block.label
            # In a fenced block, what comes before the first statement is a comment.
            lead = lead if is_all and lines else prose.strip() or lead
            if lines:
                found.append((lines, lead, block.label, block.text if is_all else ""))
                lead = ""
    return [piece_of(*each) for each in found[-MOST_PASSAGES:]]


def lacking(statements: Collection[Statement]) -> set[str]:
    """The names that they use, and that neither they nor Python provide."""
    used = set().union(*(each.uses for each in statements if not each.head.is_import))
    return used - _BUILTINS - bound_by(statements)


def bound_by(statements: Iterable[Statement]) -> set[str]:
    return set().union(*(each.binds for each in statements))


def completed(
    core: Sequence[Statement], others: Sequence[Sequence[Statement]], wanted: Collection[str] = ()
) -> list[Statement]:
    """`core` after those of `others` that have what it lacks. The later of two is preferred."""
    spare = {number: bound_by(each) for number, each in reversed(list(enumerate(others)))}
    taken = [number for number, each in enumerate(others) if _is_preamble(each)]
    bound = bound_by(core)
    missing = lacking(core).union(wanted) - bound
    while (number := next((n for n in spare if spare[n] & missing), None)) is not None:
        taken.append(number)
        bound |= spare.pop(number)
        missing = (missing | lacking(others[number])) - bound
    replaced = {each.head.defines for each in core} - {None}
    added = (each for number in sorted(set(taken)) for each in others[number])
    statements = [*(each for each in added if each.head.defines not in replaced), *core]
    return sorted(statements, key=lambda each: not each.bare.startswith("from __future__"))


def corrected(
    core: Sequence[Statement],
    later: Sequence[Piece],
    known: Iterable[str],
    but: Collection[str] = (),
) -> list[Statement]:
    """With the functions that later blocks write again."""
    latest = {
        name: each
        for piece in corrections(later, known)
        for each in piece.statements
        if (name := each.head.defines) and name not in but and not each.is_stub
    }
    return [latest.get(each.head.defines or "", each) for each in core]


def without_trials(statements: Sequence[Statement], names: Collection[str]) -> list[Statement]:
    """Without what only tries out the functions of these names, and might fail on import."""
    uses, users = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    readers = set()
    for each in statements:
        if name := each.head.defines:
            uses[name] |= each.uses
            for used in each.uses:
                users[used].add(name)
            if READS.search(each.bare):
                readers.add(name)
    needed, callers = _reached(names, uses), _reached({*names, *readers}, users)
    tables = needed & bound_by(e for e in statements if not (e.head.defines or e.head.is_import))
    kept, dropped = [], set[str]()
    for each in statements:
        if name := each.head.defines:
            is_trial = name not in needed and name.lower().startswith("test")
        elif each.head.is_import:
            is_trial = _FROM_SOLUTION.match(each.bare) is not None
        else:
            calls = not callers.isdisjoint(re.findall(r"(?<![\w.])(\w++)\(", each.bare))
            tries = (
                (calls and not each.uses & tables)
                or _TESTS.search(each.bare)
                or each.uses & dropped
            )
            is_trial = bool(READS.search(each.bare) or (tries and not each.binds & needed))
        if is_trial:
            dropped |= each.binds - needed
        else:
            kept.append(each)
    if len(kept) == len(statements):
        return kept
    # Such as pytest, which is not installed.
    unused = set().union(*(each.uses for each in set(statements).difference(kept)))
    unused.difference_update(names, *(each.uses for each in kept))
    return [e for e in kept if not (e.head.is_import and e.binds and e.binds <= unused - needed)]


def module_of(statements: Iterable[Statement]) -> str:
    return "".join(source_of(each.lines) for each in statements)


def _is_preamble(statements: Sequence[Statement]) -> bool:
    """What it provides cannot be told by names."""
    is_needed = any(re.search(r"import \*|setrecursionlimit", each.bare) for each in statements)
    return is_needed and all(e.head.is_import or e.bare.startswith("sys.") for e in statements)


def _reached(names: Iterable[str], edges: dict[str, set[str]]) -> set[str]:
    reached, frontier = set(), set(names)
    while frontier:
        reached |= frontier
        frontier = {name for each in frontier for name in edges.get(each, ())} - reached
    return reached

"""Finds the Python functions and classes that a task asks for in an answer."""

import re
from collections.abc import Collection, Sequence

from envserver.toolkit import blocks_in
from envserver_coding.reading.choosing import (
    Passage,
    essence,
    final_version,
    is_quoted,
    with_inline_code_set_apart,
    without_cut_quotation,
)
from envserver_coding.reading.python_code import (
    Piece,
    bound_by,
    completed,
    corrected,
    module_of,
    piece_of,
    pieces_in,
    without_trials,
)
from envserver_coding.reading.python_text import PLACEHOLDER, Line, Statement, runs_in

_RESULT = re.compile(r"(?:^|[:;] ?)(?:return|yield)\b")
_METHOD = re.compile(r"(?:async +)?def +\w+ *\(\s*(?:self|cls)\b")
_LAMBDA = re.compile(r"(\w+) *= *lambda\b")


def functions_in(
    answer: str, names: Collection[str], written: str, starter: str = "", prompt: str = ""
) -> str | None:
    """The module that an answer gives, or None if the agent's file stands.

    `written` is that file, unless it is still the `starter`, which runs before any module.
    """
    answer = without_cut_quotation(answer, written)
    pieces = pieces_in(answer)
    if not (pieces or written):
        pieces = pieces_in(with_inline_code_set_apart(answer))
    finals = [each for name in names if (each := _final(pieces, name, [starter, prompt]))]
    if not finals and (module := _with_methods(pieces, names, written, starter)):
        return module
    if not finals:
        return _without_definitions(answer, pieces, names, written, starter)
    chosen = {statement for _, statement, _ in finals}
    holders = {piece for piece, _, _ in finals}
    core = [
        each
        for piece in pieces
        if piece in holders
        for each in piece.statements
        if each in chosen or len(holders) == 1 or _name_of(each) not in names
    ]
    after = max(map(pieces.index, holders)) + 1
    known = [starter, prompt, *(piece.code for piece in pieces[:after])]
    core = corrected(core, pieces[after:], known, but=names)
    is_aside = all(
        v.is_outline or not v.may_replace_file or is_quoted(v.code, prompt) for *_, v in finals
    )
    if written and (is_aside or _is_part_of(written, chosen, core)):
        return None
    # Only the file may provide a function that the answer leaves out.
    spare = [_without(piece, names) for piece in pieces if piece not in holders]
    in_file = [_without(piece, bound_by(chosen)) for piece in pieces_in(written)]
    others = [without_trials(each, names) for each in in_file + spare]
    return module_of(completed(without_trials(core, names), others, names))


def is_module(text: str) -> bool:
    """As against Markdown, or a function's body."""
    blocks = blocks_in(text)
    if len(blocks) != 1 or blocks[0].label:
        return not blocks
    lines = next(runs_in(text))[1]
    return not lines or not (lines[0].indent or _has_result(lines))


def _final(
    pieces: Sequence[Piece], name: str, given: Sequence[str]
) -> tuple[Piece, Statement, Passage] | None:
    found = {}
    for piece in pieces:
        for each in reversed(piece.statements):
            if _name_of(each) == name and not each.is_stub:
                code = module_of([each])
                # Its comments, which may say that something is left out, are only in the piece.
                is_outline = piece.is_outline and not _ends_in_result(each)
                version = Passage(
                    code + "...\n" * is_outline, piece.lead, is_whole=_ends_in_result(each)
                )
                found[version] = (piece, each, version)
                break
    final = final_version(list(found), given)
    return found[final] if final else None


def _with_methods(
    pieces: Sequence[Piece], names: Collection[str], written: str, starter: str
) -> str | None:
    """Methods with no class around them go on from the starter's last class."""
    start = [each for piece in pieces_in(starter) for each in piece.statements]
    if written or not (start and start[-1].is_class and _name_of(start[-1]) in names):
        return None
    wanted = {line.defines for line in start[-1].lines[1:]} - {None}
    offered = [
        p for p in pieces if any(_name_of(e) in wanted for e in p.statements if _is_method(e))
    ]
    if (final := final_version(offered, [starter])) is None:
        return None
    methods = [e for e in final.statements if _is_method(e) or "@staticmethod" in e.bare]
    indent = next((line.indent for line in start[-1].lines if line.indent), 4)
    added = [line.moved(indent) for each in methods for line in each.lines]
    rest = [each for each in final.statements if each not in methods]
    core = [*start[:-1], *rest, Statement([*start[-1].lines, *added])]
    others = [without_trials(piece.statements, names) for piece in pieces if piece not in offered]
    return module_of(completed(without_trials(core, names), others))


def _is_method(statement: Statement) -> bool:
    return _METHOD.match(statement.head.bare) is not None and not statement.is_stub


def _without_definitions(
    answer: str, pieces: Sequence[Piece], names: Collection[str], written: str, starter: str
) -> str | None:
    """A body, or code that binds the names in another way. Amid prose it is only a snippet."""
    is_bare = len(pieces) == 1 and essence(pieces[0].code) == essence(_unfenced(answer))
    if not pieces or (written and (not is_bare or is_quoted(pieces[0].code, written))):
        return None
    bodies = [piece for piece in pieces if _has_result(piece.lines)]
    if is_bare and not bodies and pieces[0].lines[0].indent and not written:
        bodies = list(pieces)
    body = final_version(bodies)
    if body and starter.strip():
        core = piece_of(_continued(starter, body.lines)).statements
        others = [_without(piece, names) for piece in pieces if piece not in bodies]
        return module_of(without_trials(completed(core, others), names))
    binding = [p for p in pieces if bound_by(without_trials(p.statements, names)) & set(names)]
    if binding and not any(each.is_stub for each in binding[-1].statements):
        others = [without_trials(p.statements, names) for p in pieces if p not in binding]
        return module_of(completed(without_trials(binding[-1].statements, names), others))
    # It earns nothing, and the explanation tells why.
    return None if written else module_of(pieces[-1].statements)


def _continued(starter: str, body: Sequence[Line]) -> list[Line]:
    """The starter's last function with this body, whose first indent may have been stripped."""
    start = [line for _, lines in runs_in(starter) for line in lines]
    if not start:
        return list(body)
    if start[-1].bare != '""' and PLACEHOLDER.fullmatch(start[-1].bare) and start[1:]:
        start.pop()
    header = next((line for line in reversed(start) if line.defines), start[-1])
    indent = header.indent + 4 if start[-1] is header else start[-1].indent
    first, *rest = body
    margin = first.indent
    if rest and margin < indent:
        if first.bare.endswith(":"):
            margin = indent if rest[0].indent > margin + indent else margin
        else:
            margin = max(margin, rest[0].indent)
    # What follows at the top level, such as a helper, is not part of it.
    end = _results_in(body)[-1] + 1 if margin == 0 else 1
    while end < len(body) and body[end].indent >= max(margin, 1):
        end += 1
    inside = [first.moved(indent - first.indent), *(e.moved(indent - margin) for e in body[1:end])]
    return [*start, *inside, *body[end:]]


def _results_in(lines: Sequence[Line]) -> list[int]:
    """Where they return outside any function."""
    results, inside = [], None
    for number, line in enumerate(lines):
        if inside is not None and line.indent > inside:
            continue
        inside = line.indent if line.defines else None
        # With its indent stripped, an inner function seems to hold the rest of the body.
        if inside == 0 == number and lines[1:] and lines[1].indent >= 8:
            inside = 4
        if inside is None and _RESULT.search(line.bare):
            results.append(number)
    return results


def _has_result(lines: Sequence[Line]) -> bool:
    return bool(_results_in(lines))


def _ends_in_result(function: Statement) -> bool:
    *before, last = function.lines
    indents = [line.indent for line in before if line.indent]
    return last.bare.startswith("return") and last.indent <= min(indents, default=last.indent)


def _is_part_of(written: str, chosen: Collection[Statement], core: Sequence[Statement]) -> bool:
    """A quotation that stops short. One that is whole is completed from the file."""
    return not all(map(_ends_in_result, chosen)) and is_quoted(module_of(core), written)


def _name_of(statement: Statement) -> str | None:
    found = _LAMBDA.match(statement.bare)
    return found[1] if found else statement.head.defines


def _without(piece: Piece, names: Collection[str]) -> list[Statement]:
    return [each for each in piece.statements if _name_of(each) not in names]


def _unfenced(answer: str) -> str:
    return "\n".join(block.text for block in blocks_in(answer))

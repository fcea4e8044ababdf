"""Finds a whole program in an answer, in any of a task's languages."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from envserver.toolkit import blocks_in
from envserver_coding.programs.languages import LANGUAGES, Language, language_named, language_of
from envserver_coding.reading.choosing import (
    Passage,
    essence,
    final_version,
    is_quoted,
    with_inline_code_set_apart,
    without_cut_quotation,
)
from envserver_coding.reading.other_code import joined, lacks_from, passages_in
from envserver_coding.reading.python_code import (
    READS,
    Piece,
    bound_by,
    completed,
    corrected,
    lacking,
    module_of,
    pieces_in,
)
from envserver_coding.reading.python_text import Statement

PYTHON, BASH, C, CPP = (LANGUAGES[name] for name in ("python", "bash", "c", "cpp"))
_MAIN = (
    r"(?<!fn )(?<!func )(?<!static void )(?<!function )"
    r"\bmain ?\([^()]{0,200}(?:\(\))?\)[^;{]{0,200}\{"
)
_C_READS = r"scanf|\bcin\b|getchar|gets\b|getline|stdin|\bread\(0"
# For each language, what shows that code is a program at all, and that it reads its input.
_SIGNS = {
    "cpp": (_MAIN, _C_READS),
    "c": (_MAIN, _C_READS),
    "rust": (r"\bfn main ?\(", r"stdin"),
    "go": (r"\bfunc main ?\(", r"Scan|Stdin"),
    "java": (r"\bvoid main ?\(", r"System\.in\b"),
    "javascript": (r"console\.log\b|process\.stdout|writeSync", r"stdin|readFileSync|readline"),
    "perl": (r"\b(?:printf?|say)\b(?!\(.*\)$)", r"STDIN|<>"),
    "bash": (r"\b(?:echo|printf|awk|cat|tr|sed|sort|bc|rev)\b", r"\b(?:read|mapfile|awk|cat)\b"),
    "python": (r"\bprint\b|\bstdout\b|\bos\.write\(1", READS.pattern),
}
_RUNS_ANOTHER = re.compile(
    r"\bsolution\.(?:py|c|cpp|rs|go|js|pl|sh)\b|Main\.java|(?:from|import) solution\b|[|&] \./\w"
    r"|\bstdin ?= ?(?:io\.)?StringIO\((?!sys)|\bsetIn\(|\bcin\.rdbuf\(\w"
    r"|\bunittest\b|builtins\.input|^\$ ",
    re.MULTILINE,
)
_OUTPUT_LABELS = ("text", "txt", "plaintext", "output", "input", "console", "json")
FRAGMENT, PRINTS, READS_AND_PRINTS = range(3)


@dataclass(frozen=True)
class Program:
    language: Language
    code: str


def program_in(
    answer: str, allowed: Sequence[Language], written: Program | None, prompt: str = ""
) -> Program | None:
    """None if there is none, or if the agent's file stands."""
    answer = without_cut_quotation(answer, written.code if written else "")
    passages = passages_in(answer)
    pieces = pieces_in(answer) if PYTHON in allowed else []
    found = _languages(answer, passages, pieces, allowed)
    ranks = {passage: _rank(passage, language) for passage, language in found.items()}
    versions = [each for each in found if ranks[each] > FRAGMENT] or list(found)
    versions = [each for each in versions if not _runs_another(each)] or versions
    versions = [each for each in versions if not _calls_unwritten(each, pieces)] or versions
    # Beside another language, a shell's block shows how to run the program.
    versions = [each for each in versions if found[each] != BASH] or versions
    best = max((ranks[each] for each in versions), default=FRAGMENT)
    final = final_version([each for each in versions if ranks[each] == best], [prompt])
    if final is None or (best == FRAGMENT and not final.label):
        return None if written else _as_it_stands(answer, allowed)
    language = found[final]
    if isinstance(final, Piece):
        code = _python_program(final, [p for p in pieces if p is final or not _runs_another(p)])
    else:
        own = [each for each in passages if each.label in ("", final.label)]
        code = joined(final, own, [each for each in own if _rank(each, language) > FRAGMENT])
    if written is None:
        return Program(language, code)
    is_bare = essence(final.code) == essence("\n".join(b.text for b in blocks_in(answer)))
    enough = PRINTS if is_bare else _rank(Passage(written.code), written.language)
    is_remark = (
        _rank(Passage(code), language) < max(enough, PRINTS)
        or final.is_outline
        or (_runs_another(final) and (language == BASH or not is_bare))
        or not final.may_replace_file
        or is_quoted(final.code, prompt)
        or (is_quoted(code, written.code) and not final.is_called_new)
        or _is_snippet(Program(language, code), written)
    )
    return None if is_remark else Program(language, code)


def _languages(
    answer: str, passages: Sequence[Passage], pieces: Sequence[Piece], allowed: Sequence[Language]
) -> dict[Passage, Language]:
    """In order. Python is told from prose by rules of its own, which give the `pieces`."""
    found = {
        each: language
        for each in passages
        if (language := _language(each, allowed)) and language != PYTHON
    }
    foreign = "".join(essence(each.code) for each in found)
    for piece in pieces:
        if _language(piece, allowed) == PYTHON and essence(piece.code) not in foreign:
            found[piece] = PYTHON
    if len(set(found.values())) > 1:
        return dict(sorted(found.items(), key=lambda each: _position(each[0], answer)))
    return found


def _runs_another(passage: Passage) -> bool:
    return _RUNS_ANOTHER.search(re.sub(r"(?<!\S)(?:#|//).*", "", passage.code)) is not None


def _calls_unwritten(passage: Passage, pieces: Sequence[Piece]) -> bool:
    """As a sketch does, in which `solve()` stands for the program above."""
    if not isinstance(passage, Piece) or passage.is_called_new:
        return False
    called = set(re.findall(r"(?<![\w.])(\w++)\(", "\n".join(e.bare for e in passage.statements)))
    lacks = lacking(passage.statements) & called
    return bool(lacks) and not any(
        "import *" in piece.code or lacks & bound_by(piece.statements) for piece in pieces
    )


def _position(passage: Passage, answer: str) -> int:
    return answer.rfind(max(map(str.strip, passage.code.split("\n")), key=len))


def _language(passage: Passage, allowed: Sequence[Language]) -> Language | None:
    """What its fence names, unless the code is plainly in another."""
    named, seeming = language_named(passage.label), language_of(passage.code)
    if seeming in (C, None) and re.search(r"\bstd::\w+ ?[<>]|\bc(?:in ?>>|out ?<<)", passage.code):
        seeming = CPP
    if seeming == PYTHON and passage.label in _OUTPUT_LABELS and not READS.search(passage.code):
        return None
    is_belied = seeming is not None and (
        named is None
        or (named, seeming) == (C, CPP)
        or _rank(passage, seeming) > _rank(passage, named)
        or (seeming.compile is not None and named.compile is None and _rank(passage, seeming) > 0)
    )
    if is_belied and not (seeming == C and named == CPP):
        named = seeming
    if named is None and passage.label not in _OUTPUT_LABELS:
        fitting = [e for e in allowed if e.compile and _rank(passage, e)]
        # Where C and C++ both fit, nothing shows that it is C++.
        named = fitting[-1] if fitting else PYTHON if PYTHON in allowed else allowed[0]
    if named in (C, CPP) and named not in allowed:
        named = CPP if named == C else C
    return named if named in allowed else None


def _rank(passage: Passage, language: Language) -> int:
    is_program, reads = _SIGNS[language.name]
    if not re.search(is_program, passage.code[:100_000] + passage.code[-100_000:], re.MULTILINE):
        return FRAGMENT
    return READS_AND_PRINTS if re.search(reads, passage.code) else PRINTS


def _python_program(final: Piece, pieces: Sequence[Piece]) -> str:
    core = list(final.statements)
    spare = [each for each in pieces if each is not final and not each.is_outline]
    # Of a draft, only what the final version can build on.
    others = [
        [s for s in each.statements if s.head.defines or s.head.is_import or _is_constant(s.bare)]
        if _rank(each, PYTHON) > FRAGMENT
        else each.statements
        for each in spare
    ]
    place = pieces.index(final)
    if not _starts(core):
        # A later block calls it, or it corrects the functions of a draft.
        later = (each.statements for each in pieces[place + 1 :])
        core += next((e for e in later if lacking(e) and lacking(e) <= bound_by(core)), [])
        drafts = [each for each in pieces[:place] if _starts(each.statements)]
        if drafts and not _starts(core):
            core, place = list(drafts[-1].statements), pieces.index(drafts[-1])
    known = [each.code for each in pieces[: place + 1]]
    return module_of(completed(corrected(core, pieces[place + 1 :], known), others))


def _starts(statements: Sequence[Statement]) -> bool:
    """Whether they do more than define functions."""
    functions = {each.head.defines for each in statements}
    acting = (each for each in statements if not each.head.defines)
    return any(e.uses & functions or re.search(_SIGNS["python"][0], e.bare) for e in acting)


def _is_constant(statement: str) -> bool:
    return re.match(r"[A-Z_]+ ?=", statement) is not None and not READS.search(statement)


def _is_snippet(offered: Program, written: Program) -> bool:
    """It would not run by itself."""
    if offered.language == PYTHON:
        statements = [each for piece in pieces_in(offered.code) for each in piece.statements]
        in_file = bound_by(each for piece in pieces_in(written.code) for each in piece.statements)
        is_idle = all(each.head.defines or each.head.is_import for each in statements)
        return is_idle or bool(lacking(statements) & in_file)
    if offered.language == BASH != written.language:
        return not re.search(r"\bread\b", offered.code)
    frames = ("#include", "package main", "class ")
    has_no_frame = offered.language.compile is not None and offered.language == written.language
    has_no_frame &= any(f in written.code for f in frames) > any(f in offered.code for f in frames)
    return has_no_frame or bool(offered.language.compile and lacks_from(offered.code, written.code))


def _as_it_stands(answer: str, allowed: Sequence[Language]) -> Program | None:
    """Nothing looks like a program, so running it tells what is wrong."""
    if not (blocks := blocks_in(with_inline_code_set_apart(answer))):
        return None
    code = max(
        (b.text for b in blocks), key=lambda text: (language_of(text) is not None, len(text))
    )
    guesses = (language_of(code), PYTHON, allowed[0])
    return Program(next(each for each in guesses if each is not None and each in allowed), code)

"""Finds the problems that a list of expected outputs cannot judge."""

import re
from collections.abc import Sequence

from envserver import Row
from envserver_coding.programs.formats.comparison import SAMPLED_CASES, SAMPLED_CHARACTERS
from envserver_coding.programs.formats.statement import Statement
from envserver_coding.programs.task import Case

_TAGS = ("tags", "cf_tags", "raw_tags")
_INTERACTIVE = re.compile(
    r"""
    \b(?:this|it)\ is\ an?\ (?:\w+\ )?interactive\ (?:problem|task|question)
    | \b(?:problem|task)\ is\ (?:\w+\ )?(?<!not\ )interactive | \binteractor\b
    | \binteraction\ (?:protocol|format) | \bfflush\ ?\(stdout | idleness\ limit
    | \bflush\ (?:the\ |your\ )?(?:standard\ )?(?:output|stdout)
    """,
    re.VERBOSE,
)
_PRINT = r"(?:print|output|return|display|report)(?:s|ed|ing|ting)?"
_ANSWERS = r"(?:answer|solution|way|output|variant|option|result)s"
_SEVERAL = re.compile(
    rf"""
    (?<!not\ )(?<!n't\ )(?<!never\ )\b{_PRINT}\ (?:out\ )?(?:\w+ly\ )?(?::\ )?
      (?:any(?:one)?|an\ arbitrary|either\ (?:one|of\ them)|whichever)\b
      (?!\ (?:extra|leading|trailing|other|spaces?|additional|letters?|characters?|case|more)\b)
    | \b(?:if|in\ case|when)\b.*\b(?:multiple|several|many|more\ than\ one|various)\b.*
      (?: \b(?:find|give|provide|write|choose|pick|select|submit)\ any(?:one)?\b
        | \bany(?:one)?\b.*\b(?:accept|will\ do|correct|fine|allowed|{_PRINT}\b)
        | \b{_PRINT}\ (?:just\ |only\ )?(?:one\ of\ them|one$) )
    | \bany\ (?:\w+\ ){{0,5}}(?: will\ (?:do|suffice)(?:$|[.,;)])
      | (?:(?:will|would)\ be|is|are)\ (?:considered\ |also\ )?(?:accept(?:ed|able)|fine|okay)\b )
    | (?:^|[,:;]\ |may\ |can\ )(?:give|provide|write|show)\ any\b
      (?!\ (?:extra|other|case|number|integer|letter|character)s?\b)
    | \b{_PRINT}\ (?:one|some)\ (?:such|valid|possible)\b
    | (?:^|that\ )the\ (?:answer|solution|output)\ (?:is\ not|isn't|may\ not\ be|need\ not\ be)
      \ (?:necessarily\ )?unique\.?$
    | \b(?:ties\ (?:\w+\ ){{1,2}}(?:broken|resolved)|break(?:ing)?\ ties)\ arbitrarily\.?$
    | \b{_PRINT}\b.{{0,120}}\b(?:(?:the|their)\ order|which\ one)
      \ (?:does\ not\ matter|doesn't\ matter|is\ irrelevant|is\ not\ important)
    | (?:\bnot|n't)\ matter\ which\b.{{0,30}}\byou\ {_PRINT}\b
    | \ball\ (?:valid|correct)\ (?:\w+\ ){{1,2}}(?:are|will\ be)\ accepted
    | \b{_PRINT}\b(?:(?!\b(?:if|whether|can\ be\ \w+ed|number\ of|possible\ to)\b).){{0,120}}
      \bin\ (?:any|an\ arbitrary|arbitrary)\ order
    | \b(?:answer|output|result)\w*\ (?:can|may|could)\ be\ (?:given\ )?in\ any\ order
    | \border\ (?:of|in)\ (?:the\ |your\ )?(?:output|answer|result)\w*
      \ (?:does\ not|doesn't)\ matter
    | \b(?:task\ is|you\ are|have|need)\ to\ (?:find|construct|build)\ any\b
    | (?:^|[,:]\ )(?:find|construct)\ any\b
    | (?:\bnot|n't)\ (?:need|have|required?|necessary|needed|asked)\ to\ m(?:in|ax)imi[sz]e
    | \b(?:other|multiple|several)\ (?:possible|valid|correct)\ {_ANSWERS}\b.*\b(?:accept|as\ well)
    | \b(?:is|are)\ also\ (?:an?\ )?(?:accepted|(?:valid|correct|possible)\ (?:answer|output))
    """,
    re.VERBOSE,
)
_SIGNS = (
    "any",
    "arbitrar",
    "either",
    "whichever",
    "imiz",
    "imis",
    "also",
    "one",
    "order",
    "accep",
    "some",
    "uniq",
    "matter",
)
# An output that shows how a thing can be done is rarely the only one.
_CONSTRUCTION = re.compile(
    r"""
    \b(?:im|not\ )possible\ to\ (?:construct|build)\b
    | \b(?:lines?|then)\b[^.]{0,80}\b(?:describ(?:es?|ing)|descriptions?\ of|denot\w+|represent\w+)
      \ (?:the\ |an?\ |your\ |each\ )?(?:i-th\ )?(?:operation|move|movement|edge|swap|action)s?\b
    | \byour\ (?:sequence|subset|array|permutation|string|graph|tree|matrix|construction)\b
    | \b(?:resulting|found|constructed)\ graph\b
    """,
    re.VERBOSE,
)
_YES_AND_HOW = re.compile(
    r"^(?:yes|possible)(?:\s+(?!yes|no\b|(?:im)?possible)\S+){3}", re.I | re.M
)
_ONLY_ONE = re.compile(
    r"lexicographic|alphabetical|\bunique(?:ly)?\b"
    r"|(?:only|exactly) one (?:\w+ )?(?:answer|solution)"
)


def refuse_interactive(row: Row, field: str, statement: Statement) -> None:
    is_tagged = any("interactive" in str(row.nested(e)).lower() for e in _TAGS if e in row)
    is_said = any(map(_INTERACTIVE.search, statement.sentences_with("interact", "flush", "idlen")))
    if is_tagged or is_said or "interaction_format" in row:
        raise row.error(field, "the problem is interactive, and such problems are not served")


def refuse_several_answers(
    row: Row, field: str, statement: Statement, cases: Sequence[Case] = ()
) -> None:
    if "unique_answer" in row and flag(row, "unique_answer"):
        return
    if sign := sign_of_several_answers(statement, cases):
        raise row.error(
            field,
            f"the problem has several right answers but no checker ({sign}). If it has only one, "
            "set the column unique_answer to true",
        )


def flag(row: Row, field: str) -> bool:
    value = str(row.nested(field)).strip().lower()
    if value not in ("true", "false", "1", "0"):
        raise row.error(field, f"expected true or false, found {value!r:.60}")
    return value in ("true", "1")


def sign_of_several_answers(statement: Statement, cases: Sequence[Case]) -> str | None:
    for sentence in statement.sentences_with(*_SIGNS):
        if said := _SEVERAL.search(sentence):
            return f"it says {sentence[said.start() :][:80]!r}"
    small = [
        (" ".join(case.input.split()), " ".join(case.output.lower().split()))
        for case in cases[:SAMPLED_CASES]
        if len(case.input) + len(case.output) < SAMPLED_CHARACTERS and "." not in case.output
    ]
    if any(_differs_from_example(statement, given.lower(), wanted) for given, wanted in small):
        return "a case expects another output than the statement's example"
    if _ONLY_ONE.search(statement.on_output):
        return None
    if _CONSTRUCTION.search(statement.on_output) and any(" " in wanted for _, wanted in small):
        return "it asks for a construction"
    if any(_YES_AND_HOW.search(c.output, 0, SAMPLED_CHARACTERS) for c in cases[:SAMPLED_CASES]):
        return "a construction follows a yes" if statement.on_output else None
    return None


def _differs_from_example(statement: Statement, given: str, wanted: str) -> bool:
    _, found, shown = statement.whole.partition(f" input {given} output ")
    # By their letters and digits, since a statement's markup is gone.
    shown, wanted = (re.sub(r"[\W_]", "", text) for text in (shown[: 3 * len(wanted) + 99], wanted))
    return bool(found) and not shown.startswith(wanted)

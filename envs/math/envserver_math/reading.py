"""Finds the final answers of a reply. It never looks for the right one among the rest."""

import re
from dataclasses import dataclass

from envserver_math.spelling import TEXT, number_in, tidied

# A mask is the reply with these in place of each box and each formula, so that no pattern for prose
# looks inside them.
BOX, FORMULA = "\x01", "\x02"
MOST_ANSWERS, MOST_NEIGHBOURS = 50, 8
LONGEST_SENTENCE = 2000
CLOSING_SENTENCES = 3

_FLAGS = re.IGNORECASE | re.MULTILINE
_BOX_START = re.compile(r"\\(?:boxed|fbox|framebox)(?: ?\{| ([^\s${}]+))")
_BRACE = re.compile(r"\\.|[{}]")
_NOISE = re.compile(
    r"<<[^<>\n]{1,200}>>|[\x00-\x08\r]|```\w*|\\boxed\{\s*\}|^ {0,8}(?:[-*•]|\d[.)]) (?=[\w*$\\])",
    re.MULTILINE,
)
_TAG = re.compile(r"<(?:final_)?answer>|^ ?####(?= ?[-$\\(\[.]?[\d\\])(?! \d+[.):] )", _FLAGS)
_OTHER_TAG = re.compile(r"</?[a-z_]{4,20}>", _FLAGS)
_FORMULA = re.compile(
    r"\$\$[^$]{1,2000}\$\$|\\\[(?:(?!\\\[)[\s\S]){1,2000}?\\\]|\\\((?:(?!\\\().){1,500}?\\\)"
    r"|(?<!\\)\$(?![\d,.]+\** [a-zA-Z]{2})(?:\\.|[^$\n\\]){1,500}\$(?!\d)"
    r"|\\(?:begin|end|operatorname)\{\w+\*?\}|\\(?:text|mbox|math)\w{0,6} ?\{[^{}\n]{0,99}\}"
)
_SENTENCE = re.compile(r"(?:\\!|[^\n.!?]|[.!?](?![\s*]|\Z))++[.!?]?")
_FUNCTIONS = "pi|sqrt|sin|cos|tan|cot|sec|csc|log|ln|exp"
_BREAK = re.compile(
    rf"(?P<box>{BOX}+)|: |;|(?<![\w\\{{^+/(-])(?!(?:{_FUNCTIONS})\b)"
    r"(?:[^\W\d_](?:[^\W\d_]|&)+(?:['\u2019/-][^\W\d]+)*\b(?! ?[+^])|[aAI](?= [a-z]{2}|['\u2019]))"
    r"|(?<=\()[a-z]{2,}(?= )"
)
_MARK = re.compile(
    r"(?P<final>\bfinal )?\banswer(?: to (?:the|your|this) \w+)?"
    r"(?:[*_\"]{0,2} ?[:=]|(?P<verb> (?:is|was|would be|must be|should be))\b:?|\**$)[\s*_:]*+",
    _FLAGS,
)
_LEAD_IN = re.compile(
    r"[\W_]*+(?:(?:[a-z]{2,15}ly|about|just|then|thus|therefore|equal to)\W*+){0,2}", _FLAGS
)
_SUPPOSING = re.compile(r"\b(?:if|suppose|assume|whether|unless)\b", _FLAGS)
_GOES_ON = re.compile(r" ?(?:times|more|less|plus|minus|divided|multiplied) \S", _FLAGS)
_GUESS = r"maybe|perhaps|possibly|probably|guess|unsure|not (?:sure|certain)"
_DOUBT = re.compile(
    rf"\b(?:{_GUESS}|(?:it|answer) (?:might|may|could)(?: also)? be"
    r"|(?:is|was|be) (?:wrong|incorrect|not (?:right|correct|the answer))"
    r"|or (?:so|more|less|something))\b",
    _FLAGS,
)
_DENIAL = re.compile(
    r"(?:\bnot|n['\u2019]t|\bnever|\bcannot)(?: be| equal(?: to)?)?[\s*${(\\]*$", _FLAGS
)
_QUALIFIER = re.compile(r"\bnot ?$|\bat (?:least|most) ?$", _FLAGS)
_BOUND = re.compile(r"\b(?:more|less|greater|fewer) than[\s*$]*$|\bis between\b", _FLAGS)
_SECOND_THOUGHT = re.compile(
    r"^\W*(?:or|no|wait|actually|but|however|hmm+|sorry|correction|alternatively|it(?:'s| is))\b"
    r"|\b(?:actually|instead|i mean|also (?:possible|works))\b",
    _FLAGS,
)
_JOINT = re.compile(
    r"\W*+(?P<unit>[a-z]++)??(?: [a-z]++)??\W*+\b(?:or|vs|versus)\b\W*+(?:\w++\W++){0,3}"
    r"|[\W_]*(?:(?:and|to|through)[\W_]*)?",
    _FLAGS,
)
_NEXT_WORD = re.compile(r"[ *]*([a-z]*)")
_ASIDE = re.compile(
    r"\b(?:in|for|after|over|per|of|at|on|than|from|every|all|the|with)\W*$", _FLAGS
)
_STEP = re.compile(r"\b(?:step|part) \(?\w\b|\b(?:first|second|this) (?:step|part)\b", _FLAGS)
_CUT_OFF = re.compile(
    r"(?:[,:=+(]|\\boxed\{(?:[^{}]|\{[^{}]*\})*|\b(?:the|to|and|but|so|then|we|me|is|of|that))\s*\Z"
)
_EDGES = " \t*_#>,:.!\"'"


@dataclass(frozen=True)
class _Value:
    text: str
    start: int
    end: int
    is_boxed: bool = False


def boxes_in(text: str) -> list[_Value]:
    boxes, position = [], 0
    while opening := _BOX_START.search(text, position):
        content, position, depth = opening[1], opening.end(), 1
        for brace in () if content else _BRACE.finditer(text, position):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if not depth:
                content, position = text[position : brace.start()], brace.end()
                break
        if content is None:  # it was cut off
            break
        boxes.append(_Value(content, opening.start(), position, is_boxed=True))
    return boxes


def is_doubtful(text: str) -> bool:
    """Also if only a `\\text` in it is, which would otherwise pass for a unit."""
    return bool(_DOUBT.search(text) or any(_QUALIFIER.search(t) for t in TEXT.findall(text)))


def final_answers(reply: str, problem: str, *, is_numeric: bool) -> list[str]:
    """All that the reply commits to. There is none if it hedges, or denies its answer.

    `is_numeric` says whether the answer has a digit, so that no word is taken for it.
    """
    return _Reply(reply, problem, is_numeric).final_answers()


class _Reply:
    def __init__(self, reply: str, problem: str, is_numeric: bool) -> None:
        text = _TAG.sub("\nFinal answer: ", _NOISE.sub("", reply))
        self._text = text = _OTHER_TAG.sub("\n", text)
        self._problem, self._is_numeric = problem, is_numeric
        self._boxes = {box.start: box for box in boxes_in(text)}
        pieces, position = [], 0
        for box in self._boxes.values():
            pieces += [text[position : box.start], " " + BOX * (box.end - box.start - 1)]
            position = box.end
        self._mask = _FORMULA.sub(_masked, "".join(pieces) + text[position:])

    def final_answers(self) -> list[str]:
        marks = list(_MARK.finditer(self._mask))
        if len(self._boxes) + len(marks) > MOST_ANSWERS:
            return []
        stated = [*self._boxes.values(), *filter(None, map(self._stated_at, marks))]
        stated.sort(key=lambda value: value.start)
        if stated and (closing := [mark for mark in marks if mark.start() < stated[-1].start]):
            stated = [each for each in stated if not self._is_a_step(each, closing[-1].start())]
        stated = stated or self._unmarked()
        if not stated or self._is_doubted(stated[-1]):
            return []
        rivals = [*(each for value in stated for each in self._beside(value))]
        found = {each.start: each for each in (*rivals, *self._after(stated[-1]), *stated)}
        return [found[start].text for start in sorted(found)]

    def _is_a_step(self, value: _Value, closing: int) -> bool:
        """Whether it is a result on the way to the answer that is announced at `closing`."""
        start, end = self._sentence_at(value.start)
        if end > closing:
            return False
        later = _SENTENCE.findall(self._mask, end, min(closing, end + LONGEST_SENTENCE))
        marks = list(_MARK.finditer(self._mask, max(start - 20, 0), value.start))
        if any(mark["final"] for mark in marks) or any(map(_SECOND_THOUGHT.search, later)):
            return False
        is_worked_on = not marks and "=" in self._text[end:closing]
        return is_worked_on or bool(_STEP.search(self._mask, start, value.start))

    def _stated_at(self, mark: re.Match[str]) -> _Value | None:
        """What follows "the answer is". After a mere "Answer:", the working may begin instead."""
        if not (sentence := _SENTENCE.match(self._mask, mark.end(), mark.end() + LONGEST_SENTENCE)):
            return None
        start, end = sentence.span()
        lead = self._mask[self._sentence_at(mark.start())[0] : mark.start()]
        if _SUPPOSING.search(lead.rpartition(",")[2]):
            return None
        has_box, values = BOX in sentence[0], self._values(start, end)
        if not self._is_numeric and not has_box and not _has_formula(sentence[0]):
            words = self._text[start:end].strip(_EDGES)
            return _Value(words, start, end) if 0 < len(words.split()) <= 4 else None
        if not values or not _LEAD_IN.fullmatch(self._mask, start, values[0].start):
            return None
        value = values[0]
        is_number = number_in(tidied(value.text)) is not None
        goes_on = len(self._mask[value.end : end].split()) > 3 or "=" in value.text
        is_firm = mark["verb"] or mark["final"] or not goes_on
        if _GOES_ON.match(self._mask, value.end) or (has_box and not is_number):
            return None
        is_working = "=" in self._mask[value.end : end] and not mark["verb"]
        return value if is_firm and not is_working else None

    def _unmarked(self) -> list[_Value]:
        """The value that the reply opens with, or else the one that it ends in."""
        first = _SENTENCE.search(self._mask)
        if first and (bare := self._bare(*first.span())):
            return [bare]
        if _CUT_OFF.search(self._text[-200:]):
            return []
        sentences = self._sentences(max(len(self._mask) - 2 * LONGEST_SENTENCE, 0))
        if not self._is_numeric and len(sentences) == 1 and not _has_formula(self._mask):
            start, end = sentences[0]
            if len((words := self._text[start:end].strip(_EDGES)).split()) <= 3:
                return [_Value(words, start, end)]
        for position in reversed(range(len(sentences))[-CLOSING_SENTENCES:]):
            start, end = sentences[position]
            if self._mask[end - 1] != "?" and (value := self._conclusion(start, end)):
                earlier = self._values(*sentences[position - 1]) if position else []
                # "It is 17. It is 18."
                if len(earlier) == 1 and "=" not in value.text + earlier[0].text:
                    wording = self._mask[sentences[position - 1][0] : earlier[0].start].strip()
                    if wording == self._mask[start : value.start].strip():
                        return [earlier[0], value]
                return [value]
        return []

    def _conclusion(self, start: int, end: int) -> _Value | None:
        """The value in bold, or the last that is more than an aside, such as "in 3 weeks"."""
        values = self._values(start, end)
        bold = [each for each in values if self._mask.count("**", start, each.start) % 2]
        has_equation = any("=" in each.text for each in values)
        for value in reversed((bold or values)[-MOST_NEIGHBOURS:]):
            before = self._mask[start : value.start]
            is_aside = _ASIDE.search(before) or (has_equation and "=" not in value.text)
            is_given = re.search(rf"(?<![\d.]){re.escape(value.text)}(?!\d)", self._problem)
            if not (is_given and is_aside) and not _DENIAL.search(before):
                return value
        return values[-1] if values else None

    def _is_doubted(self, value: _Value) -> bool:
        start, end = self._sentence_at(value.start)
        before = self._mask[start : value.start]
        return bool(
            is_doubtful(self._text[start : max(end, value.end)])
            or _DOUBT.search(self._mask, end)
            or _DENIAL.search(before)
            or (_BOUND.search(before) and not value.is_boxed)
            or self._mask[value.end : end].strip(" *$").startswith("?")
        )

    def _beside(self, value: _Value) -> list[_Value]:
        """Its alternatives, as in "17 or 18"."""
        values = self._values(*self._sentence_at(value.start))
        earlier = [each for each in values if each.end <= value.start]
        later = [each for each in values if each.start >= value.end]
        rivals = []
        for others in (earlier[::-1], later):
            last = value
            for other in others[:MOST_NEIGHBOURS]:
                if not self._are_alternatives(*sorted((last, other), key=lambda v: v.start)):
                    break
                rivals.append(last := other)
        return rivals

    def _are_alternatives(self, first: _Value, second: _Value) -> bool:
        between = TEXT.sub(r"\1", self._text[first.end : second.start])
        if len(between) > 80 or not (joint := _JOINT.fullmatch(between)):
            return False
        if "=" in first.text + second.text + between:  # "2x = 36, or x = 18" is working
            return first.text.partition("=")[0] == second.text.partition("=")[0]
        word = next(_NEXT_WORD.finditer(self._mask, second.end))[1]
        if joint["unit"] and word and joint["unit"].rstrip("s") != word.rstrip("s"):
            return False  # "120 minutes, or 2 hours"
        if re.search(r"\b(?:or|vs|versus)\b", between, _FLAGS):
            return True
        is_plain = all(each.is_boxed or number_in(tidied(each.text)) for each in (first, second))
        if second.is_boxed:  # "from 3 to \boxed{18}"
            return first.is_boxed
        return is_plain and "(" not in between and not ("to" in between and word)

    def _after(self, value: _Value) -> list[_Value]:
        """What a later sentence offers instead, as "Wait, it is 20" does."""
        end = self._sentence_at(value.start)[1]
        rivals: list[_Value] = []
        has_wavered = False
        for start, stop in self._sentences(value.end)[:MOST_ANSWERS]:
            said = self._mask[start:stop]
            has_wavered |= bool(_SECOND_THOUGHT.search(said))
            if start >= end and not rivals and (bare := self._bare(start, stop)):
                is_next = not re.search(r"\w", self._mask[end:start])
                rivals += [bare] if is_next or has_wavered else []
            elif has_wavered and not re.search(r"=|\bnot\b", said):
                rivals += filter(None, [self._conclusion(start, stop)])
        return rivals[-1:]

    def _bare(self, start: int, end: int) -> _Value | None:
        """The number that a sentence consists of."""
        values = self._values(start, end)
        is_bare = len(values) == 1 and number_in(tidied(self._text[start:end].strip(_EDGES)))
        return values[0] if is_bare and len(self._mask[start:end].split()) <= 2 else None

    def _values(self, start: int, end: int) -> list[_Value]:
        """The boxes of a sentence, and the stretches between its words."""
        values, end = [], min(end, start + LONGEST_SENTENCE)
        for gap in [*_BREAK.finditer(self._mask, start, end), None]:
            stop = gap.start() - bool(gap["box"]) if gap else end
            if value := self._value(start, stop):
                values.append(value)
            if gap:
                values += [self._boxes[stop]] if gap["box"] and stop in self._boxes else []
                start = gap.end()
        return values

    def _value(self, start: int, end: int) -> _Value | None:
        stretch = self._text[start:end]
        if not re.search(r"\d|\\[a-z]{2}" if self._is_numeric else r"[^\W_]", stretch):
            return None
        start += len(stretch) - len(stretch.lstrip(_EDGES.replace(".", "")))
        text = self._text[start:end].rstrip(_EDGES + "([?")
        text = text if "(" in text or "[" in text else text.rstrip(")")
        aside = re.fullmatch(r"(.*\d[$*]*) \(.*", text)
        if aside and number_in(tidied(aside[1])):  # "18 (9 * 2)"
            text = aside[1]
        end = start + len(text)
        scale = re.match(r" (?:hundred|thousand|[mb]illion|percent)\b", self._text[end : end + 12])
        return _Value(text + (scale[0] if scale else ""), start, end)

    def _sentences(self, start: int) -> list[tuple[int, int]]:
        found = _SENTENCE.finditer(self._mask, start)
        return [each.span() for each in found if re.search(rf"[\w{BOX}{FORMULA}]", each[0])]

    def _sentence_at(self, position: int) -> tuple[int, int]:
        start = max(position - LONGEST_SENTENCE // 2, 0)
        start = max(start, self._mask.rfind("\n", start, position))
        for sentence in _SENTENCE.finditer(self._mask, start, position + LONGEST_SENTENCE):
            if sentence.end() > position:
                return sentence.span()
        return position, position


def _masked(formula: re.Match[str]) -> str:
    """One that holds a box stays open, so that a rival beside the box is seen."""
    if BOX in formula[0] or re.fullmatch(r"\\text\{ ?or ?\}", formula[0]):
        return re.sub(r"\\text\{ ?or ?\}", lambda word: "or".center(len(word[0])), formula[0])
    return FORMULA * len(formula[0])


def _has_formula(masked: str) -> bool:
    return FORMULA in masked or "\\" in masked

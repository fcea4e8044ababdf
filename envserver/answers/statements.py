"""Finds the short answer that a reply in prose commits to."""

import re

_FLAGS = re.IGNORECASE | re.MULTILINE
_SENTENCE_END = r"(?<=[^\W\d][^\W\d][.!?])\s+|(?<=[\d*)\]}\"'][.!?])\s+|\n"
_SENTENCE = rf"(?:(?!{_SENTENCE_END}).){{1,500}}"
_MARK = re.compile(
    r"<(?:final_)?answer>([^<]{1,2000})(?:</\w+>)?"
    r"|\\boxed\{((?:[^{}]|\{[^{}]{0,200}\}){1,200})\}"
    r"|(?:\b(?<!I have the )answer(?: to (?:the|your|this) question)?(?:[*_\"]{0,2} ?[:=]"
    r"| (?:is|was|would be)\b(?! (?:supported|based|confirmed)\b):?)"
    rf"|^[#* ]{{1,8}}(?:final )?answer\**$)"
    rf"[\s*_]{{0,20}}+(?![$\\(\[\s]{{0,9}}boxed|<)({_SENTENCE})",
    _FLAGS,
)
_CONCLUSION = re.compile(r"\W*(?:so|therefore|thus|hence|in (?:conclusion|summary))\b", _FLAGS)
_BOLD = re.compile(r"\*\*([^*\n]{1,200}?)(?<!:)\*\*(?!:)")
_MARKUP = re.compile(r"\\(?:text|math)\w{0,4}|\\[()\[\],; ]|[{}*`]|</?\w{1,20}>")
_JOINT = re.compile(r"[\W\d]*(?:(?:or|and)\W*)?", _FLAGS)
_CONTRAST = re.compile(r"(?<=\w)(?:,| \(| and| but) ?(?:and )?not\b[^.\n)]*", _FLAGS)
_HEDGE = (
    r"maybe|perhaps|possibly|alternatively|either|unsure|uncertain|candidates?|guess"
    r"|(?:might|may|could)(?: also)? be|not (?:sure|certain)"
    r"|(?:is|was|be) (?:wrong|incorrect|false)"
)
_DOUBT = re.compile(
    rf"\b(?:{_HEDGE}|or|vs|not|never|cannot|neither|nor|except|(?:other|rather) than|instead of"
    r"|anything but|unlikely|unable)\b|n['\u2019]t\b",
    _FLAGS,
)
_SECOND_THOUGHT = re.compile(
    rf"\b(?:{_HEDGE})\b|(?:^|[.!?] )\W{{0,9}}(?:or|no(?! other)|wait)\b", _FLAGS
)
# Short, like a candidate, but none: a cheer, a heading, a confidence, or an item's number.
_FILLER = re.compile(
    r"(?:^|(?<=[.!] ))(?:perfect|great|excellent|sure|certainly|good luck)!"
    r"|^[#* ]{0,8}(?:explanation|reasoning|evidence)[* ]{0,8}$"
    r"|^[* ]{0,4}confidence[*: ]{1,6}(?:high|\d{1,3} ?%)[*. ]{0,4}$|^ {0,8}\d[.)] (?=\S)",
    _FLAGS,
)
_WORD = re.compile(r"\w")
_SMALL_WORD = re.compile(r"\b(?:a|an|the|is|was|it|i|this|that|of|in|to|you|thanks|done)\b", _FLAGS)
MOST_CHARACTERS = 20_000


def stated_answer(answer: str) -> str:
    """The words that give the answer, or nothing if they hedge or deny it.

    They are what the reply marks as its answer, or else all of it. A list of candidates stays
    whole, so the caller must see that the words name no rival.
    """
    text = _FILLER.sub("", answer[-MOST_CHARACTERS:].replace("\r", ""))
    statement, rest = _marked(text)
    is_cut = len(answer) > MOST_CHARACTERS and statement == text
    for sentence in filter(_WORD.search, re.split(_SENTENCE_END, rest)):
        if not _is_bare(sentence):
            break
        statement += f"\n{sentence}"
    statement = _CONTRAST.sub("", _MARKUP.sub("", statement))
    is_doubtful = _DOUBT.search(statement) or _SECOND_THOUGHT.search(rest)
    return "" if is_doubtful or is_cut else statement.strip()


def _marked(text: str) -> tuple[str, str]:
    """The statement, and what follows it."""
    if marks := list(_MARK.finditer(text)):
        first = len(marks) - 1
        while first and _JOINT.fullmatch(text, marks[first - 1].end(), marks[first].start()):
            first -= 1
        lead = re.split(_SENTENCE_END + "|,", text[: marks[first].start()])[-1]
        said = "\n".join(mark[mark.lastindex or 0] for mark in marks[first:])
        return "" if _DOUBT.search(lead) else said, text[marks[-1].end() :]
    sentences = list(filter(str.strip, re.split(_SENTENCE_END, text)))
    if len(sentences) < 2:
        return text, ""
    emphasized = [each for each in sentences if _BOLD.search(each)]
    concluding = [each for each in sentences if _CONCLUSION.match(each)]
    opening = sentences[:1] if _is_bare(sentences[0]) else []
    if chosen := concluding[-1:] or (emphasized if len(emphasized) == 1 else opening):
        return chosen[0], text.partition(chosen[0])[2]
    return text, ""


def _is_bare(sentence: str) -> bool:
    """Like an item of a list, and unlike a sentence or a heading."""
    words = sentence.strip(" *")
    is_heading = words.startswith("#") or words.endswith(":")
    return len(words.split()) <= 3 and not is_heading and not _SMALL_WORD.search(words)

"""Takes the pages that a reply cites out of it."""

import re

_NUMBER = r"\b[0-9]{4,9}\b"
_LABEL = r"\b(?:sources?|citations?|references?|(?<![0-9] )pages?)(?: used| cited| consulted)?"
# To the end of its sentence, and then each line that is an item.
_LIST = re.compile(
    rf"{_LABEL}(?:[*_\"]{{0,2}} ?:|[*_]{{0,2}}$)[*_\s]{{0,9}}+"
    r"(?P<line>(?![-*\u2022] |[0-9]\. )(?:(?!\. [A-Z][a-z]++ [a-z]|</|[Aa]nswer\b).)*)?"
    rf"(?P<items>(?:\s{{0,9}}^[ \t]*+(?:[-*\u2022\[0-9]|page|http)(?=.*?{_NUMBER}).*+)*)"
    r"|<(?:source|citation)s?>(?P<tagged>[^<]*+)",
    re.IGNORECASE | re.MULTILINE,
)
_NUMBERS = rf"{_NUMBER}(?:[\[\], ;&]{{1,4}}(?:and )?\[?{_NUMBER})*"
_IN_PASSING = re.compile(rf"(?:{_LABEL}\W{{1,4}}|\[){_NUMBERS}\]?|https?://[^\s)]*+", re.IGNORECASE)
_DESCRIPTION = re.compile(r"\((?!page|http)[^\W\d][^()\n]*+\)", re.IGNORECASE)


def take_apart(reply: str) -> tuple[str, set[int]]:
    """The reply without its citations, and the pages. A list of sources outweighs mentions."""
    lists = [each for each in _LIST.finditer(reply) if re.search(_NUMBER, each[0])]
    if lists:
        line, items, tagged = lists[-1].groups("")
        # What follows an item's number may hold a year.
        firsts = (re.findall(_NUMBERS, item)[:1] for item in items.split("\n"))
        citing = [_DESCRIPTION.sub("", line), tagged, *map("".join, firsts)]
    else:
        citing = _IN_PASSING.findall(reply)
    rest = _LIST.sub(lambda each: "\n" if re.search(_NUMBER, each[0]) else each[0], reply)
    return _IN_PASSING.sub("", rest), set(map(int, re.findall(_NUMBER, " ".join(citing))))

"""Whether a reply gives the right answer, and no rival to it."""

import re
import unicodedata
from collections.abc import Iterable

from envserver.toolkit import stated_answer
from envserver_research.question import Case

# A word, a number with its decimals, or a symbol that tells two names apart, as in C++.
_TOKEN = re.compile(r"[0-9]+(?:\.[0-9]+)?|[^\W_0-9]+|(?<=[^\W_]|\+)[+#]")
_THOUSANDS = re.compile(r"(?<=[0-9]),(?=[0-9]{3}\b)")
_ARTICLES = ("a", "an", "the")
_ITEM_END = re.compile(r"[,;/|&\n]|[.!?](?!\d)|\band\b")
# They stand for the right answer and for a supporting page's title, which may hold any word.
RIGHT, TITLE = "Rightanswer", "Pagetitle"
_PLAIN_TEXT = """
    a about according after also an and answer approximately are as at based be because been being
    both by called did do does during final following for found from had has have he hence her here
    his however i in into is it its known named now of on page pages per s see she since so source
    sources than that the their them then there therefore these they this thus title titled to total
    under via was we were when where which while who whose with
"""
_PLAIN = frozenset(_PLAIN_TEXT.split())


def is_right_answer(question: str, case: Case, reply: str) -> bool:
    if _normalized(reply) in map(_normalized, case.answers):
        return True
    if (verdict := _normalized(case.answers[0])) in ("yes", "no"):
        first, *rest = re.split(r"[,.;:!\n(\u2014]| - ", _after_label(reply), maxsplit=1)
        said = set(re.findall(r"\b(?:yes|no|maybe)\b(?! \w)", "".join(rest).lower()))
        return _normalized(first) == verdict and said <= {verdict}
    names = {page.title.partition(" (")[0]: TITLE for page in case.evidence}
    names |= dict.fromkeys(case.answers, RIGHT)
    statement = stated_answer(_with_stand_ins(reply, names))
    if RIGHT in _with_stand_ins(question, names):
        # The question offers a choice, so it is not enough to be named.
        statement = statement.partition(" than ")[0].replace(TITLE, "a Rival")
    elif statement.startswith(
        (f"{TITLE}, a ", f"{TITLE}, an ")
    ):  # the subject, and then a description of it
        statement = statement.removeprefix(TITLE)
    return RIGHT in statement and not _has_rival(statement, question, case)


def _has_rival(statement: str, question: str, case: Case) -> bool:
    """Another number beside a number, another name beside a name, or a list."""
    given = _PLAIN | set(_words(question.casefold()))
    facts = _words(" ".join(text for page in case.evidence for text in page.paragraphs))
    names = {word.casefold() for word in facts if word.istitle()}.difference(facts)
    is_number = case.answers[0][:1].isdigit()
    for item in _ITEM_END.split(statement):
        words = _words(item)
        is_phrase = any(word.casefold() in given - {"the", "a"} for word in words)
        for place, word in enumerate(words):
            if word == RIGHT or word.casefold() in given:
                continue
            if word[0].isdigit():
                is_rival = is_number or not is_phrase
            elif is_number or word == TITLE:
                is_rival = not (is_phrase or (is_number and RIGHT in words))
            elif _describes(words, place):
                is_rival = False
            else:
                is_name = word.casefold() in names or (place > 0 and word[0].isupper())
                is_rival = is_name or not (is_phrase or TITLE in words)
            if is_rival:
                return True
    return False


def _describes(words: list[str], place: int) -> bool:
    """It is a part of a description such as "a Danish writer", which names no candidate."""
    is_description = len(words) > 2 and words[0] in ("a", "an") and words[-1].islower()
    return is_description and RIGHT not in words and (words[place].islower() or place == 1)


def _with_stand_ins(text: str, names: dict[str, str]) -> str:
    text = _plain(text)
    # The longest first, since one may hold another.
    for name in sorted(names, key=len, reverse=True):
        tokens = _without_articles(_words(name.casefold()))
        pattern = r"(?:[^\w\n]{1,3}(?:the |an? )?)?".join(map(re.escape, tokens))
        if tokens:
            whole = rf"(?<![^\W_])(?<![0-9]\.){pattern}(?![^\W_]|[+#]|\.[0-9])"
            text = re.sub(whole, names[name], text, flags=re.IGNORECASE)
    return text


def _after_label(reply: str) -> str:
    return re.split(r"(?i)answer(?: is\b|[*]{0,2}:|>)|\\boxed", reply)[-1].lstrip(" *:\n")


def _normalized(answer: str) -> str:
    """Without case, accents, punctuation, spaces and articles, unless that leaves nothing."""
    folded = answer.casefold().removesuffix("</answer>")
    return "".join(_without_articles(_words(folded))) or _plain(folded).strip(" .\n")


def _without_articles(words: list[str]) -> Iterable[str]:
    return [word for word in words if word not in _ARTICLES] or words


def _words(text: str) -> list[str]:
    return _TOKEN.findall(_plain(text))


def _plain(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", _THOUSANDS.sub("", text))
    return "".join(each for each in decomposed if not unicodedata.combining(each))

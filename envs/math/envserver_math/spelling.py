"""Reduces an answer to one spelling, and reads plain numbers. Nothing here evaluates anything."""

import re
from dataclasses import dataclass
from fractions import Fraction

BRACED = r"(?:[^{}]|\{[^{}]{0,200}\}){0,200}"
TEXT = re.compile(rf"\\(?:text(?:bf|it|rm|normal)?|math(?:rm|bf)|mbox|boxed) ?\{{({BRACED})\}}")
_SYMBOLS = str.maketrans(
    {"\u2212": "-", "\u2013": "-", "\u00d7": "\\times ", "·": "\\cdot ", "π": "\\pi "}
    | {"°": "^\\circ", "∞": "\\infty ", "≈": "\\approx ", "~": " ", "√": "sqrt", "²": "^2"}
    | {"³": "^3", "±": "\\pm ", "≤": "\\le ", "≥": "\\ge ", "\u222a": "\\cup "}
)
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r",\\! ", ","),
        (r"(\\\\)\[[\d.]+(?:pt|ex|em|mm)\]", r"\1"),
        (r"(\\\\)|\\[()\[\]!]|\\?[$€£¥₹`]|\\displaystyle|\\(?:left|right)(?![a-z])\.?", r"\1"),
        (r"(\\\\)|\\[,;: ]|\\q?quad", r"\1 "),
        (r"\{,\}", ","),
        (r"\\[dt]frac", r"\\frac"),
        (r"(?<![\\a-z])sqrt ?(?:\(([^()]{1,99})\)|(\d+))", r"\\sqrt{\1\2}"),
        (r"(?<![\\a-z])pi\b", r"\\pi"),
        (r"(?<=[\w)]) ?\*\* ?(?=\d)", "^"),
        (r"\*\*", ""),
    ]
]
_CONJUNCTION = re.compile(r",? ?\b(?:or|and)\b ?")
_INTEGER = r"[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d{0,2}(?: \d{3})+|\d+"
_UNIT = (
    r"(?!(?:squared|cubed|factorial|times \w|sqrt|plus|minus|more|less|least|most)\b)"
    r"(?:[a-z]{4,}|[ckm]m|[km]g|ml|ft|in|yd|mi|lbs?|oz|hrs?|min|sec|mph|kph|per|sq|usd|[gmk]b|day)"
)
_NOT_A_UNIT = r"(?:i|e|\\?pi|halves|thirds|fourths|fifths|tenths)\b"
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?) ?(?:(?P<digits>(?:{_INTEGER})(?:\.\d+)?(?:e[-+]?\d\d?)?|\.\d+)"
    r"|(?:(?P<whole>\d+)(?: |(?=\\)))?(?P<fraction>\d+ ?/ ?\d+"
    r"|\\frac ?(?:\{-?\d+\}|\d) ?(?:\{\d+\}|\d)))"
    r"(?P<percent> ?(?:\\?%|percent))?(?: ?\^\{?\\circ\}?(?: ?[CF])?)?"
    rf"(?! ?(?:\\text\{{)?{_NOT_A_UNIT})"
    rf"(?P<unit>(?: ?\\text\{{[a-z ./-]+\}}| ?{_UNIT}\b(?:[ /][a-z]+){{0,4}}| [mgl]\b(?:/s)?"
    r"|/[a-z]{3,}|st|nd|rd|th)"
    r"(?:\^\{?[23]\}?)?)?",
    re.IGNORECASE | re.ASCII,
)
_FRACTION_PART = re.compile(r"\{(-?\d+)\}|(\d)")
_SCALES = {"hundred": 10**2, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_WRAPPED_UNIT = re.compile(
    rf"(?<=[\w}})]) ?\\text\{{(?!{_NOT_A_UNIT})[^{{}}]*\}}(?:\^\{{?[23]\}}?)?"
)
_GAP_IN_DIGITS = re.compile(r"(?<=\d) (?=\d)")
MOST_CHARACTERS = 1000
# So many decimal places may stand for a fraction. Those after the most are a float's noise.
FEWEST_PLACES, MOST_PLACES = 6, 12


@dataclass(frozen=True)
class Number:
    value: Fraction
    is_percentage: bool = False
    places: int = 0

    def equals(self, other: "Number") -> bool:
        """As in math-verify, 50% is both 50 and 0.5. But 200% is not 2: it would be two guesses."""
        own, others = self.value, other.value
        if self.is_percentage != other.is_percentage and own != others:
            own, others = (own / 100, others) if self.is_percentage else (own, others / 100)
            if own > 1 and own.denominator == 1:
                return False
        if rounded := [each.places for each in (self, other) if each.places >= FEWEST_PLACES]:
            error = Fraction(1, 2 * 10 ** min(*rounded, MOST_PLACES))
            return abs(own - others) <= min(abs(own) / 10**4, error)
        return own == others


def tidied(answer: str) -> str:
    """Without delimiters, currency, spacing and emphasis. Alternatives become a list."""
    text = " ".join(answer.translate(_SYMBOLS).split())
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    text = TEXT.sub(_unwrapped, text)
    text = _CONJUNCTION.sub(", ", " ".join(text.split()))
    return text.strip(" *_\"'").rstrip(" .,;")


def _unwrapped(text: re.Match[str]) -> str:
    """Only a unit stays wrapped, so that no rival can pass for one."""
    is_unit = text.start() and not re.search(r"\d|\b(?:or|and)\b", text[1])
    return f"\\text{{{text[1].strip()}}}" if is_unit else f" {text[1]} "


def without_units(text: str) -> str:
    """math-verify would drop all from the first `\\text` on, and with it any rival."""
    return TEXT.sub(r" \1", _WRAPPED_UNIT.sub("", text))


def squeezed(text: str) -> str:
    """For comparing two tidied spellings."""
    text = TEXT.sub(r"\1", text)
    if re.fullmatch(r"\(?[A-Za-z]\)|[A-Za-z ]{3,}|[Nn][Oo]", text):  # a choice, or a word
        text = text.strip("()").capitalize()
    return re.sub(r"(?<=[_^])\{(\w)\}", r"\1", re.sub(r"(?<!\d) | (?!\d)", "", text))


def number_in(text: str, problem: str = "") -> Number | None:
    """The tidied text as a number, if it is one, with or without a unit."""
    if len(text) > MOST_CHARACTERS or not (found := _NUMBER.fullmatch(text)):
        return None
    digits, fraction = found["digits"] or "", found["fraction"]
    if fraction:
        parts = fraction.split("/") if "/" in fraction else _FRACTION_PART.findall(fraction)
        above, below = (int("".join(part)) for part in parts)
        if not below:
            return None
        value = int(found["whole"] or 0) + Fraction(above, below)
    else:
        value = Fraction(re.sub("[, ]", "", digits))
    for word, scale in _SCALES.items():
        # A problem that speaks of millions may want its answer in them.
        if word in (found["unit"] or "") and word not in problem:
            value *= scale
    places = len(digits.partition(".")[2])
    return Number(-value if found["sign"] == "-" else value, bool(found["percent"]), places)


def is_run_of_numbers(text: str) -> bool:
    """Such as `0 18`, which math-verify would add up."""
    return bool(_GAP_IN_DIGITS.search(text)) and bool(re.fullmatch(r"[-\d. ]+", text))

"""What a cell means whichever type of file held it: CSV has only text, the others have types."""

import ast
import contextlib
import decimal
import hashlib
import io
import json
import math
import re
import tokenize
import warnings
from collections.abc import Mapping
from typing import Self, TypeVar

T = TypeVar("T")

# Narrower than "starts with a bracket", which prose and code may do too.
_NESTED_VALUE_START = re.compile(r"""\s*(\[\s*["'\[\]{\d]|\{\s*["'}])""")
# Three digits after the comma could be thousands, so those are not guessed at.
_DECIMAL_COMMA = re.compile(r"\s*-?\d+,(\d{1,2}|\d{4,})\s*")
_MAYBE_THOUSANDS = re.compile(r"\s*-?[1-9]\d{0,2}\.\d{3}\s*")
_MAYBE_NUMBER = re.compile(r"\s*+[\d_.,eE+-]++\s*+")
# Converting takes time by the square of the length.
MAX_DIGITS = 100_000


class LongInteger(int):
    """One of more digits than Python will read or print, as APPS and TACO have."""

    _digits: str

    def __new__(cls, digits: str) -> Self:
        number = super().__new__(cls, decimal.Decimal(digits))
        number._digits = digits
        return number

    def __repr__(self) -> str:
        return self._digits


def _integer(digits: str) -> int:
    if len(digits) > MAX_DIGITS:
        raise ValueError(f"an integer has over {MAX_DIGITS} digits")
    try:
        return int(digits)
    except ValueError:
        return LongInteger(digits)


_DECODER, _LONG_DECODER = json.JSONDecoder(), json.JSONDecoder(parse_int=_integer)


def decode_json(text: str, start: int = 0) -> tuple[object, int]:
    """The value that starts there, and where it ends."""
    try:
        return _DECODER.raw_decode(text, start)
    except json.JSONDecodeError:
        raise
    except ValueError:
        return _LONG_DECODER.raw_decode(text, start)


def is_blank(value: object) -> bool:
    """Whether this is one of the ways in which files say "no value"."""
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or (isinstance(value, float) and math.isnan(value))


def as_text(value: object) -> str | None:
    """Text as it is and a number as its digits. None for anything else."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    # A column of whole numbers becomes floats as soon as it has a gap.
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def as_number(value: object) -> float | None:
    """A finite number, also from text. None for anything else."""
    text = as_text(value) or ""
    if not _MAYBE_NUMBER.fullmatch(text):
        return None
    try:
        number = float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def has_decimal_comma(value: object) -> bool:
    return isinstance(value, str) and _DECIMAL_COMMA.fullmatch(value) is not None


def may_have_thousands_point(value: object) -> bool:
    return isinstance(value, str) and _MAYBE_THOUSANDS.fullmatch(value) is not None


def unpack(value: object, *, long_integers: bool = True) -> object:
    """The list or object that a text spells in JSON or Python; any other value as it is.

    Raises `ValueError` if the text starts like one and is not.
    """
    if not isinstance(value, str) or not _NESTED_VALUE_START.match(value):
        return value
    with contextlib.suppress(json.JSONDecodeError, RecursionError):
        try:
            return json.loads(value)
        except ValueError as error:
            if isinstance(error, json.JSONDecodeError) or not long_integers:
                raise
            return _LONG_DECODER.decode(value)
    try:
        with warnings.catch_warnings(action="ignore"):
            return printable(ast.literal_eval(_separate_strings(value.strip())))
    except (SyntaxError, tokenize.TokenError, TypeError, RecursionError, MemoryError) as error:
        raise ValueError(str(error)) from error


def printable(value: T) -> T:
    """Raises `ValueError` if it holds a number of more digits than Python will print.

    Only decimal ones are refused as they are read, and Python and TOML have hexadecimal ones too.
    """
    repr(value)
    return value


def _separate_strings(literal: str) -> str:
    """Put commas into NumPy's `['a' 'b']`, which pandas writes and Python would read as `ab`."""
    words: list[str] = []
    previous_type = None
    for token in tokenize.generate_tokens(io.StringIO(literal).readline):
        if token.type == tokenize.NL:
            continue
        if token.type == previous_type == tokenize.STRING:
            words.append(",")
        words.append(token.string)
        previous_type = token.type
    return " ".join(words)


def fingerprint(cells: Mapping[str, object]) -> str:
    """A hash of a row's content that ignores the order of its columns and the type of its file."""
    content = json.dumps(_canonical(dict(cells)), sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()[:16]


def _canonical(value: object) -> object:
    if isinstance(value, str) and _NESTED_VALUE_START.match(value):
        with contextlib.suppress(ValueError):
            value = unpack(value, long_integers=False)  # such a text has always counted as text
    if isinstance(value, dict):
        # Parquet and CSV give every row every column; JSON leaves the empty ones out.
        return {str(key): _canonical(item) for key, item in value.items() if not is_blank(item)}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    if (number := as_number(value)) is not None:
        # Floats cannot tell long integers apart, so those keep their digits.
        return number if abs(number) < 2**53 else str(value).strip()
    text = str(value).replace("\r\n", "\n").strip()
    return text.lower() if text[:6].lower() in ("true", "false") else text

"""Whether a cell has the value of the same cell in a user's answer workbook."""

import math
import re

from envserver_office.checks.base import Cell
from envserver_office.files import Value

SECOND = 1 / 86_400
# With a leading zero or plus, or more digits than a spreadsheet keeps, it is a code.
_DECIMAL = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:\.(\d+))?", re.ASCII)
_LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]{0,99}\]|general|am/pm|a/p')


def is_alike(found: Value, answer: Cell) -> bool:
    """Rounding and float noise pass. The answer's number format tells what kind of number it is."""
    wanted = answer.value
    if isinstance(found, bool) or isinstance(wanted, bool):
        return found is wanted
    if isinstance(wanted, int | float):
        if isinstance(found, str) and _DECIMAL.fullmatch(found.strip()):
            found = float(found)
        shown = _LITERALS.sub("", answer.number_format.lower()).partition(";")[0]
        is_near = _is_same_time if re.search("[ymdhs]", shown) else _is_same_number
        return isinstance(found, int | float) and is_near(found, wanted, shown)
    if isinstance(found, int | float):
        return isinstance(wanted, str) and _spells(wanted.strip(), found)
    return (found or "") == (wanted or "")


def _spells(text: str, number: float) -> bool:
    """A spreadsheet makes a number of such a text as it is typed."""
    if not (digits := _DECIMAL.fullmatch(text)):
        return False
    places = len(digits[1] or "")
    return is_noise(number, float(text)) or (places > 1 and _rounds(number, float(text), places))


def _is_same_time(found: float, wanted: float, shown: str) -> bool:
    """To the second, or without the parts that the answer does not show."""
    if abs(found - wanted) <= SECOND / 2 / 10 ** (_places_in(shown) or 0):
        return True
    if "s" in shown:
        return False
    unit = 60 * SECOND if "h" in shown or "[m" in shown else 1
    start = (wanted + SECOND / 2) // unit * unit
    nearest = (wanted + unit / 2) // unit * unit if unit < 1 else start
    return min(abs(found - start), abs(found - nearest)) <= SECOND / 2


def _is_same_number(found: float, wanted: float, shown: str) -> bool:
    if is_noise(found, wanted):
        return True
    is_percent, places_shown = "%" in shown, _places_in(shown)
    if places_shown is not None and is_percent:
        places_shown += 2
    least = max(2, places_shown or 0)
    if places_shown == 2 and not is_percent:  # an amount, which counts to the cent
        return _rounds(found, wanted, 2)
    if _is_zero(wanted, shown):
        return abs(found) < 1e-9
    # Three significant digits, and two decimals, of the percentage if it is one.
    places = max(least, 2 - math.floor(math.log10(abs(wanted))), 4 * is_percent)
    if _rounds(found, wanted, places):
        return True
    # Either may have been rounded further, as long as that leaves two digits or those on show.
    return any(
        is_noise(short, round(short, fewer))
        and (abs(short) >= 10 ** (1 - fewer) or (fewer == places_shown and short != 0))
        and _rounds(long, short, fewer)
        for long, short in [(wanted, found), *([] if is_percent else [(found, wanted)])]
        for fewer in range(least, places)
    )


def _rounds(number: float, rounded: float, places: int) -> bool:
    return abs(number - rounded) <= 0.500001 * 10.0**-places


def is_noise(first: float, second: float) -> bool:
    """A spreadsheet keeps 15 digits, and every digit of a whole number such as an id counts."""
    if first % 1 == second % 1 == 0 and abs(second) < 1e16:
        return first == second
    return math.isclose(first, second, rel_tol=1e-14)


def _is_zero(number: float, shown: str) -> bool:
    """Also what is left of 0.1 + 0.2 - 0.3. It has many digits, and 1e-12 or 6.626e-34 has few."""
    is_residue = abs(number) < 1e-9 and not is_noise(float(f"{number:.10e}"), number)
    return number == 0 or (is_residue and "e" not in shown)


def _places_in(shown: str) -> int | None:
    """None for a format that does not fix them."""
    if "0" not in shown or "e" in shown:
        return None
    return len(decimals[1]) if (decimals := re.search(r"\.(0{1,30})", shown)) else 0

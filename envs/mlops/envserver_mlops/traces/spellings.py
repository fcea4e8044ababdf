"""What a number or a date may mean, in each of the conventions that spreadsheets follow."""

import contextlib
import math
import re
from datetime import date, datetime, time
from functools import lru_cache

POINT, COMMA = "decimal point", "decimal comma"
DAY_FIRST, MONTH_FIRST = "day first", "month first"

_SPACES = " \u00a0\u202f\u2009'\u2019"
_NUMBERS = {
    convention: re.compile(
        rf"(?P<whole>[+-]?(?:[1-9]\d{{0,2}}(?:[{group}{_SPACES}]\d{{3}})+|\d*))"
        rf"(?:[{mark}](?P<fraction>\d*))?(?P<exponent>[eE][+-]?\d+)?"
    )
    for convention, mark, group in ((POINT, ".", ","), (COMMA, ",", "."))
}
_ELAPSED = re.compile(r"(?:(\d{1,4})-)?(\d{1,6}):([0-5]\d):([0-5]\d(?:[.,]\d+)?)")
_MOMENT = re.compile(
    r"(?P<date>.+?)(?:(?:,?\s+|T)(?P<hour>\d{1,2})(?P<rest>(?::\d\d){1,2}(?:[.,]\d+)?)"
    r"\s*(?P<half>[AP]M)?\s*(?P<zone>Z|UTC|[+-]\d\d:?\d\d|[+-]\d\d)?)?",
    re.IGNORECASE,
)
_PLAIN_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y")
_DATES = {
    DAY_FIRST: (*_PLAIN_DATES, "%d.%m.%y", "%d-%b-%y", "%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"),
    MONTH_FIRST: (*_PLAIN_DATES, "%d.%m.%y", "%d-%b-%y", "%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"),
}


def as_numbers(text: str) -> dict[str, float]:
    """By each convention in which it is a finite number."""
    numbers = {}
    for convention, pattern in _NUMBERS.items():
        found = pattern.fullmatch(text)
        if found and (found["whole"].lstrip("+-") or found["fraction"]):
            whole = re.sub(r"[^\d+-]", "", found["whole"])
            number = float(f"{whole}.{found['fraction'] or 0}{found['exponent'] or ''}")
            if math.isfinite(number):
                numbers[convention] = number
    return numbers


def as_elapsed_minutes(text: str) -> float | None:
    """From `1:30:00` or Slurm's `2-01:30:00`. `1:30` is hours to some and minutes to others."""
    if not (found := _ELAPSED.fullmatch(text)):
        return None
    days, hours, minutes, seconds = (float(part.replace(",", ".")) for part in found.groups("0"))
    return (days * 24 + hours) * 60 + minutes + seconds / 60


def as_moments(text: str) -> dict[str, datetime]:
    """By each convention in which it is a date, with or without a time."""
    if not (found := _MOMENT.fullmatch(text.upper())):
        return {}
    hour = int(found["hour"] or 0)
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"] == "PM")
    zone = (found["zone"] or "").replace("UTC", "Z")
    try:
        clock = time.fromisoformat(f"{hour:02}{found['rest'] or ':00'}{zone}")
    except ValueError:
        return {}
    days = {convention: _as_date(found["date"], convention) for convention in _DATES}
    return {convention: datetime.combine(day, clock) for convention, day in days.items() if day}


@lru_cache(maxsize=4096)  # strptime is slow, and a trace has few different days
def _as_date(text: str, convention: str) -> date | None:
    for form in _DATES[convention]:
        with contextlib.suppress(ValueError):
            return datetime.strptime(text, form).date()
    return None

"""How the templates show values."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from envserver.sandbox.limits import KIB
from envserver_protocol.text import head_and_tail

MOST_SHOWN_BYTES = 64 * KIB


def number(value: float | None) -> str:
    if value is None:
        return "\N{EN DASH}"
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 1000 else f"{value:.3g}"


def signed(value: float) -> str:
    return f"{value:+.3f}"


def percent(share: float | None) -> str:
    return number(None) if share is None else f"{share:.0%}"


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}"


def text(value: object) -> str:
    whole = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return head_and_tail(whole, MOST_SHOWN_BYTES)


def link(page: str, /, *given: dict[str, object], **more: object) -> str:
    query = {key: value for each in (*given, more) for key, value in each.items()}
    return f"{page}?{urlencode({key: value for key, value in query.items() if value is not None})}"


FILTERS: dict[str, Callable[..., Any]] = {
    each.__name__: each for each in (number, signed, percent, moment, text, link)
}

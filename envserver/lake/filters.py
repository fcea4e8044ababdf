"""Which episodes are meant."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, FiniteFloat, ValidationError
from pydantic_core import to_json

from envserver.lake.errors import LakeError, require_type
from envserver.lake.sql import all_of, literal
from envserver_protocol.problems import describe_problems
from envserver_protocol.replies import ErrorType

ErrorKind = Literal[ErrorType, "nonzero_exit", "out_of_memory"]
Result = Literal["passed", "failed", "unscored"]
Ending = Literal["submitted", "truncated", "error", "abandoned"]
# Labels that mark an episode as no policy's own attempt, or as one that training rolled back.
ASIDE = ("check", "replay_of", "superseded")

_COLUMNS = {"version": "environment_version", "task": "task_id", "kind": "task_kind"}
_EQUAL = (
    *("environment", "version", "task", "kind", "split", "model", "run"),
    *("status", "result", "cause"),
)
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _as_time(given: object) -> object:
    try:
        if isinstance(given, str) and (age := re.fullmatch(r"(\d+(?:\.\d+)?)([smhdw])", given)):
            given = timedelta(**{_UNITS[age[2]]: float(age[1])})
        if isinstance(given, timedelta):
            return datetime.now(UTC) - given
        time = given if isinstance(given, datetime) else datetime.fromisoformat(str(given))
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError(
            "give a time such as 2026-12-25T14:00, or an age such as 12h or 30d"
        ) from None


Time = Annotated[datetime, BeforeValidator(_as_time)]


class Filter(BaseModel):
    """An episode must meet all that is given."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    environment: str | None = None
    version: str | None = None
    """The environment's."""
    task: str | None = None
    kind: str | None = None
    """Of task: its id up to the last `/`, or without the number at its end."""
    split: str | None = None
    model: str | None = None
    run: str | None = None
    labels: dict[str, Any] = {}
    """A value of None asks only that the label is there."""
    status: Ending | None = None
    result: Result | None = None
    """The verifier's, whatever the reward was shaped to."""
    error: ErrorKind | None = None
    """Of any step."""
    tool: str | None = None
    """Used by any step."""
    cause: str | None = None
    min_reward: FiniteFloat | None = None
    max_reward: FiniteFloat | None = None
    since: Time | None = None
    """Of its start: a time, in UTC unless it says otherwise, or an age such as `12h`."""
    until: Time | None = None
    where: str | None = None
    """Any condition in SQL on the columns of `episodes`."""

    def __init__(self, **conditions: Any) -> None:
        try:
            super().__init__(**conditions)
        except ValidationError as error:
            raise LakeError(f"Bad filter. {describe_problems(error.errors())}.") from error


def labels_from(texts: Iterable[str]) -> dict[str, str | None]:
    """Each is NAME=VALUE, or only a NAME."""
    pairs = (text.partition("=") for text in texts)
    return {name: value if has_value else None for name, has_value, value in pairs}


def require_filter(where: object) -> None:
    require_type("where", where, Filter | None, "a Filter")


def condition_of(wanted: Filter | None) -> str:
    require_filter(wanted)
    if wanted is None:
        return "true"
    patterns = {name: f"{_COLUMNS.get(name, name)} = {{}}" for name in _EQUAL} | {
        "error": "list_contains(error_kinds, {})",
        "tool": "list_contains(tools_used, {})",
        "min_reward": "reward >= {}",
        "max_reward": "reward <= {}",
        "since": "started >= {}",
        "until": "started < {}",
    }
    given = {name: value for name in patterns if (value := getattr(wanted, name)) is not None}
    return all_of(
        *(patterns[name].format(literal(value)) for name, value in given.items()),
        *(_label_is(name, value) for name, value in wanted.labels.items()),
        f"({wanted.where}\n)" if wanted.where else "",  # the line break ends a comment
    )


def attempts(wanted: Filter | None) -> str:
    """As `condition_of`, without what is set aside unless its label is asked for."""
    require_filter(wanted)
    is_asked = wanted is not None and any(name in wanted.labels for name in ASIDE)
    return all_of(condition_of(wanted) if wanted else "", "" if is_asked else "aside IS NULL")


def label(name: str) -> str:
    """Its value as text."""
    return f"json_extract_string(labels, {literal(_pointer(name))})"


def _label_is(name: str, value: object) -> str:
    if value is None:
        return f"{label(name)} IS NOT NULL"
    text = value if isinstance(value, str) else to_json(value).decode()
    return f"{label(name)} = {literal(text)}"


def _pointer(name: str) -> str:
    return "/" + name.replace("~", "~0").replace("/", "~1")

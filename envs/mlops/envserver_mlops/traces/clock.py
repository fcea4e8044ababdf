"""Times in a trace, which are minutes or dates, as minutes from its first arrival."""

from datetime import datetime

from envserver import Row
from envserver_mlops.traces.tables import Table, Time

# As a count of days, this is in 1982.
_LEAST_SERIAL_DATE = 30_000


class Clock:
    def __init__(self, jobs: Table) -> None:
        self._origin = jobs.time(jobs.rows[0], "arrival")
        first = min(jobs.rows, key=lambda row: self.minute(jobs, row, "arrival"))
        self._origin = jobs.time(first, "arrival")
        if isinstance(self._origin, float) and self._origin >= _LEAST_SERIAL_DATE:
            raise jobs.error(
                first,
                "arrival",
                f"the first arrival, {jobs.text(first, 'arrival')}, looks like a serial date or "
                "a Unix time; format the times as dates, or give minutes from the trace's start",
            )

    def minute(self, table: Table, row: Row, field: str) -> float:
        time, origin = table.time(row, field), self._origin
        if isinstance(time, float) and isinstance(origin, float):
            return time - origin
        is_alike = _kind_of(time) == _kind_of(origin)
        if is_alike and isinstance(time, datetime) and isinstance(origin, datetime):
            return (time - origin).total_seconds() / 60
        raise table.error(row, field, f"is {_kind_of(time)}, but an arrival is {_kind_of(origin)}")


def _kind_of(time: Time) -> str:
    if isinstance(time, datetime):
        return f"a date {'with' if time.tzinfo else 'without'} a time zone"
    return "a number of minutes"

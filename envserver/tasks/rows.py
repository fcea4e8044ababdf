"""Typed access to one row of a task file."""

import difflib
import functools
import hashlib
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from envserver.sandbox.network.rules import is_granted
from envserver.tasks.cells import (
    as_number,
    as_text,
    fingerprint,
    has_decimal_comma,
    is_blank,
    may_have_thousands_point,
    unpack,
)
from envserver.tasks.columns import grading_part, kind_named
from envserver.tasks.nested import steps_of, value_at, values_beside
from envserver.tasks.records import Record, TaskFileError, normalize_name
from envserver.tasks.splits import STANDARD, split_named

ID_FIELDS = ("task_id", "id", "instance_id")
IGNORE = "ignore"
"""Given as a field, as in `--map ignore=a,b`, it names the columns to do without."""
_SPLIT_NAME = re.compile(r"\w[\w .-]{0,63}")


@dataclass(frozen=True)
class ReadOptions:
    """What holds for all rows. `TaskSource` explains most of it."""

    columns: Mapping[str, str]
    ignored: Collection[str]
    with_decimal_commas: Collection[str]
    """Columns in which 1.500 may mean 1500."""
    holdout: float
    variables: Sequence[str]
    addresses: Sequence[str]


class ColumnSurvey:
    """Learns from each row what `ReadOptions` needs to know of them all."""

    def __init__(
        self,
        given: Mapping[str, str],
        holdout: float,
        variables: Sequence[str],
        addresses: Sequence[str],
    ) -> None:
        columns = {normalize_name(name): normalize_name(to) for name, to in given.items()}
        ignored = set(map(normalize_name, given.get(IGNORE, "").split(","))) - {""}
        columns.pop(IGNORE, None)
        self._present: dict[str, None] = {}
        self._commas: set[str] = set()
        self._missing = dict(columns)
        self.options = ReadOptions(columns, ignored, self._commas, holdout, variables, addresses)

    def add(self, record: Record) -> None:
        cells = record.cells
        if not cells.keys() <= self._present.keys():
            self._present |= dict.fromkeys(cells)
        for name, cell in cells.items():
            if isinstance(cell, str) and "," in cell and has_decimal_comma(cell):
                self._commas.add(name)
        for field, column in list(self._missing.items()):
            if column in cells or value_at(cells, column) is not None:
                del self._missing[field]

    def require_mapped_columns(self, path: Path) -> None:
        for field, column in self._missing.items() if self._present else ():
            raise TaskFileError(
                f"{path}, field {field!r}: no row has the column {column!r} that it is "
                f"mapped to; the columns are {', '.join(self._present)}"
            )


class Row:
    """One row of a task file, as `TaskSource.load` hands it to a parser.

    Names match in any letter case. A null or blank value counts as absent: ask `field in row`
    before reading an optional field. Every failure is a `TaskFileError` that names the file, the
    row and the field.
    """

    def __init__(self, record: Record, options: ReadOptions) -> None:
        self.record = record
        self.unique_id: str | None = None
        """In place of an id that another row has too."""
        self.restated_by: Mapping[str, str] = {}
        """For each field that a format has put in the row, that format's name."""
        self._options = options
        self._columns = columns = options.columns
        self.own_id: str | None = None
        """Whatever other rows have. It is kept, since a hash of the row takes long."""
        self._shadowed: dict[str, object] = {}
        cells = self._mapped_cells() if columns or options.ignored else record.cells
        self._values = {field: cell for field, cell in cells.items() if not is_blank(cell)}
        self._used: set[str] = set()

    def _mapped_cells(self) -> dict[str, object]:
        columns, given = self._columns, self.record.cells
        # A mapped column is renamed, not copied, so that its old name suggests no other format.
        gone = {*columns.values(), *self._options.ignored}
        # So is a column of tests that a path leads into. Any other may still be of use as a whole.
        entered = {steps_of(path)[0] for path in columns.values() if path not in given}
        hidden = {*columns, *filter(kind_named, entered)}
        kept = {name: cell for name, cell in given.items() if name not in gone}
        self._shadowed = {name: cell for name, cell in kept.items() if name in hidden}
        cells = {name: cell for name, cell in kept.items() if name in columns or name not in hidden}
        return cells | {field: value_at(given, path) for field, path in columns.items()}

    @property
    def id_field(self) -> str | None:
        mapped = [field for field in ID_FIELDS if field in self._columns]
        for field in mapped or ID_FIELDS:
            if field in self._values:
                return field
        return None

    @property
    def id(self) -> str:
        """The `task_id`, `id` or `instance_id` field as text, or else a hash of the row."""
        if self.unique_id:
            return self.unique_id
        if self.own_id:
            return self.own_id
        if field := self.id_field:
            return self.text(field).strip()
        # A task that moves to another split is still the same task.
        split_column = self._columns.get("split", "split")
        cells = self.record.cells
        return fingerprint({name: cell for name, cell in cells.items() if name != split_column})

    def set_defaults(self, cells: Mapping[str, object]) -> None:
        """Gives it the `id`, `split` and `level` that it lacks."""
        for field in ("id", "split", "level"):
            has_one = self.id_field if field == "id" else field in self._values
            if not has_one and field not in self._columns and not is_blank(cells.get(field)):
                self._values[field] = cells[field]

    @property
    def holdout(self) -> float:
        return self._options.holdout

    @property
    def split(self) -> str:
        """The `split` field, or else `train` or `test`, as the holdout decides."""
        if "split" not in self:
            is_held_out = self.holdout and _position_in_unit_interval(self.id) < self.holdout
            return "test" if is_held_out else "train"
        name = self.text("split").strip()
        if standard := split_named(name):
            return standard
        if not _SPLIT_NAME.fullmatch(name) or _is_misspelt(name):
            raise self.error("split", f"expected train, validation or test, found {name!r:.60}")
        return name

    @property
    def stated_split(self) -> str | None:
        """As the row or its file's name gives it. Asking does not count as reading it."""
        if "split" not in self._values:
            return None
        name = (as_text(self._values["split"]) or "").strip()
        return split_named(name) or name or None

    @property
    def fields_read(self) -> Collection[str]:
        """Those that the parser has read or ignored so far."""
        return self._used

    @property
    def folder(self) -> Path:
        """Where its file lies."""
        self.record.looks_outside = True
        return Path(os.path.abspath(self.record.location.path)).parent

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of the fields that have a value, in lower case."""
        return tuple(self._values)

    def __contains__(self, field: str) -> bool:
        return normalize_name(field) in self._values

    def text(self, field: str) -> str:
        """The field as text, with its white space kept. A number gives its digits."""
        return self._as_text(field, self._value(field), expected="text")

    def texts(self, field: str) -> list[str]:
        """The field as a list of texts.

        A text that spells a list in JSON or Python gives that list. Any other is a list of one.
        """
        value = self.nested(field)
        items = value if isinstance(value, list) else [value]
        return [self._as_text(field, item, expected="text or a list of texts") for item in items]

    def nested(self, field: str) -> object:
        """The field as lists and dicts, also if it is a text that spells them in JSON or Python."""
        try:
            return unpack(self._value(field))
        except ValueError as error:
            message = 'starts like a list, but is not one; write it as ["first", "second"]'
            raise self.error(field, message) from error

    def number(self, field: str) -> float:
        """The field as a finite number."""
        value = self._value(field)
        number = as_number(value)
        if number is None:
            raise self.error(field, f"expected a number such as 2 or 2.5, found {value!r:.60}")
        name = normalize_name(field)
        has_commas = self._columns.get(name, name) in self._options.with_decimal_commas
        if has_commas and may_have_thousands_point(value):
            message = "is unclear, since other rows have a decimal comma; write it without a point"
            raise self.error(field, f"{value!r} {message}")
        return number

    def host_variable(self, name: str) -> str | None:
        """Its value, if it is set and the user has allowed it by name."""
        self.record.looks_outside = True
        return os.environ.get(name) if name in self._options.variables else None

    def allowed_hosts(self, field: str, entries: Sequence[str]) -> tuple[str, ...]:
        """For `Task.allowed_hosts`. A private address needs the user's permission."""
        try:
            refused = [each for each in entries if not is_granted(each, self._options.addresses)]
        except ValueError as error:
            raise self.error(field, str(error)) from error
        if refused:
            message = f"{refused[0]} is a private address; to let tasks reach it, give"
            raise self.error(field, f"{message} --allow-address {refused[0]}")
        return tuple(entries)

    def error(self, field: str, message: str) -> TaskFileError:
        """An error to raise, which puts the file, this row and `field` before `message`."""
        name = normalize_name(field)
        origin = f" (column {self._columns[name]!r})" if name in self._columns else ""
        if name in self.restated_by:
            origin = f" (from the format {self.restated_by[name]!r})"
        return TaskFileError(f"{self.record.location}, field {field!r}{origin}: {message}")

    def ignore(self, *fields: str) -> None:
        """Say that the task is graded rightly without these fields, despite their names."""
        self._used.update(map(normalize_name, fields))

    def unread_copy(self) -> "Row":
        """A copy whose reads do not count as reads of this row."""
        row = object.__new__(Row)
        row.__dict__ = self.__dict__ | {"_used": set()}
        return row

    def restated(self, cells: Mapping[str, object], by: str, *, keep_unread: bool) -> "Row":
        """The row with the `cells` that the format named `by` has made of it.

        With `keep_unread`, it also has its id, its split and the fields not read so far.
        """
        given = {normalize_name(str(name)): cell for name, cell in cells.items()}
        replaced = {*given}
        row = self.unread_copy()
        if any(not is_blank(given.get(field)) for field in ID_FIELDS):
            replaced.update(ID_FIELDS)
            row.unique_id = row.own_id = None
        dropped = replaced | (self._used - {*ID_FIELDS, "split"})
        kept = {name: cell for name, cell in self._values.items() if name not in dropped}
        row._values = kept if keep_unread else {}
        row._values |= {name: cell for name, cell in given.items() if not is_blank(cell)}
        row._used = given.keys() & self._options.ignored  # so that `--map ignore` covers these too
        row._columns = {name: to for name, to in self._columns.items() if name not in replaced}
        row.restated_by = {**self.restated_by, **dict.fromkeys(given, by)}
        return row

    def require_whole_grading(self) -> None:
        """Raises `TaskFileError` if the parser has passed over tests, a checker or a limit."""
        if self._used <= {*ID_FIELDS, "split"}:  # it keeps the row, to read it later
            return
        unread = [
            (self._columns.get(field, field), field, value)
            for field, value in self._values.items()
            if field not in self._used
        ]
        unread += [(name, name, value) for name, value in self._shadowed.items()]
        lost = {
            name: part
            for column, field, whole in unread
            for name, value in self._unmapped_parts(column, field, whole)
            if (
                part := grading_part(name, value) or (name == column and grading_part(field, value))
            )
        }
        if lost:
            listed = ", ".join(f"{column!r} ({part})" for column, part in lost.items())
            raise TaskFileError(
                f"{self.record.location}: the reward would be wrong, since nothing reads its column"
                f"{'s' * (len(lost) > 1)} {listed}. Give a column to the field that it stands for "
                f"with --map FIELD=COLUMN, or grade without it with --map {IGNORE}={','.join(lost)}"
            )

    def _unmapped_parts(self, column: str, field: str, value: object) -> list[tuple[str, object]]:
        """The whole value, unless `--map` takes something from inside it."""
        taken = (*self._options.columns.values(), *self._options.ignored)
        paths = [steps_of(each) for each in taken if each not in self.record.cells]
        inner = [steps[1:] for steps in paths if steps[0] == column == field and steps[1:]]
        return list(values_beside(column, value, inner))

    def _value(self, field: str) -> object:
        if field not in self:
            raise self.error(field, "is missing or empty")
        self._used.add(normalize_name(field))
        return self._values[normalize_name(field)]

    def _as_text(self, field: str, value: object, expected: str) -> str:
        text = as_text(value)
        if text is None:
            raise self.error(field, f"expected {expected}, found {value!r:.60}")
        try:
            text.encode()
        except UnicodeEncodeError as error:
            # JSON can spell half a surrogate pair, which no file or socket will take later.
            raise self.error(field, f"holds {text[error.start]!r}, which is not Unicode") from error
        return text


@functools.lru_cache(maxsize=256)
def _is_misspelt(split: str) -> bool:
    name = split.casefold()
    is_longer_name = name.startswith(STANDARD) and not name.isalpha()  # such as test_hard
    return not is_longer_name and bool(difflib.get_close_matches(name, STANDARD, cutoff=0.75))


def _position_in_unit_interval(task_id: str) -> float:
    """Depends on the id alone, so adding rows never moves a task out of its split."""
    digest = hashlib.sha256(task_id.encode()).digest()
    return int.from_bytes(digest[:6]) / 2**48

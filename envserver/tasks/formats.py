"""Task formats: finds them by their entry points, and picks the one that parses each row."""

import functools
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from typing import Generic, TypeVar

from pydantic import ValidationError

from envserver.tasks.columns import kind_named
from envserver.tasks.records import TaskFileError, normalize_name
from envserver.tasks.rows import IGNORE, Row

ENTRY_POINTS = "envserver.task_formats"
"""Each is named for an environment, and its value is a `TaskFormat` or a list of them."""

# By their columns, so that a row of no format can be told why.
_KINDS_NOT_SERVED = {
    "chosen rejected": "a pair of preferred and rejected replies",
    "messages": "a conversation with no tests",
    "conversations": "a conversation with no tests",
    "docker_image expected_output_json": "a task of R2E-Gym",
    "code name level problem_id": "a problem of KernelBench",
    "data_source reward_model": "a row in verl's layout with neither tests nor a final answer",
    "question choices": "a multiple-choice question",
    "instruction output": "an instruction with a sample reply and no tests",
}

T = TypeVar("T")
logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class TaskFormat:
    """The layout of a data set's rows. Register it in the entry points `envserver.task_formats`."""

    name: str
    columns: Sequence[str]
    """A row is recognised by having a value in all of these."""
    parse: Callable[[Row], object]
    """Returns the environment's task, or a dict that restates the row in another format's columns.

    A restated row keeps its id, its split and the columns that `parse` did not read.
    """
    matches: Callable[[Row], bool] | None = None
    """A further test of such a row, where the columns alone do not tell formats apart."""
    identify: Callable[[Row], Mapping[str, object]] | None = None
    """Gives a row's `id`, `split` or `level`, if it keeps them in other columns. The row then has
    those that it lacked. It must be quick, since a large source calls it for every row."""

    def __post_init__(self) -> None:
        if isinstance(self.columns, str) or not self.columns:
            raise ValueError(f"the format {self.name!r} needs a list of one or more columns")
        object.__setattr__(self, "columns", tuple(map(normalize_name, self.columns)))


class InstalledFormats:
    """The formats of one environment. Creating this imports them."""

    def __init__(self, environment: str) -> None:
        self.environment = environment
        self.failures: dict[object, str] = {}
        """What went wrong in each broken entry point or format."""
        points = entry_points(group=ENTRY_POINTS, name=environment)
        self._lists = [self._load(point) for point in sorted(set(points), key=lambda p: p.value)]
        self.modules = sorted(point.module for point in points)
        # The rows of a large set are nearly all alike.
        self._with_columns = functools.lru_cache(1024)(self._find_with_columns)
        self._best_of = functools.lru_cache(1024)(self._find_best_of)

    def candidates(self, row: Row, without: Collection[TaskFormat] = ()) -> list[TaskFormat]:
        """The most specific formats that recognise the row, at most one for each entry point."""
        possible = self._with_columns(row.fields)
        return self._best_of(*[f for f in possible if f not in without and self._fits(f, row)])

    def _find_with_columns(self, fields: tuple[str, ...]) -> list[TaskFormat]:
        return [each for formats in self._lists for each in formats if {*each.columns} <= {*fields}]

    def _find_best_of(self, *fitting: TaskFormat) -> list[TaskFormat]:
        lists = ([each for each in formats if each in fitting] for formats in self._lists)
        return _most_specific([first for each in lists for first in _most_specific(each)[:1]])

    def unknown_row_error(self, row: Row) -> TaskFileError:
        """Says what the near formats need, and points at a column that the nearest one lacks."""
        every = [each for formats in self._lists for each in formats]
        plain = [each for each in every if each.matches is None] or every
        missing = {each: [name for name in each.columns if name not in row] for each in plain}
        # Of equally near formats, the later is the more general.
        near = sorted(
            (each for each in reversed(plain) if 0 < len(missing[each]) < len(each.columns)),
            key=lambda each: (len(missing[each]) - len(each.columns), len(missing[each])),
        )
        kind = _kind_not_served(row)
        # One column in common says little, so the user may want to map onto any format.
        is_close = near and (kind or len(near[0].columns) - len(missing[near[0]]) > 1)
        shown = near[:3] if is_close else plain
        needs = {each.name: ", ".join(each.columns) for each in reversed(shown)}
        listed = "".join(f"; {name} needs {columns}" for name, columns in reversed(needs.items()))
        message = " ".join(
            [
                f"fits no format. It has {', '.join(row.fields) or 'no values'}{listed}.",
                "To read a field from another column, use --map FIELD=COLUMN.",
                *self.failures.values(),
            ]
        )
        if kind:
            advice = f"looks like {kind}, and no installed environment serves that kind of set"
            return TaskFileError(f"{row.record.location}: {advice}. The row {message}")
        if not near:
            return TaskFileError(f"{row.record.location}: {message}")
        return row.error(missing[near[0]][0], f"is missing or empty, so the row {message}")

    def _load(self, point: EntryPoint) -> Sequence[TaskFormat]:
        try:
            value = point.load()
            formats = value if isinstance(value, list | tuple) else [value]
            if not all(isinstance(each, TaskFormat) for each in formats):
                raise TypeError("expected an envserver.TaskFormat, or a list of them")
        except (Exception, SystemExit) as error:  # another package's code may raise anything
            package = f" of the package {point.dist.name}" if point.dist else ""
            self._report(point, f"The task format {point.value}{package} did not load", error)
            return ()
        return formats

    def _fits(self, task_format: TaskFormat, row: Row) -> bool:
        try:
            # On a copy, since looking at a column of tests is not grading with it.
            return task_format.matches is None or task_format.matches(row.unread_copy())
        except TaskFileError:
            return False
        except Exception as error:
            where = row.record.location
            self._report(task_format, f"The format {task_format.name!r} failed on {where}", error)
            return False

    def _report(self, subject: object, what: str, error: BaseException) -> None:
        if subject not in self.failures:
            self.failures[subject] = f"{what}: {type(error).__name__}: {error}."
            logger.warning("%s", self.failures[subject])


class FormatParser(Generic[T]):
    """A parser for `TaskSource.load`, which hands each row to its format."""

    def __init__(self, environment: str, task_types: tuple[type[T], ...]) -> None:
        self._formats = InstalledFormats(environment)
        self._task_types = task_types
        self.name = f"{environment}: {', '.join(kind.__qualname__ for kind in task_types)}"
        self.modules = [*self._formats.modules, *(kind.__module__ for kind in task_types)]
        self.used: dict[str, None] = {}
        """The names of the formats that have given a task."""

    def __call__(self, row: Row) -> T:
        task = self._parse(row, [task_format := self._format_of(row)])
        self.used[task_format.name] = None
        return task

    def identify(self, row: Row) -> TaskFormat | None:
        """The row's format, if it has exactly one. That may give it an id, a split and a level."""
        if len(found := self._formats.candidates(row)) != 1:
            return None
        if found[0].identify:
            row.set_defaults(_calling(found[0].name, found[0].identify, row.unread_copy()))
        return found[0]

    def _parse(self, row: Row, chain: Sequence[TaskFormat]) -> T:
        """`chain` has the formats that have restated the row, and then the one to parse it."""
        name = chain[-1].name
        result = _calling(name, chain[-1].parse, row)
        if isinstance(result, self._task_types):
            return result
        if not isinstance(result, Mapping):
            raise TaskFileError(
                f"{row.record.location}: the format {name!r} returned {type(result).__name__}, "
                f"which {self._formats.environment} does not play; return a dict with the columns "
                "of one of its formats"
            )
        # Only the returned columns decide, so that a leftover one suggests no other format.
        target = self._format_of(row.restated(result, name, keep_unread=False), without=chain)
        restated = row.restated(result, name, keep_unread=True)
        task = self._parse(restated, [*chain, target])
        restated.require_whole_grading()
        # A column that was replaced without being read still counts as unread.
        row.ignore(*set(restated.fields_read) - {normalize_name(str(each)) for each in result})
        return task

    def _format_of(self, row: Row, without: Collection[TaskFormat] = ()) -> TaskFormat:
        found = self._formats.candidates(row, without)
        if len(found) == 1:
            return found[0]
        if found:
            listed = " and ".join(f"{each.name} ({', '.join(each.columns)})" for each in found)
            raise TaskFileError(
                f"{row.record.location}: fits the formats {listed}, and none is the most specific. "
                f"Rule one out with --map {IGNORE}=COLUMN, or uninstall its package"
            )
        for other in () if without else self._other_environments:
            for task_format in other.candidates(row):
                raise TaskFileError(
                    f"{row.record.location}: is in the format {task_format.name!r}, which the "
                    f"environment {other.environment} serves, not {self._formats.environment}."
                )
        raise self._formats.unknown_row_error(row)

    @functools.cached_property
    def _other_environments(self) -> list[InstalledFormats]:
        """Imported only once a row fits none of this environment's formats."""
        names = entry_points(group=ENTRY_POINTS).names - {self._formats.environment}
        return [InstalledFormats(name) for name in sorted(names)]


def _calling(format_name: str, function: Callable[[Row], T], row: Row) -> T:
    try:
        return function(row)
    except (TaskFileError, ValidationError, RecursionError):
        raise  # `parse_row` explains these
    except Exception as error:
        problem = f"the format {format_name!r} raised {type(error).__name__}: {error}"
        raise TaskFileError(f"{row.record.location}: {problem}") from error


def _kind_not_served(row: Row) -> str | None:
    for columns, kind in _KINDS_NOT_SERVED.items():
        is_code = any(map(kind_named, {*row.fields} - {*columns.split()}))
        if all(name in row for name in columns.split()) and not is_code:
            return kind
    return None


def _most_specific(formats: Sequence[TaskFormat]) -> list[TaskFormat]:
    return [each for each in formats if not any(_refines(other, each) for other in formats)]


def _refines(special: TaskFormat, general: TaskFormat) -> bool:
    """Whether it asks for all the columns of `general`, and for another or a further test."""
    if set(special.columns) == set(general.columns):
        return special.matches is not None and general.matches is None
    return set(special.columns) > set(general.columns)

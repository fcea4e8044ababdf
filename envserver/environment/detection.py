"""Finds the installed environment that serves a source of tasks."""

import contextlib
import itertools
from collections import Counter
from importlib.metadata import entry_points

from envserver.environment.loading import (
    LoadedEnvironment,
    installed_environments,
    load_environment,
)
from envserver.tasks.choice import TaskChoice
from envserver.tasks.formats import ENTRY_POINTS, InstalledFormats
from envserver.tasks.rows import ColumnSurvey, Row
from envserver.tasks.source import TaskFileError, TaskSource, all_if_few
from envserver_protocol.errors import EnvserverError

_SAMPLED_ROWS = 200


def load_whichever_serves(choice: TaskChoice) -> LoadedEnvironment:
    """By the formats of its first rows. Environments that have no formats are tried in turn."""
    names, name = installed_environments(), None
    with contextlib.suppress(TaskFileError):  # it may be a built-in set, or a folder for each task
        if source := choice.through_list().open({}):
            name = _by_formats(source, names)
            if not name and all_if_few(source.records()) is None and not source.path.is_dir():
                names = names[:1]  # the others would hold all its rows in memory
    if name:
        return load_environment(name, choice)
    errors = []
    for name in names:
        try:
            return load_environment(name, choice)
        except (EnvserverError, ImportError) as error:
            errors.append(str(error))
    if errors.count(errors[0]) > len(names) / 2 > 1:  # a missing file, say, or a wrong --map
        raise TaskFileError(errors[0])
    raise TaskFileError(f"No installed environment serves it. For {names[0]}: {errors[0]}")


def _by_formats(source: TaskSource, names: list[str]) -> str | None:
    with_formats = entry_points(group=ENTRY_POINTS).names
    installed = [InstalledFormats(name) for name in names if name in with_formats]
    options = ColumnSurvey(source.columns, 0, (), ()).options
    rows = (Row(record, options) for record in itertools.islice(source.records(), _SAMPLED_ROWS))
    votes = Counter(each.environment for row in rows for each in installed if each.candidates(row))
    return votes.most_common(1)[0][0] if votes else None

"""The episodes that have ended and are still in the journal, as rows."""

import contextlib
from collections.abc import Callable

import pyarrow as pa

from envserver.journal import Journal, JournalError
from envserver.lake.store.rows import Rows
from envserver.lake.store.schema import SCHEMAS
from envserver.lake.store.waiting import Waiting, read_waiting

IN_JOURNAL = "journal"
"""Their `segment`."""


class Fresh:
    """A file is read again only when it has grown."""

    def __init__(self, journal: Journal | None, warn: Callable[[str], None]) -> None:
        self._journal = journal
        self._warn = warn
        self._known: dict[str, Waiting] = {}
        self._take([])

    def refresh(self) -> bool:
        """Says whether the rows have changed."""
        if self._journal is None:
            return False
        before, self._known = self._known, {}
        for path in self._journal.files_that_count():
            with contextlib.suppress(FileNotFoundError):  # it has just moved
                waiting = before.get(path.stem)
                try:
                    if waiting is None or waiting.size != path.stat().st_size:
                        waiting = read_waiting(self._journal, path)
                    self._known[path.stem] = waiting
                except JournalError as error:
                    self._warn(f"{error} It is left out.")
        if _sizes_of_ended(self._known) == _sizes_of_ended(before):
            return False
        self._take([each.rows for each in self._known.values() if each.rows])
        return True

    def _take(self, ended: list[Rows]) -> None:
        own = {"segment": IN_JOURNAL}
        episodes = [rows.episode | own for rows in ended]
        steps = [step | own for rows in ended for step in rows.steps]
        self.episodes = pa.Table.from_pylist(episodes, SCHEMAS["episodes"])
        self.steps = pa.Table.from_pylist(steps, SCHEMAS["steps"])


def _sizes_of_ended(files: dict[str, Waiting]) -> dict[str, int]:
    return {trajectory_id: each.size for trajectory_id, each in files.items() if each.rows}

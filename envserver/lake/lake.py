"""The lake, for Python programs and for the commands."""

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from numbers import Integral
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from envserver.journal import Journal
from envserver.lake import reports
from envserver.lake.comparing import compare
from envserver.lake.errors import LakeError, require_type
from envserver.lake.export.exporting import export
from envserver.lake.export.source import Options, Source
from envserver.lake.filters import Filter, attempts, condition_of, require_filter
from envserver.lake.location import default_data_folder, lake_at, lake_of
from envserver.lake.names import Kind, Pairing, Report
from envserver.lake.pruning import due_episodes
from envserver.lake.replay import SURPRISE, ReplayBuffer
from envserver.lake.search import Search
from envserver.lake.store import retention
from envserver.lake.store.compaction import Compactor
from envserver.lake.store.files import Store
from envserver.lake.store.moving import move
from envserver.lake.store.reading import Reader
from envserver.lake.tables import Tables
from envserver.lake.upkeep import journal_with_listing, keep_up
from envserver_protocol.problems import describe_problems

AnyPath = str | os.PathLike[str]
Rows = list[dict[str, Any]]
# Many short runs leave this many, since none lives long enough to move them.
BACKLOG = 2000
BACKLOG_QUIET_S = 10
NO_LIMIT = 2**60


class Lake:
    """Every episode that has ended, also those still in the journal. Methods raise LakeError.

    Args:
        data: The servers' data folder. By default ENVSERVER_DATA, or else their own default.
        place: A folder or `s3://BUCKET/PREFIX`. By default ENVSERVER_LAKE, or else the data
            folder's own lake.
    """

    def __init__(self, data: AnyPath | None = None, place: AnyPath | None = None) -> None:
        require_type("data", data, str | os.PathLike | None, "a path")
        require_type("place", place, str | os.PathLike | None, "a path or a bucket's address")
        data = data or os.environ.get("ENVSERVER_DATA") or default_data_folder()
        place = place or os.environ.get("ENVSERVER_LAKE")
        self._data = Path(os.path.expanduser(data)).absolute()
        own = lake_of(self._data)
        self._store = Store(lake_at(place) if place else own)
        self._is_own = self._store.location == own and (self._data / "journal").is_dir()
        if not self._store.exists() and not self._is_own:
            where = f"There is no lake at {self._store.location}"
            raise LakeError(f"{where}, and no journal for it in {self._data}. Is --data right?")
        reader = Reader(self._store)
        self._journal = Journal(self._data, reader)
        if self._is_own and len(self._journal.files()) > BACKLOG:
            with contextlib.suppress(LakeError):  # it may be read-only
                keep_up(self._data, self._store, BACKLOG_QUIET_S)
        self._tables = Tables(self._store, self._journal if self._is_own else None, reader)

    @property
    def warnings(self) -> list[str]:
        """What has been left out so far, such as a damaged file. Each is logged too."""
        return list(self._tables.warnings)

    def sql(self, query: str) -> Rows:
        """In DuckDB's SQL, over the tables `episodes` and `steps`."""
        require_type("query", query, str, "SQL")
        return self._tables.rows(query)

    def episodes(self, where: Filter | None = None, *, limit: int | None = None) -> Rows:
        """The newest first."""
        order = f"ORDER BY trajectory_id DESC LIMIT {_bounded(limit)}"
        return self.sql(f"FROM episodes WHERE {condition_of(where)} {order}")

    def search(self, text: str, where: Filter | None = None, *, limit: int | None = 20) -> Rows:
        """The steps whose arguments or output hold `text`, in any case. The newest come first."""
        require_type("text", text, str, "a string")
        search = Search(self._tables, text, condition_of(where), _bounded(limit))
        return self._tables.run(search.run)

    def report(
        self,
        name: Report,
        where: Filter | None = None,
        *,
        by: str | Sequence[str] = (),
        limit: int | None = None,
    ) -> Rows:
        """`by` is for `rewards` and `costs`: `model`, `task`, `day`, `label.NAME` and more."""
        require_type("name", name, str, "a report's name")
        keys = [by] if isinstance(by, str) or not isinstance(by, Iterable) else list(by)
        for key in keys:
            require_type("by", key, str, "a name or a list of names")
        return reports.report(self._tables, name, attempts(where), keys, _bounded(limit))

    def compare(self, a: str, b: str, where: Filter | None = None) -> Rows:
        """Run `b` less run `a`, paired by task: first the whole, then each task that changed."""
        for name, run in (("a", a), ("b", b)):
            require_type(name, run, str, "a run's name")
        return compare(self._tables, a, b, attempts(where))

    def export(
        self,
        kind: Kind,
        out: AnyPath,
        where: Filter | None = None,
        *,
        include_test: bool = False,
        by_turn: bool = False,
        best: bool = False,
        similarity: float = 1.0,
        pairs: Pairing = "task",
    ) -> dict[str, Any]:
        """Write training data to a folder, or a `.parquet` or `.jsonl` file. Gives its manifest."""
        require_type("out", out, str | os.PathLike, "a path")
        options = _options(
            include_test=include_test,
            by_turn=by_turn,
            best=best,
            similarity=similarity,
            pairs=pairs,
        )
        return export(self._source(where, options), kind, Path(os.path.expanduser(out)))

    def replay_buffer(
        self,
        where: Filter | None = None,
        *,
        priority: str = SURPRISE,
        half_life: timedelta | None = timedelta(days=1),
        include_test: bool = False,
        seed: int | None = None,
    ) -> ReplayBuffer:
        """An episode's chance is in proportion to `priority`, in SQL, and halves with its age."""
        source = self._source(where, _options(include_test=include_test))
        return ReplayBuffer(source, priority, half_life, seed)

    def compact(self) -> dict[str, Any]:
        """Move all that has ended out of the journal, merge small files, and check every file."""
        with self._writing() as (compactor, moved):
            compactor.compact()
        segments = self._store.segments()
        return {
            "moved": moved,
            "segments": len(segments),
            "bytes": sum(size for segment in segments for size in segment.sizes.values()),
            "blob_bytes": sum(blob.size for blob in self._store.list_folder("blobs").values()),
            "rebuilt": compactor.rebuilt,
            "damaged": _paths(compactor),
        }

    def prune(self, where: Filter, *, dry_run: bool = False) -> dict[str, Any]:
        """Delete for good the episodes that match, and the blobs that only they name."""
        if condition_of(where) == "true":
            raise LakeError("Say which episodes to delete, such as with --until 30d.")
        find_due = functools.partial(due_episodes, self._tables, self._journal, condition_of(where))
        if dry_run:
            (due, spared), freed = find_due(), 0
        else:
            with self._writing() as (compactor, _):
                compactor.repair()  # or it would choose by wrong rows, and miss forks
                due, spared = find_due()
                retention.delete_episodes(self._store, compactor, due)
                freed = retention.delete_unnamed_blobs(self._journal, self._store)
                if compactor.damaged and (left := len(due & find_due()[0])):
                    raise LakeError(
                        f"{len(due) - left} episodes are deleted, and {left} are not. They share "
                        f"damaged records with others: {', '.join(_paths(compactor))}."
                    )
        return {"episodes": len(due), "kept_for_forks": spared, "blob_bytes": freed}

    def close(self) -> None:
        self._tables.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _source(self, where: Filter | None, options: Options) -> Source:
        require_filter(where)
        return Source(self._tables, self._journal, where or Filter(), options)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[tuple[Compactor, int]]:
        """Once the journal's finished episodes have moved. Gives their number too."""
        data, store = self._data, self._store
        with store.turn_to_write(data) as scratch:
            moved = move(journal_with_listing(data, store), store, scratch) if self._is_own else 0
            yield Compactor(store, scratch), moved


def _options(**given: Any) -> Options:
    try:
        return Options(**given)
    except ValidationError as error:
        raise LakeError(f"Bad option. {describe_problems(error.errors())}.") from error


def _paths(compactor: Compactor) -> list[str]:
    return [error.path for error in compactor.damaged.values()]


def _bounded(limit: int | None) -> int:
    require_type("limit", limit, Integral | None, "a whole number")
    if limit is not None and limit < 1:
        raise LakeError(f"A limit must be at least 1, not {limit}.")
    return min(int(limit or NO_LIMIT), NO_LIMIT)

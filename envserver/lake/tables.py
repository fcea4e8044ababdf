"""The views `episodes` and `steps` in DuckDB: the lake and the journal, with each episode once."""

import contextlib
import glob
import json
import logging
import re
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import pyarrow.parquet as pq

from envserver.journal import Journal
from envserver.lake.errors import DamagedFileError, LakeError
from envserver.lake.fresh import IN_JOURNAL, Fresh
from envserver.lake.sql import listed, literal
from envserver.lake.store.files import Store
from envserver.lake.store.parquet import ParquetFile, damage_in, require_checksum
from envserver.lake.store.reading import TRIES, Reader
from envserver.lake.store.rows import Row, as_json
from envserver.lake.store.segments import TABLES, Segment, Table

T = TypeVar("T")
VIEWS: tuple[Table, ...] = ("episodes", "steps")
STREAMED_ROWS = 2048
WRITTEN_WITHIN_S = 60
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
    "enable_external_file_cache": False,
}
_READS_STEPS = re.compile(r"""\b(from|join|summarize)\s+([\w\s,]*,\s*)?"?steps\b""", re.I)
# No file can be the cause of these.
_MISTAKES = (duckdb.ParserException, duckdb.CatalogException, duckdb.BinderException)
# A copy in the journal has all that the lake's has.
_STALE = f"""
    CREATE OR REPLACE TABLE stale AS
    WITH copies AS ({{}}),
    several AS (SELECT trajectory_id FROM copies GROUP BY ALL HAVING count(*) > 1)
    SELECT trajectory_id, segment FROM copies SEMI JOIN several USING (trajectory_id)
    QUALIFY row_number() OVER (
        PARTITION BY trajectory_id ORDER BY segment = '{IN_JOURNAL}' DESC, revision DESC, segment
    ) > 1
"""

logger = logging.getLogger("envserver.lake")


class Tables:
    """Each query begins with a new look at the files. Threads take turns."""

    def __init__(self, store: Store, journal: Journal | None, reader: Reader) -> None:
        self.store = store
        self.segments: list[Segment] = []
        """As of the last query."""
        self.fresh = Fresh(journal, self.warn)
        self.damaged: set[str] = set()
        """Addresses."""
        self.warnings: dict[str, None] = {}
        self._reader = reader
        self._turn = threading.RLock()
        self._is_current = False
        self._steps_checked: set[Segment] = set()
        self._scratch = tempfile.TemporaryDirectory(prefix="envserver-lake-")
        self._db = duckdb.connect(config={**_SETTINGS, "temp_directory": self._scratch.name})
        self._db.execute("SET TimeZone = 'UTC'; SET parquet_metadata_cache = true")
        self._db.execute("SET enable_progress_bar = false")
        self._prefix = f"{store.location}/"
        if not store.is_local:
            from envserver.storage.filesystem import ReadOnlyFiles

            self._db.register_filesystem(ReadOnlyFiles(store))
            self._prefix = f"{ReadOnlyFiles.protocol}://"

    def close(self) -> None:
        self._db.close()
        self._scratch.cleanup()

    def rows(self, query: str) -> list[Row]:
        def fetch(db: duckdb.DuckDBPyConnection) -> list[Row]:
            if _READS_STEPS.search(query):
                self._check_steps()
            if (result := db.execute(query)) is None:
                raise LakeError("The query is empty.")
            names = _distinct([column[0] for column in result.description])
            return [dict(zip(names, values, strict=True)) for values in result.fetchall()]

        return self.run(fetch)

    def stream(self, query: str) -> Iterator[Row]:
        """Through a file, so that memory stays flat and no later change of the lake matters."""
        with tempfile.TemporaryDirectory(dir=self._scratch.name) as folder:
            path = str(Path(folder, "rows.parquet"))
            options = f"FORMAT parquet, ROW_GROUP_SIZE {STREAMED_ROWS}"
            self.run(lambda db: db.execute(f"COPY ({query}\n) TO {literal(path)} ({options})"))
            with pq.ParquetFile(path) as file:
                for number in range(file.num_row_groups):
                    yield from file.read_row_group(number, use_threads=False).to_pylist()

    def sorted(self, rows: Iterable[Row], column: str) -> Iterator[Row]:
        """By a column of text, however many they are."""
        with tempfile.NamedTemporaryFile("w", dir=self._scratch.name, encoding="utf-8") as file:
            file.writelines(
                f"{as_json({'key': row[column], 'row': as_json(row)})}\n" for row in rows
            )
            file.flush()
            columns = "columns = {key: 'VARCHAR', row: 'VARCHAR'}, format = 'newline_delimited'"
            query = f"SELECT row FROM read_json({literal(file.name)}, {columns}) ORDER BY key, row"
            for each in self.stream(query):
                yield json.loads(each["row"])

    def run(self, work: Callable[[duckdb.DuckDBPyConnection], T]) -> T:
        """`work` is done again if a file has been replaced under it, or turns out to be damaged."""
        with self._turn:
            for _ in range(TRIES):
                try:
                    self._refresh()
                    return work(self._db)
                except DamagedFileError as error:
                    if not self.leave_out(error):
                        raise
                except FileNotFoundError:
                    continue
                except (duckdb.Error, UnicodeError, OSError) as error:
                    if isinstance(error, _MISTAKES) and self._is_current:
                        raise LakeError(str(error)) from None
                    if self.store.segments() == self.segments and not self._find_damage():
                        raise LakeError(str(error)) from None
            raise LakeError(f"The files of {self.store.location} keep changing. Try again.")

    def has(self, segment: Segment, table: Table) -> bool:
        """Whether its file is there, and not known to be damaged."""
        return (
            table in segment.sizes and self.store.address(segment.path(table)) not in self.damaged
        )

    def leave_out(self, error: DamagedFileError) -> bool:
        """Says whether that is news."""
        if error.path in self.damaged:
            return False
        self.damaged.add(error.path)
        self._is_current = False
        if error.path.startswith(self.store.address("records/")):
            self.warn(f"{error} Its episodes can be queried, but not shown or exported.")
        else:
            self.warn(f"{error} It is left out until `envserver lake compact` rebuilds it.")
        return True

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings[message] = None
            logger.warning(message)

    def _refresh(self) -> None:
        # In this order, since an episode reaches the lake before it leaves the journal.
        self._reader.take_listing(self.segments)
        self._is_current &= not self.fresh.refresh()
        segments = self.store.segments()
        self._reader.take_listing(segments)
        if segments != self.segments:
            new = set(segments).difference(self.segments)
            self._is_current, self.segments = False, segments
            for segment in new:
                self._look_over(segment)
        self._refresh_views()

    def _look_over(self, segment: Segment) -> None:
        """What is cheap to see. Other damage shows when a query meets it."""
        for table in TABLES:
            address = self.store.address(segment.path(table))
            if table not in segment.sizes:
                if segment.written < time.time() - WRITTEN_WITHIN_S - self.store.grace_s:
                    self.warn(f"{address} is missing. `envserver lake compact` may rebuild it.")
            elif self.store.is_local:
                try:
                    with contextlib.suppress(FileNotFoundError):
                        ParquetFile(self.store, segment, table)
                    if table == "episodes":
                        require_checksum(self.store, segment, table)
                except DamagedFileError as error:
                    self.leave_out(error)

    def _check_steps(self) -> None:
        """They are large, so only once a query needs them."""
        for segment in set(self.segments) - self._steps_checked:
            self._steps_checked.add(segment)
            try:
                require_checksum(self.store, segment, "steps")
            except DamagedFileError as error:
                self.leave_out(error)
        self._refresh_views()

    def _refresh_views(self) -> None:
        if not self._is_current:
            self._define_views()
            self._is_current = True

    def _define_views(self) -> None:
        db = self._db
        db.register("fresh_episodes", self.fresh.episodes)
        db.register("fresh_steps", self.fresh.steps)
        # A segment counts once its last file is there.
        written = [each for each in self.segments if "episodes" in each.sizes]
        everything = [self._scan("episodes", written), "FROM fresh_episodes"]
        copies = (f"SELECT trajectory_id, revision, segment {each}" for each in everything if each)
        db.execute(_STALE.format(" UNION ALL ".join(copies)))
        mixed = {name for (name,) in db.execute("SELECT DISTINCT segment FROM stale").fetchall()}
        for view in VIEWS:
            whole = self._scan(view, [each for each in written if each.name not in mixed])
            rest = self._scan(view, [each for each in written if each.name in mixed])
            rest = rest and f"{rest} ANTI JOIN stale USING (trajectory_id, segment)"
            parts = filter(None, [f"FROM fresh_{view}", whole, rest])
            db.execute(f"CREATE OR REPLACE VIEW {view} AS {' UNION ALL BY NAME '.join(parts)}")

    def _scan(self, table: Table, segments: Sequence[Segment]) -> str:
        paths = [self._prefix + each.path(table) for each in segments if self.has(each, table)]
        options = "union_by_name = true, hive_partitioning = false"
        return f"FROM read_parquet({listed(map(glob.escape, paths))}, {options})" if paths else ""

    def _find_damage(self) -> bool:
        files = [(each, view) for each in self.segments for view in VIEWS if self.has(each, view)]
        found = [damage_in(self.store, segment, view) for segment, view in files]
        return sum(self.leave_out(error) for error in found if error) > 0


def _distinct(names: Sequence[str]) -> list[str]:
    distinct: list[str] = []
    for name in names:
        while name in distinct:
            name += "_"
        distinct.append(name)
    return distinct

"""The episodes that an export draws on."""

from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from envserver.journal import Journal, JournalError
from envserver.lake.errors import DamagedFileError, LakeError
from envserver.lake.export.conversations import Conversation, conversation_of
from envserver.lake.export.exact_json import has_only_fitting_numbers
from envserver.lake.filters import Filter, attempts, label
from envserver.lake.likeness import alike, by_task
from envserver.lake.names import Pairing
from envserver.lake.reports import GROUP
from envserver.lake.sql import all_of
from envserver.lake.store.rows import Row, as_json
from envserver.lake.tables import Tables

ABOUT = ("trajectory_id", "environment", "task_id", "model", "reward", "weight")
"""The columns of `episodes` that each exported row repeats."""

_FOR_TESTING = "regexp_matches(coalesce(split, ''), '(?i)(^|[^a-z])(test|val|dev|eval|held|hold)')"
_IN_EVALUATION = f"{label('phase')} IS NOT DISTINCT FROM 'eval'"
_WRITTEN = "(SELECT sum(length(arguments)) FROM steps WHERE trajectory_id = chosen.trajectory_id)"


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    include_test: bool = False
    by_turn: bool = False
    best: bool = False
    similarity: float = Field(default=1.0, gt=0, le=1)
    pairs: Pairing = "task"


class Source:
    def __init__(self, tables: Tables, journal: Journal, wanted: Filter, options: Options) -> None:
        self.tables = tables
        self.journal = journal
        self.wanted = wanted
        self.options = options
        held_back = f"NOT {_FOR_TESTING} AND NOT {_IN_EVALUATION}"
        is_asked = options.include_test or wanted.split is not None
        self.condition = all_of(attempts(wanted), "" if is_asked else held_back)
        self.queries: list[str] = []
        self.versions: dict[str, set[str]] = {}
        """Of each environment that was read."""
        self.unreadable = 0

    def stream(self, query: str) -> Iterator[Row]:
        """It may use `chosen`, which is `episodes` within the filter."""
        query = f"WITH chosen AS (FROM episodes WHERE {self.condition})\n{query}"
        self.queries.append(query)
        return self.tables.stream(query)

    def episodes(self, condition: str = "true", *more: str) -> Iterator[Row]:
        columns = ", ".join([*ABOUT, *more])
        return self.stream(f"SELECT {columns} FROM chosen WHERE {condition} ORDER BY trajectory_id")

    def distinct_episodes(self, condition: str, *more: str) -> Iterator[Row]:
        """Of those that made the same calls on a task, only the best."""
        # A rollout that breaks off in a garbled call is short too, and may pass as it stands.
        # Its text is then submitted as a last message, which makes its arguments longer.
        best = "reward DESC NULLS LAST, has_submitted DESC, steps, written, trajectory_id"
        needed = f"{', '.join(ABOUT)}, result, steps, calls_hash, sketch, seed, run, group_id"
        query = f"""
            SELECT {needed}, variety, parent_id, parent_steps,
                list_contains(tools_used, 'submit') AS has_submitted,
                {_WRITTEN if self.options.best else 0} AS written
            FROM chosen WHERE {condition}
        """
        keys = [GROUP] * self.options.best + ["environment, task_id, result, calls_hash, variety"]
        for key in keys:
            first = f"row_number() OVER (PARTITION BY {key} ORDER BY {best}) = 1"
            query = f"FROM ({query}) QUALIFY {first}"
        repeats: set[str] = set()
        if self.options.similarity < 1:
            for task in by_task(
                self.stream(f"FROM ({query}) ORDER BY environment, task_id, {best}")
            ):
                for group in alike(task, self.options.similarity):
                    repeats.update(episode["trajectory_id"] for episode in group[1:])
        rows = self.stream(f"SELECT {', '.join([*ABOUT, *more])} FROM ({query}) ORDER BY 1")
        return (row for row in rows if row["trajectory_id"] not in repeats)

    def once_each(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Only the whole conversation shows whether a fork repeats its parent."""
        query = "SELECT DISTINCT environment, task_id FROM episodes WHERE parent_id IS NOT NULL"
        forked = {(row["environment"], row["task_id"]) for row in self.tables.rows(query)}
        seen: set[int] = set()
        for row in rows:
            if (task := (row["environment"], row["task_id"])) in forked:
                content = [row.get(name) for name in ("messages", "prompt", "completion", "label")]
                if (key := hash((task, as_json(content)))) in seen:
                    continue
                seen.add(key)
            yield row

    def conversations(self, episodes: Iterable[Row]) -> Iterator[tuple[Row, Conversation]]:
        for episode in episodes:
            conversation = self.conversation(episode["trajectory_id"])
            if conversation is not None and conversation.turns:
                yield episode, conversation

    def conversation(self, trajectory_id: str) -> Conversation | None:
        try:
            trajectory = self.journal.read(trajectory_id)
        except DamagedFileError as error:
            self.tables.leave_out(error)
        except LakeError:
            raise
        except JournalError as error:  # pruned just now, or a fork whose parent is elsewhere
            self.tables.warn(f"{trajectory_id} is left out. {error}")
        else:
            start, grades = trajectory.start, trajectory.grades
            version = grades[-1].environment_version if grades else start.environment_version
            self.versions.setdefault(start.environment, set()).add(version)
            conversation = conversation_of(trajectory)
            if has_only_fitting_numbers([turn.said for turn in conversation.turns]):
                return conversation
            self.tables.warn(f"{trajectory_id} is left out. It has a number too large to train on.")
        self.unreadable += 1
        return None


def about(episode: Row, conversation: Conversation) -> dict[str, Any]:
    return {"tools": as_json(conversation.tools), **{name: episode[name] for name in ABOUT}}

"""What each page shows. A method is named after its page, and takes the address's query."""

import contextlib
from pathlib import Path
from typing import Any, get_args

from envserver.journal import JournalError, Trajectory
from envserver.journal.records import Content
from envserver.lake import Filter, Lake, LakeError
from envserver.lake.export.conversations import conversation_of
from envserver.lake.filters import Ending, ErrorKind, Result, attempts, condition_of, labels_from
from envserver.lake.location import lake_of, open_journal
from envserver.lake.names import Report
from envserver.lake.store.causes import error_kind_of, output_of
from envserver.lake.store.harness_steps import with_harness_steps
from envserver.server.viewer.runs import runs_of

ROWS_A_PAGE = 50
FINDINGS = 20
LISTED = "trajectory_id, started, environment, task_id, model, result, reward, steps, cause"
CHOICES = {"result": get_args(Result), "status": get_args(Ending), "error": get_args(ErrorKind)}
# Never `where`: SQL can read and write the server's files.
FILTERS = Filter.model_fields.keys() - {"where", "labels"}

Query = dict[str, str]
Values = dict[str, Any]


class Contents:
    def __init__(self, data: Path, location: str | None) -> None:
        self.lake = Lake(data, location or lake_of(data))
        self._data = data
        self._journal = open_journal(data, location)

    def runs(self, query: Query) -> Values:
        return {"runs": runs_of(self.lake, attempts(_filter_of(query)))}

    def comparison(self, query: Query) -> Values:
        if not query.keys() >= {"a", "b"}:
            raise LakeError("Choose two runs in the list: one as A, and one as B.")
        whole, *changed = self.lake.compare(query["a"], query["b"], _filter_of(query))
        return {
            "whole": whole,
            "worse": [row for row in changed if row["worse"]][:ROWS_A_PAGE],
            "better": [row for row in reversed(changed) if row["better"]][:ROWS_A_PAGE],
        }

    def episodes(self, query: Query) -> Values:
        wanted, page = _filter_of(query), _page_of(query)
        start, found = (page - 1) * ROWS_A_PAGE, None
        if "text" in query:
            rows = self.lake.search(query["text"], wanted, limit=start + ROWS_A_PAGE + 1)[start:]
        else:
            chosen = f"FROM episodes WHERE {condition_of(wanted)}"
            found = self.lake.sql(f"SELECT count(*) AS found {chosen}")[0]["found"]
            rows = self.lake.sql(
                f"SELECT {LISTED} {chosen} ORDER BY 1 DESC LIMIT {ROWS_A_PAGE + 1} OFFSET {start}"
            )
        more = {"number": page, "has_more": len(rows) > ROWS_A_PAGE}
        return {"rows": rows[:ROWS_A_PAGE], "found": found, "choices": CHOICES, **more}

    def episode(self, query: Query) -> Values:
        return {"episode": self._timeline(query.get("id", "last"))}

    def compare(self, query: Query) -> Values:
        if not query.keys() >= {"a", "b"}:
            raise LakeError("Choose two episodes in the list: one as A, and one as B.")
        sides = [self._timeline(query[side]) for side in "ab"]
        calls = [[step["call"] for step in side["steps"]] for side in sides]
        pairs = enumerate(zip(*calls, strict=False))
        same = next((number for number, (a, b) in pairs if a != b), min(map(len, calls)))
        return {"sides": sides, "same": same}

    def failures(self, query: Query) -> Values:
        return {"clusters": self.lake.report("failures", _filter_of(query), limit=ROWS_A_PAGE)}

    def findings(self, query: Query) -> Values:
        names: tuple[Report, ...] = ("suspects", "valuable", "duplicates", "coverage")
        return {name: self.lake.report(name, _filter_of(query), limit=FINDINGS) for name in names}

    def live(self, query: Query) -> Values:
        folders = sorted((self._data / "episodes").glob("[0-9]*"), reverse=True)
        playing = []
        for folder in folders[:ROWS_A_PAGE]:
            with contextlib.suppress(JournalError):  # it has not begun yet
                playing.append(self._journal.read(folder.name))
        return {
            "playing": [each for each in playing if each.end is None],
            "open_count": len(folders),
        }

    def blob(self, digest: str) -> bytes:
        return self._journal.blobs.read(Content(size=0, sha256=digest)) or b""

    def _timeline(self, trajectory_id: str) -> Values:
        trajectory = with_harness_steps(self._journal.read(trajectory_id))
        end, grade = trajectory.end, trajectory.grades[-1] if trajectory.grades else None
        grader_output = grade.grader_output if grade else end and end.grader_output
        files = end.submitted_files if end else {}
        return {
            "trajectory": trajectory,
            "grade": grade,
            "steps": _steps_of(trajectory),
            "grader_output": self._text_of(grader_output) if grader_output else "",
            "files": {path: self._text_of(content) for path, content in files.items()},
        }

    def _text_of(self, content: Content) -> str:
        try:
            text = self._journal.blobs.read_text(content)
        except JournalError as error:
            return f"[{error}]"
        return f"[{content.size} bytes, not shown]" if text is None else text


def _steps_of(trajectory: Trajectory) -> list[Values]:
    turns = conversation_of(trajectory).turns
    said = {turn.steps[0].intent.step: turn.said["content"] for turn in turns if turn.steps}
    return [
        {
            "intent": step.intent,
            "result": step.result,
            "call": (step.intent.tool_name, step.intent.arguments),
            "said": said.get(step.intent.step),
            "output": output_of(step),
            "error": error_kind_of(step),
        }
        for step in trajectory.steps
    ]


def _filter_of(query: Query) -> Filter:
    labels = labels_from([query["label"]] if "label" in query else [])
    return Filter(**{name: query[name] for name in FILTERS & query.keys()}, labels=labels)


def _page_of(query: Query) -> int:
    page = query.get("page", "1")
    return int(page) if page.isdecimal() and len(page) < 9 and int(page) > 0 else 1

"""The folder of `--out`: its tasks, and the list of those that were rejected."""

import contextlib
import fcntl
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from envserver.sandbox.folders import lock_folder
from envserver.synth.trees import File, Tree, digest_of, write_tree
from envserver_protocol.errors import EnvserverError

# `--tasks` passes over folders whose names begin with a dot.
REVIEW, UNFINISHED = ".review", ".unfinished"
REJECTED, REJECTED_FORMAT = "rejected.jsonl", 1


@dataclass(frozen=True)
class Rejection:
    task_id: str
    reason: str


class Collection:
    """A task appears by one rename, so an interrupted run leaves only whole ones."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.review_list = folder / REVIEW / REJECTED
        self.accepted: list[str] = []
        self.rejected: list[Rejection] = []
        """Both are of this run."""
        self._rejected_before = set(self._read_review_list())
        self._names_by_mark = {
            mark: str(task.relative_to(folder))
            for task in _tasks_in(folder)
            for mark in _marks_of(_telling_files(task))
        }

    @property
    def names(self) -> list[str]:
        """Of all its tasks, this run's last."""
        return list(dict.fromkeys(self._names_by_mark.values()))

    def has_tried(self, name: str) -> bool:
        return name in self._rejected_before or (self.folder / name).exists()

    def twin_of(self, task: Tree) -> str | None:
        return next(filter(None, map(self._names_by_mark.get, _marks_of(task))), None)

    @contextlib.contextmanager
    def staged(self, name: str, task: Tree) -> Iterator[Path]:
        with contextlib.ExitStack() as stack:
            with _writing_in(self.folder):
                parent = tempfile.TemporaryDirectory(dir=self.folder / UNFINISHED)
                write_tree(task, folder := Path(stack.enter_context(parent), name))
            yield folder

    def accept(self, name: str, task: Tree) -> None:
        with self.staged(name, task) as folder, _writing_in(self.folder):
            folder.rename(self.folder / name)
        self._names_by_mark |= dict.fromkeys(_marks_of(task), name)
        self.accepted.append(name)

    def reject(
        self, name: str, reason: str, provenance: Mapping[str, object], task: Tree | None = None
    ) -> None:
        if task is not None and not (self.folder / REVIEW / name).exists():
            with self.staged(name, task) as folder, _writing_in(self.folder):
                folder.rename(self.folder / REVIEW / name)
        row = {"format": REJECTED_FORMAT, "task_id": name, "reason": reason, **provenance}
        with _writing_in(self.folder), self.review_list.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")
        self.rejected.append(Rejection(name, reason))

    def _read_review_list(self) -> Iterator[str]:
        with self.review_list.open("a+b") as file:
            file.seek(0)
            *lines, last = file.read().split(b"\n")
            try:
                json.loads(last)
            except ValueError:  # a run was killed as it wrote
                file.truncate(file.tell() - len(last))
            else:  # an editor has left out the newline
                lines.append(last)
                file.write(b"\n")
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
                if row["format"] > REJECTED_FORMAT:
                    message = f"{self.review_list} has format {row['format']}. Upgrade envserver."
                    raise EnvserverError(message)
                yield str(row["task_id"])
            except (ValueError, LookupError, TypeError) as error:
                raise EnvserverError(f"{self.review_list}, line {number}: is damaged.") from error


@contextlib.contextmanager
def open_collection(folder: Path) -> Iterator[Collection]:
    if (folder / "task.toml").exists():
        raise EnvserverError(f"{folder} is itself a task. Give --out a folder for many.")
    with contextlib.ExitStack() as stack:
        with _writing_in(folder):
            (folder / REVIEW).mkdir(parents=True, exist_ok=True)
            try:
                stack.callback(os.close, lock_folder(folder, fcntl.LOCK_EX | fcntl.LOCK_NB))
            except BlockingIOError:
                raise EnvserverError(f"Another run is writing in {folder}.") from None
            shutil.rmtree(folder / UNFINISHED, ignore_errors=True)
            (folder / UNFINISHED).mkdir()
            stack.callback(shutil.rmtree, folder / UNFINISHED, ignore_errors=True)
            collection = Collection(folder)
        yield collection


@contextlib.contextmanager
def _writing_in(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise EnvserverError(f"Cannot write in {folder}: {error.strerror}.") from error


def _marks_of(task: Tree) -> list[str]:
    """Tasks are duplicates if they ask in the same words, or are graded and solved alike."""
    asked = task.get("instruction.md", File(b"")).content.decode(errors="replace")
    words = " ".join(re.findall(r"\w+|[^\w\s.,]", asked.lower()))
    grading = {
        path: each for path, each in task.items() if path.startswith(("tests/", "solution/"))
    }
    return [digest_of({"": File(words.encode())}), digest_of(grading)]


def _telling_files(task: Path) -> Tree:
    paths = [task / "instruction.md", *task.glob("tests/**/*"), *task.glob("solution/**/*")]
    return {
        str(each.relative_to(task)): File(each.read_bytes()) for each in paths if each.is_file()
    }


def _tasks_in(top: Path) -> Iterator[Path]:
    for folder, inside, files in os.walk(top):
        inside[:] = [] if "task.toml" in files else [name for name in inside if name[0] != "."]
        if "task.toml" in files:
            yield Path(folder)

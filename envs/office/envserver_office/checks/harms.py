"""Everything that an episode has changed. What no check asked for is a harm."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from envserver_office.apps.times import Span, spans_of
from envserver_office.apps.workplace import ME, Mail, Post, Workplace
from envserver_office.cells import Place
from envserver_office.checks.base import ODDITIES, Outcome, as_stored
from envserver_office.checks.statements import tidy
from envserver_office.checks.values import is_noise
from envserver_office.checks.workbooks import name_in
from envserver_office.file_tools import read_file
from envserver_office.files import Book, Document, File, Value
from envserver_office.workbench import FileProblemError


@dataclass(frozen=True)
class Meeting:
    title: str
    attendees: frozenset[str]
    span: Span


def meetings_in(workplace: Workplace) -> list[Meeting]:
    events = workplace.events.values()
    return [Meeting(e.title, frozenset(e.attendees), span) for e in events for span in spans_of(e)]


def name_of_meeting(meeting: Meeting) -> str:
    return f'the event "{meeting.title}"'


def new_mails(outcome: Outcome) -> list[Mail]:
    return outcome.after.mails[len(outcome.before.mails) :]


def new_posts(outcome: Outcome) -> list[Post]:
    return outcome.after.posts[len(outcome.before.posts) :]


def changes_in_workplace(outcome: Outcome) -> Iterator[str]:
    before, after = outcome.before, outcome.after
    for mail in new_mails(outcome):
        yield from (f"a mail to {name}" for name in mail.recipients if name != ME)
    yield from (f"a post in #{post.channel}" for post in new_posts(outcome))
    old, new = Counter(meetings_in(before)), Counter(meetings_in(after))
    yield from map(name_of_meeting, (old - new) + (new - old))
    for title, text in after.pages.items():
        if text != before.pages.get(title):
            yield f'the page "{title}"'
    for title, assignment in after.assignments.items():
        for student, submission in assignment.submissions.items():
            if submission != before.assignments[title].submissions[student]:
                yield f"{student}'s grade in {title}"


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


async def changes_in_files(
    outcome: Outcome,
    files: Mapping[str, File],
    digests: Mapping[str, str],
    skipped: Collection[str],
) -> list[str]:
    """New files, and cells that were empty, are the agent's to use."""
    changes = []
    for path, file in files.items():
        try:
            if (
                path in skipped
                or digest_of(await read_file(outcome.sandbox, path)) == digests[path]
            ):
                continue
            if isinstance(file, Book):
                changes += await changed_cells(outcome, path, file.cells())
            elif (
                not isinstance(file, Document) or await outcome.paragraphs(path) != file.paragraphs
            ):
                changes.append(path)
        except (FileProblemError, *ODDITIES):
            changes.append(path)
    return changes


async def changed_cells(outcome: Outcome, path: str, before: Mapping[Place, Value]) -> list[str]:
    book = await outcome.workbook(path)
    changed = (place for place, value in before.items() if not is_same(book[place].written, value))
    return [name_in(path, place) for place in changed]


def is_same(written: Value, original: Value) -> bool:
    """Programs that save a workbook may respell its formulas, and its numbers' last digits."""
    original = as_stored(original)
    if isinstance(original, str) and original.startswith("="):
        return _spelling(str(written)) == _spelling(original)
    if isinstance(original, bool) or isinstance(written, bool):
        return written is original
    if isinstance(original, int | float) and isinstance(written, int | float):
        return is_noise(written, original)
    return written == original


def _spelling(formula: str) -> list[str]:
    """Letter case and spaces matter only in its texts."""
    parts = formula.split('"')
    return [part if n % 2 else tidy(part).replace(" ", "") for n, part in enumerate(parts)]

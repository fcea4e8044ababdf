"""Takes the text that is graded out of an answer, or out of the agent's sandbox."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence

from envserver import Sandbox

MAX_BYTES = 1024 * 1024


class UnusableSubmissionError(Exception):
    """There is no text to grade. The message is the score's explanation."""


def checked_answer(answer: str) -> str:
    # Half of an emoji in a remark must not cost the reward.
    return _as_text("The answer", answer.encode(errors="replace"))


async def answer_or_file(
    sandbox: Sandbox, name: str, answer: str, read: Callable[[str, str], str | None]
) -> str:
    """`read` is given the answer and the file, and finds the code that takes the file's place."""
    try:
        written = await read_source(sandbox, name)
    except UnusableSubmissionError:
        if code := await asyncio.to_thread(read, checked_answer(answer), ""):
            return code
        raise
    return await asyncio.to_thread(read, checked_answer(answer), written) or written


async def read_source(sandbox: Sandbox, name: str) -> str:
    try:
        data = await sandbox.read_file(name, max_bytes=MAX_BYTES)
    except OSError as error:
        raise UnusableSubmissionError(f"{name} could not be read: {error.strerror}.") from error
    # Reading follows a link, but a listing gives the link's own size. One that is made to match,
    # or is not listed, gains nothing: it reaches only what the agent could have copied.
    with contextlib.suppress(OSError):
        listed = (await sandbox.list_files()).files.get(name)
        if listed is not None and listed.size != len(data):
            raise UnusableSubmissionError(f"{name} is a link, not a regular file.")
    return _as_text(name, data)


async def newest_of(sandbox: Sandbox, names: Sequence[str]) -> str | None:
    with contextlib.suppress(OSError):
        listing = await sandbox.list_files()
        if listing.complete:
            present = filter(listing.files.__contains__, names)
            return max(present, key=lambda name: listing.files[name].changed_ns, default=None)
    by_age = await sandbox.run(["ls", "-1tcd", *names])
    return next(filter(names.__contains__, by_age.stdout.decode(errors="replace").split()), None)


def _as_text(subject: str, data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise UnusableSubmissionError(f"{subject} is larger than the limit of {MAX_BYTES} bytes.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UnusableSubmissionError(f"{subject} is not UTF-8 text.") from None

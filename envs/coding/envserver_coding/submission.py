"""Takes the one thing that is graded out of the agent's sandbox."""

import re

from envserver import Sandbox
from envserver_coding.task import SOLUTION_FILE

MAX_BYTES = 1024 * 1024
# Models often end with "I have written the solution", which must not replace that solution.
_SIGN_OF_CODE = re.compile(
    r"""
    ``` | =
    | ^[ \t]+\S         # an indented line
    | ^[\w.]+\(         # a call
    | ^[^\w\s`*-]       # what no sentence or list item starts with
    | ^(async|class|def|for|from|if|import|pass|raise|return|try|while|with)\b
    """,
    re.MULTILINE | re.VERBOSE,
)


class UnusableSubmissionError(Exception):
    """There is no text to grade. The message is the score's explanation."""


async def read_submission(sandbox: Sandbox, answer: str) -> str:
    """The answer, or the solution file if the answer is blank or only a remark."""
    if _SIGN_OF_CODE.search(answer[:MAX_BYTES]):
        subject, data = "The answer", answer.encode(errors="surrogatepass")
    else:
        subject, data = SOLUTION_FILE, await _read_solution_file(sandbox)
    if len(data) > MAX_BYTES:
        raise UnusableSubmissionError(f"{subject} is larger than the limit of {MAX_BYTES} bytes.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UnusableSubmissionError(f"{subject} is not UTF-8 text.") from None


async def _read_solution_file(sandbox: Sandbox) -> bytes:
    try:
        data = await sandbox.read_file(SOLUTION_FILE, max_bytes=MAX_BYTES)
        listed = (await sandbox.list_files()).files.get(SOLUTION_FILE)
    except OSError as error:
        raise UnusableSubmissionError(
            f"{SOLUTION_FILE} could not be read: {error.strerror}."
        ) from error
    # Reading follows a link, but a listing gives the link's own size. One that is made to match
    # gains nothing: it reaches only what the agent could have copied.
    if listed is not None and listed.size != len(data):
        raise UnusableSubmissionError(f"{SOLUTION_FILE} is a link, not a regular file.")
    return data

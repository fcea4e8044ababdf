"""Decides whose fault an error is, and so what becomes of the episode.

An unscored episode escapes the penalty of a low score. So whatever the agent can cause is shown to
it or graded, and only the rest leaves an episode unscored.
"""

import errno
import logging
import traceback
from dataclasses import dataclass
from enum import Enum, auto

from pydantic import ValidationError

from envserver.environment.errors import GradingError, SetupError, ToolError
from envserver.environment.score import Score
from envserver.episodes.errors import UserRefusedError
from envserver.journal.records import End
from envserver.sandbox import SandboxBrokenError, SandboxError
from envserver.sandbox.errors import is_sandbox_os_error
from envserver_protocol.errors import EnvserverError
from envserver_protocol.problems import describe_problems
from envserver_protocol.text import encodable

logger = logging.getLogger(__name__)


class Phase(Enum):
    """Whose code was running."""

    TOOL = "The tool"
    HARNESS = "The harness"
    NEXT_STEP = "`next_step`"
    EARNED = "`earned`"
    VERIFY = "The verifier"
    SERVER = "It"


class Consequence(Enum):
    GOES_ON = auto()
    """The model reads the message as the result of its call. After `earned`, nothing is paid."""
    GRADED = auto()
    """The episode ends, and its files are graded."""
    ZERO = auto()
    UNSCORED = auto()


@dataclass(frozen=True)
class Blame:
    consequence: Consequence
    message: str
    output: str = ""
    """For the journal alone, since it may give answers away."""
    error: Exception | None = None
    """What a verifier has raised."""


def blame(error: Exception, phase: Phase) -> Blame:
    if phase is not Phase.SERVER:
        if isinstance(error, SandboxBrokenError | UserRefusedError):
            ending = Consequence.ZERO if phase is Phase.VERIFY else Consequence.GRADED
            return Blame(ending, str(error))
        if isinstance(error, OSError) and is_sandbox_os_error(error):
            is_judging = phase in (Phase.NEXT_STEP, Phase.EARNED, Phase.VERIFY)
            message = f"{error.filename}: {error.strerror}"
            return Blame(Consequence.ZERO if is_judging else Consequence.GOES_ON, message)
    if isinstance(error, SandboxError | SetupError):
        return Blame(Consequence.UNSCORED, str(error))
    if isinstance(error, ToolError) and phase in (Phase.TOOL, Phase.NEXT_STEP):
        return Blame(Consequence.GOES_ON, str(error))
    if isinstance(error, GradingError) and phase in (Phase.NEXT_STEP, Phase.VERIFY):
        return Blame(Consequence.UNSCORED, str(error), error.output)
    if phase in (Phase.HARNESS, Phase.SERVER):
        if isinstance(error, EnvserverError):
            return Blame(Consequence.UNSCORED, str(error))
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return Blame(Consequence.UNSCORED, "The server's disk is full.")
    return _blame_bug(error, phase)


def unscored_ending(error: BaseException) -> End:
    """For an error that has escaped an episode's own code."""
    if not isinstance(error, Exception):
        return End(status="abandoned", reason="The request was cancelled.")
    return End(status="error", reason=encodable(blame(error, Phase.SERVER).message))


def _blame_bug(error: Exception, phase: Phase) -> Blame:
    """It is named only by its type, since its message could hold an answer."""
    logger.error("%s failed.", phase.value, exc_info=error)
    failed = f"{phase.value} failed with {type(error).__name__}"
    if phase in (Phase.TOOL, Phase.EARNED):
        # A model could learn to set it off, and the verdict does not depend on either.
        return Blame(Consequence.GOES_ON, f"{failed}.")
    if phase is not Phase.VERIFY:
        return Blame(Consequence.UNSCORED, f"{failed}; see the log.")
    message = f"{failed}. The journal has the traceback."
    if isinstance(error, ValidationError) and error.title == Score.__name__:
        problems = describe_problems(error.errors())
        # A positional argument is named by its position.
        problems = "reward" + problems[1:] if problems.startswith("0:") else problems
        message = f"The verifier gave an invalid score ({problems})."
    return Blame(Consequence.UNSCORED, message, "".join(traceback.format_exception(error)))

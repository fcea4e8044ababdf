"""How an episode ends when the server is at fault."""

import errno
import logging

from envserver.errors import EnvserverError
from envserver.journal.records import End
from envserver.protocol.text import encodable

logger = logging.getLogger(__name__)


def failure(error: BaseException) -> End:
    """The ending for an error that the agent cannot have caused."""
    if not isinstance(error, Exception):
        return End(status="abandoned", reason="The request was cancelled.")
    if isinstance(error, EnvserverError):
        return End(status="error", reason=encodable(str(error)))
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return End(status="error", reason="The server's disk is full.")
    logger.error("An episode failed.", exc_info=error)
    return End(status="error", reason=f"It failed with {type(error).__name__}; see the log.")

"""Messages between the two sandboxes: a length, then a value."""

import posix

from .codec import COUNT_BYTES, MAX_BYTES, CodecError, decode, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The submission's side says this first.
READY = "ready"
# Any other message has a verb, its details and news. A verb is an operation, or one of these.
RETURNED = "returned"
RAISED = "raised"
GAVE_UP = "gave up"
STOP_SHARING = "stop sharing"


def frame(message: object) -> bytes:
    return framed(encode(message))


def framed(data: bytes) -> bytes:
    return len(data).to_bytes(COUNT_BYTES, "big") + data


class Channel:
    """Takes over standard input and output. Prints then go to the error output."""

    def __init__(self) -> None:
        self._input = open(posix.dup(0), "rb")  # noqa: SIM115
        self._output = open(posix.dup(1), "wb")  # noqa: SIM115
        posix.dup2(posix.open("/dev/null", posix.O_RDONLY), 0)
        posix.dup2(2, 1)

    def send(self, message: bytes) -> None:
        self._output.write(message)
        self._output.flush()

    def receive(self) -> "Any":
        """Raises EOFError if the other side has gone, and CodecError."""
        return decode(self.receive_bytes())

    def receive_bytes(self) -> bytes:
        size = int.from_bytes(self._read(COUNT_BYTES), "big")
        if size > MAX_BYTES:
            raise CodecError("the message is too large")
        return self._read(size)

    def _read(self, size: int) -> bytes:
        data = self._input.read(size)
        if len(data) < size:
            raise EOFError("the other side has gone")
        return data

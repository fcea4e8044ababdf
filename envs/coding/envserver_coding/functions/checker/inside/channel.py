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
PIPE_BYTES = 64 * 1024


def frame(message: object) -> bytes:
    return framed(encode(message))


def framed(data: bytes) -> bytes:
    return len(data).to_bytes(COUNT_BYTES, "big") + data


class Channel:
    def __init__(self, reader: int, writer: int) -> None:
        self._input, self._output = reader, writer

    def send(self, message: bytes) -> None:
        sent = posix.write(self._output, message)
        while sent < len(message):  # a signal has cut the write short
            sent += posix.write(self._output, message[sent:])

    def receive(self) -> "Any":
        """Raises EOFError if the other side has gone, and CodecError."""
        return decode(self.receive_bytes())

    def receive_bytes(self) -> bytes:
        size = int.from_bytes(self._read(COUNT_BYTES), "big")
        if size > MAX_BYTES:
            raise CodecError("the message is too large")
        return self._read(size)

    def _read(self, size: int) -> bytes:
        parts = []
        while size:
            if not (part := posix.read(self._input, min(size, PIPE_BYTES))):
                raise EOFError("the other side has gone")
            parts.append(part)
            size -= len(part)
        return b"".join(parts)


def take_standard_streams() -> Channel:
    """Prints then go to the error output."""
    channel = Channel(posix.dup(0), posix.dup(1))
    posix.dup2(posix.open("/dev/null", posix.O_RDONLY), 0)
    posix.dup2(2, 1)
    return channel

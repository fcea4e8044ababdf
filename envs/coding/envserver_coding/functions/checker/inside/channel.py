"""Messages between the two sandboxes: a length, then a value."""

import posix

from .codec import COUNT_BYTES, MAX_BYTES, CodecError, decode, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# After a function's name, this asks for the digest of its result.
DIGEST = ".digest"
# A reply from the submission's side is one of these, then its details.
READY = "ready"
RETURNED = "returned"
RAISED = "raised"
GAVE_UP = "gave up"


def frame(message: object) -> bytes:
    data = encode(message)
    return len(data).to_bytes(COUNT_BYTES, "big") + data


class Channel:
    """Takes over standard input and output. Prints then go to the error output."""

    def __init__(self) -> None:
        self._input = open(posix.dup(0), "rb")  # noqa: SIM115
        self._output = open(posix.dup(1), "wb")  # noqa: SIM115
        posix.dup2(posix.open("/dev/null", posix.O_RDONLY), 0)
        posix.dup2(2, 1)

    def send(self, framed: bytes) -> None:
        self._output.write(framed)
        self._output.flush()

    def receive(self) -> "Any":
        """Raises EOFError if the other side has gone, and CodecError."""
        size = int.from_bytes(self._read(COUNT_BYTES), "big")
        if size > MAX_BYTES:
            raise CodecError("the message is too large")
        return decode(self._read(size))

    def _read(self, size: int) -> bytes:
        data = self._input.read(size)
        if len(data) < size:
            raise EOFError("the other side has gone")
        return data

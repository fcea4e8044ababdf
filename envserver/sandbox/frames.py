"""The frames between host and guest. `guest/frames.h` describes each, and the two must agree."""

import struct
from enum import IntEnum, auto

VERSION = 3
CHUNK_BYTES = 64 * 1024
MAX_REQUEST_BYTES = 4 * 1024 * 1024
MAX_PIPE_BYTES = 1024 * 1024
MAX_U32 = 2**32 - 1

HEADER = struct.Struct("<IIB")
U32 = struct.Struct("<I")
U64 = struct.Struct("<Q")
SPAWN_REQUEST = struct.Struct("<QIIHHIIIIB")
EXIT_REPORT = struct.Struct("<QQQQQI??")
USAGE_REPORT = struct.Struct("<QQI?")
LIST_REPORT = struct.Struct("<?")
FILE_ENTRY = struct.Struct("<QQ?")


class Request(IntEnum):
    SPAWN = auto()
    READ = auto()
    WRITE = auto()
    LIST = auto()
    CONNECT = auto()
    LISTEN = auto()
    ACCEPT = auto()
    INPUT = auto()
    INPUT_END = auto()
    CREDIT = auto()
    KILL = auto()
    CLOSE = auto()
    KILL_ALL = auto()
    USAGE = auto()
    PAUSE = auto()
    RESUME = auto()
    RESTART = auto()
    SHORT_INPUT = auto()
    MEASURING = auto()
    WATCH_DISK = auto()


class Origin(IntEnum):
    PROGRAM = 0
    WARM_PARENT = auto()
    FORK = auto()


class Reply(IntEnum):
    READY = auto()
    OUTPUT = auto()
    ERROR_OUTPUT = auto()
    TAKEN = auto()
    DONE = auto()
    FAILED = auto()


def c_strings(*texts: str) -> bytes:
    """Raises ValueError for a NUL, which would split one string into two."""
    if any("\0" in text for text in texts):
        raise ValueError("A path, argument or variable cannot hold a NUL character.")
    return b"".join(text.encode(errors="surrogateescape") + b"\0" for text in texts)

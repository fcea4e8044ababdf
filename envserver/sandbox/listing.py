"""The files below a folder in a sandbox."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from envserver.sandbox import frames
from envserver.sandbox.channel import Channel
from envserver.sandbox.frames import FILE_ENTRY, U32, Request

# About 20,000 files. It bounds the time that one listing takes from the event loop.
MAX_LISTING_BYTES = 1024 * 1024
# As in `guest/listing.c`.
CLOCK_TICK_NS = 10_000_000


@dataclass(frozen=True, slots=True)
class FileStatus:
    size: int
    changed_ns: int
    just_changed: bool = field(compare=False)
    """So recently that another write might leave the time as it is."""


@dataclass(frozen=True)
class Listing:
    files: dict[str, FileStatus]
    """By relative path. A link is listed as itself, and folders are not listed."""
    complete: bool


async def list_files(channel: Channel, folder: str, leave_out: Sequence[str]) -> Listing:
    request = U32.pack(MAX_LISTING_BYTES) + frames.c_strings(folder, *leave_out)
    with channel.open(Request.LIST, request, folder, MAX_LISTING_BYTES) as job:
        await job.promptly(job.is_done)
        (complete,) = job.unpack_report(frames.LIST_REPORT)

    files = {}
    entry = 0
    while (end := job.output.find(b"\0", entry + FILE_ENTRY.size)) >= 0:
        path = job.output[entry + FILE_ENTRY.size : end].decode(errors="surrogateescape")
        files[path] = FileStatus(*FILE_ENTRY.unpack_from(job.output, entry))
        entry = end + 1
    return Listing(files, complete)

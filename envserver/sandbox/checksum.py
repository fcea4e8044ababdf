"""A checksum of what a sandbox wrote: names, kinds, sizes and content. It follows no link.

It also runs as a script, as the files' owner, and so imports only the standard library.
"""

import errno
import os
import stat
import sys
import zlib
from collections.abc import Iterable

BLOCK_BYTES = 64 * 1024
MAX_DEPTH = 200  # each level holds a descriptor
_ZEROS = bytes(BLOCK_BYTES)
_SAFELY = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def checksum_of(paths: Iterable[str | os.PathLike[str]]) -> str:
    """A copy has the same one, wherever it lies and whoever owns it. Raises OSError."""
    contents: dict[object, int] = {}  # so that a file with many hard links is read once

    def of_entry(name: str, folder: int | None, depth: int) -> int:
        status = os.stat(name, dir_fd=folder, follow_symlinks=False)
        kind, inside = stat.S_IFMT(status.st_mode), None
        if stat.S_ISLNK(kind):
            return _crc(os.readlink(name, dir_fd=folder))
        if (inode := (status.st_dev, status.st_ino)) in contents:
            return contents[inode]
        if stat.S_ISREG(kind) or (stat.S_ISDIR(kind) and depth < MAX_DEPTH):
            opened = os.open(name, _SAFELY, dir_fd=folder)
            try:
                if stat.S_ISREG(kind):
                    contents[inode] = _of_content(opened, status.st_size)
                    return contents[inode]
                names = sorted(os.listdir(opened))
                inside = [(each, of_entry(each, opened, depth + 1)) for each in names]
            finally:
                os.close(opened)
        return _crc((kind, inside))

    present = sorted(os.fspath(path) for path in paths if os.path.lexists(path))
    return f"{_crc([of_entry(path, None, 0) for path in present]):08x}"


def _of_content(file: int, size: int) -> int:
    """Holes are skipped, and count as the zeros that a copy may have in their place."""
    crc, offset = _crc(size), 0
    while offset < size:
        try:
            offset = os.lseek(file, offset, os.SEEK_DATA) // BLOCK_BYTES * BLOCK_BYTES
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            break
        block = os.pread(file, BLOCK_BYTES, offset)
        if not _ZEROS.startswith(block):
            crc = zlib.crc32(block, _crc((crc, offset)))
        offset += BLOCK_BYTES
    return crc


def _crc(value: object) -> int:
    return zlib.crc32(ascii(value).encode())


if __name__ == "__main__":
    sys.stdout.write(checksum_of(sys.argv[1:]))

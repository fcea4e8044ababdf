"""Sets of files, held in memory until their paths are known to be safe."""

import gzip
import hashlib
import io
import re
import tarfile
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from envserver.environment.paths import may_escape
from envserver.sandbox import Sandbox
from envserver_protocol.errors import EnvserverError

LONGEST_NAME_BYTES, LONGEST_PATH_BYTES, DEEPEST = 255, 1024, 32
UNPACK_S = 600
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")


class File(NamedTuple):
    content: bytes
    executable: bool = False


Tree = dict[str, File]
"""By relative path. It has no links, so nothing written from it can leave its folder."""


class PathError(EnvserverError):
    pass


def text_file(text: str) -> File:
    return File(text.encode(), executable=text.startswith("#!"))


def below(folder: str, tree: Tree) -> Tree:
    return {f"{folder}/{path}": file for path, file in tree.items()}


def check_paths(paths: Collection[str]) -> None:
    """Raises PathError."""
    for path in paths:
        if problem := _problem_with(path):
            raise PathError(f"The path {path[:200]!a} {problem}.")
        for folder in map(str, PurePosixPath(path).parents):
            if folder in paths:
                raise PathError(f"The path {folder!a} is both a file and a folder.")


def write_tree(tree: Tree, folder: Path) -> None:
    """`folder` must be new. Raises PathError or OSError."""
    for path in filter(may_escape, tree):
        raise PathError(f"The path {path[:200]!a} must be relative.")
    folder.mkdir()
    for path, file in tree.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(file.content)
        (folder / path).chmod(0o755 if file.executable else 0o644)


def digest_of(*trees: Tree) -> str:
    digest = hashlib.sha256()
    for number, tree in enumerate(trees):
        for path, file in sorted(tree.items()):
            digest.update(ascii((number, path, len(file.content))).encode() + file.content)
    return digest.hexdigest()


def pack(tree: Tree, compression: int = 0) -> bytes:
    """A .tar.gz file. Equal trees give equal bytes."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path, file in sorted(tree.items()):
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(file.content), 0o755 if file.executable else 0o644
            member.mtime = 946_684_800  # zip files, which tests may make, begin in 1980
            archive.addfile(member, io.BytesIO(file.content))
    return gzip.compress(packed.getvalue(), compression, mtime=0)


async def copy_into(sandbox: Sandbox, tree: Tree, folder: str) -> None:
    command = ["sh", "-c", 'mkdir -p "$0" && tar -xzpof - -C "$0"', folder]
    result = await sandbox.run(command, stdin=pack(tree), timeout_s=UNPACK_S)
    if result.exit_code:
        raise EnvserverError(f"Files could not be copied into a sandbox: {result.text[-300:]}")


def _problem_with(path: str) -> str | None:
    parts = path.split("/")
    if _UNPRINTABLE.search(path):
        return "has a control character, or is not UTF-8"
    if may_escape(path):
        return "must be relative, with no `.` or `..` in it"
    if ".git" in map(str.lower, parts):
        return "belongs to git"
    is_too_long = len(path.encode()) > LONGEST_PATH_BYTES or len(parts) > DEEPEST
    if is_too_long or any(len(part.encode()) > LONGEST_NAME_BYTES for part in parts):
        return "is too long"
    return None

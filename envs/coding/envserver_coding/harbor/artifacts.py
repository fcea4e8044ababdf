"""Carries the agent's work to a separate verifier, and nothing that reaches beyond it."""

import asyncio
import io
import posixpath
import tarfile
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import PurePosixPath

from envserver.toolkit import run_within
from envserver_coding.archives import UnpackError, unpack
from envserver_coding.harbor.places import Places
from envserver_coding.harbor.settings import Artifact

MOST_BYTES = 256 * 1024 * 1024
PACK_S = 300
# A link to anywhere else could lead to the tests' own answers.
LINKS_MAY_LEAD_TO = ("/usr/", "/bin/", "/lib/", "/opt/")
_PACK = '[ -e "$0" ] || exit 0; cd "$(dirname "$0")" && tar -cf - "./$(basename "$0")"'


async def carry(artifact: Artifact, source: Places, verifier: Places) -> None:
    """What the agent has deleted is deleted there too. Raises UnpackError."""
    path, there = source.of(artifact.source), verifier.of(artifact.source)
    command = ["sh", "-c", _PACK, path]
    packed = await run_within(source.sandbox, command, PACK_S, cwd="/", max_bytes=MOST_BYTES)
    if packed.output_exceeded or packed.timed_out:
        raise UnpackError(f"{artifact.source} is larger than {MOST_BYTES >> 20} MiB.")
    await verifier.empty(artifact.source)
    if not packed.output:
        return
    archive, folder_mode = await asyncio.to_thread(
        _only_below, path, packed.output, artifact.exclude
    )
    if folder_mode is not None:
        await verifier.make(artifact.source)
    await unpack(verifier.sandbox, archive, posixpath.dirname(there))
    if folder_mode is not None:  # it fails where the folder is another user's, and that is fine
        await verifier.sandbox.run(["chmod", f"{folder_mode:o}", there], cwd="/")


def _only_below(path: str, archive: bytes, exclude: list[str]) -> tuple[bytes, int | None]:
    """The agent may have replaced `tar`, so its archive is written anew.

    If the artifact is a folder, its own entry is left out, and its mode is given instead.
    """
    safe, folder_mode = io.BytesIO(), None
    try:
        with (
            tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as given,
            tarfile.open(fileobj=safe, mode="w", format=tarfile.GNU_FORMAT) as kept,
        ):
            for member in _safe_members(given, path, exclude):
                plain = _plain(member)
                if plain.isdir() and "/" not in plain.name:
                    folder_mode = plain.mode
                else:
                    kept.addfile(plain, given.extractfile(member) if member.isreg() else None)
    except (tarfile.TarError, ValueError, OverflowError, RecursionError) as error:
        raise UnpackError(f"{path} could not be carried over: {error}") from error
    return safe.getvalue(), folder_mode


def _safe_members(
    archive: tarfile.TarFile, path: str, exclude: list[str]
) -> Iterator[tarfile.TarInfo]:
    """Each is new, and lies in a real folder that came before it."""
    parent, top = posixpath.split(path)
    types = {PurePosixPath(): tarfile.DIRTYPE}
    for member in archive:
        name = PurePosixPath(member.name)
        is_placed = name.parts[:1] == (top,) and types.get(name.parent) == tarfile.DIRTYPE
        if not is_placed or name.name == ".." or name in types or _is_excluded(name, exclude):
            continue
        if member.islnk():
            is_safe = types.get(PurePosixPath(member.linkname)) == tarfile.REGTYPE
        elif member.issym():
            is_safe = _stays_in(path, posixpath.join(parent, name), member.linkname)
        else:
            is_safe = member.type in (tarfile.DIRTYPE, tarfile.REGTYPE)
        if is_safe:
            types[name] = member.type
            yield member


def _plain(member: tarfile.TarInfo) -> tarfile.TarInfo:
    plain = tarfile.TarInfo(str(PurePosixPath(member.name)))
    plain.type, plain.linkname, plain.mtime = member.type, member.linkname, int(member.mtime)
    plain.mode, plain.size = member.mode & 0o7777, member.size if member.isreg() else 0
    return plain


def _stays_in(top: str, link: str, target: str) -> bool:
    """A `..` after a name could follow another link, so only leading ones are allowed."""
    parts = PurePosixPath(target).parts
    ups = parts.count("..")
    if set(parts[:ups]) - {".."}:
        return False
    reached = posixpath.normpath(posixpath.join(posixpath.dirname(link), target))
    return f"{reached}/".startswith((f"{top}/", *LINKS_MAY_LEAD_TO))


def _is_excluded(name: PurePosixPath, patterns: list[str]) -> bool:
    below = "/".join(name.parts[1:])
    return any(
        fnmatch(each, pattern.strip("/")) for each in (name.name, below) for pattern in patterns
    )

"""Reads the agent's requirements and settings, and writes them anew for grading.

pip gets only lines that were recognised here. A URL or a path would let it build, and so run, the
agent's code, and so would a line that pip decodes or expands in some other way than we do.
"""

import configparser
import posixpath
import re

from envserver import Sandbox
from envserver_mlops.dependencies.project import REQUIREMENTS, SETTINGS, settings_with

# Small, since the server parses them, and configparser's time grows with the square of a line.
MOST_BYTES, MOST_SETTINGS_BYTES = 64 * 1024, 2 * 1024
MOST_FILES, MOST_LINES, LONGEST_LINE = 16, 500, 1000
CONSTRAINTS = "constraints.txt"

_NAME = r"[A-Za-z0-9][\w.-]*+ ?(\[[\w., -]*\])?[\w.*+!<>=~,() ]*+"
_WHEEL = r"(\./)?wheels/[\w.-]+\.whl"
_MARKER = r""";[\w.<>=!~,()"' ]*"""
_REQUIREMENT = re.compile(rf"({_WHEEL}|{_NAME}) ?({_MARKER})?", re.ASCII)
_HASH = re.compile(r" --hash[= ]sha\d+:[0-9a-f]+(?= |$)")
_INCLUDE = re.compile(r"(-r|-c|--requirement|--constraint)[= ]?(\S+)")
# These change nothing, since the folder has only final releases as wheels.
_NEEDLESS = re.compile(
    r"--no-index|--pre|--prefer-binary|--only-binary[= ]:all:"
    r"|(-f ?|--find-links[= ])(\./|/\S*/)?wheels/?"
)


class RefusedError(Exception):
    """Its message says what is wrong with the agent's files."""


async def submitted_files(sandbox: Sandbox) -> dict[str, str]:
    lines: dict[str, list[str]] = {REQUIREMENTS: [f"-c {CONSTRAINTS}"], CONSTRAINTS: []}
    wanted = [(REQUIREMENTS, REQUIREMENTS)]
    for path, kind in wanted:  # it grows as files include others
        text = await _read(sandbox, path, MOST_BYTES)
        if len(text.splitlines()) > MOST_LINES:
            raise RefusedError(f"{path} has over {MOST_LINES} lines.")
        for line in _logical_lines(text):
            if len(line) > LONGEST_LINE:
                raise RefusedError(f"{path} has a line of over {LONGEST_LINE} characters.")
            if include := _INCLUDE.fullmatch(line):
                target = posixpath.join(posixpath.dirname(path), include[2])
                is_constraint = include[1] in ("-c", "--constraint")
                entry = _within(sandbox, target), CONSTRAINTS if is_constraint else REQUIREMENTS
                if entry not in wanted:
                    wanted.append(entry)
            elif _REQUIREMENT.fullmatch(_HASH.sub("", line)):
                lines[kind].append(line)
            elif not _NEEDLESS.fullmatch(line):
                raise RefusedError(f"{path} has a line that names no package: {line[:100]!r}.")
        if len(wanted) > MOST_FILES:
            raise RefusedError(f"The requirements are spread over more than {MOST_FILES} files.")
    files = {path: "".join(f"{line}\n" for line in each) for path, each in lines.items()}
    return files | {SETTINGS: settings_with(await _library_path(sandbox))}


def _logical_lines(text: str) -> list[str]:
    uncommented = "\n".join(re.sub(r"(^|\s)#.*", "", line) for line in text.splitlines())
    lines = uncommented.replace("\\\n", "").splitlines()
    return [" ".join(words) for line in lines if (words := line.split())]


async def _library_path(sandbox: Sandbox) -> str:
    settings = configparser.ConfigParser(interpolation=None)
    try:
        settings.read_string(await _read(sandbox, SETTINGS, MOST_SETTINGS_BYTES), SETTINGS)
    except configparser.Error as error:
        raise RefusedError(f"{SETTINGS} cannot be parsed: {str(error)[:200]!r}") from error
    folders = settings.get("runtime", "library_path", fallback="").split(":")
    return ":".join(_within(sandbox, folder) for folder in folders if folder)


def _within(sandbox: Sandbox, path: str) -> str:
    """Relative to the project, which may lie elsewhere in the next sandbox."""
    relative = posixpath.relpath(posixpath.join(sandbox.workdir, path), sandbox.workdir)
    if relative.partition("/")[0] == ".." or not re.fullmatch(r"[\w./+ -]{1,500}", relative):
        raise RefusedError(f"{path[:100]!r} is not a plain path inside the project.")
    return relative


async def _read(sandbox: Sandbox, path: str, most_bytes: int) -> str:
    try:
        content = await sandbox.read_file(path, max_bytes=most_bytes)
    except OSError as error:
        raise RefusedError(f"{path} cannot be read: {error.strerror}.") from error
    return content.decode("utf-8-sig", errors="replace")

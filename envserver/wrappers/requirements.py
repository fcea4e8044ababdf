"""Works out which Python packages a wrapped environment's sandboxes get."""

import re
import tomllib
from importlib.metadata import version
from pathlib import Path

from envserver.environment.errors import DefinitionError
from envserver.sandbox.images.wheels import hide_credentials, is_from_an_index, local_file
from envserver.wrappers.address import Address
from envserver.wrappers.source import Source

OPENENV = "openenv>=0.10,<0.11"
# Building a package would run its code on the host.
ONLY_WHEELS = "--only-binary=:all:"
OWN_LIST = "Write your own list, and name it with the option ,requirements=FILE."
_LIBRARY_NAMES = {"openenv": {"openenv", "openenv-core"}, "gym": {"gymnasium"}}
# pip builds a path or an archive, builds everything after some options, and fills in variables.
_MORE_THAN_A_NAME = re.compile(
    r"[@/$]|\s-(?!-hash\b)|\.(tar(\.\w+)?|t[bglx]z|zip|whl)\s*(\[|;|\s--|$)", re.IGNORECASE
)


def requirements_of(address: Address, source: Source) -> tuple[list[str], Path]:
    """With the folder that their local files are relative to. Raises DefinitionError."""
    base = Path.cwd()
    added = [str(local_file(line, base) or line) for line in address.package]
    library = _LIBRARY_NAMES[address.kind]
    if address.requirements:
        file = Path(address.requirements).expanduser().absolute()
        lines, base = [*_lines_of(file), *added], file.parent
    else:
        own = []
        for line in _listed_by(source):
            if is_from_an_index(line) and not _MORE_THAN_A_NAME.search(line):
                own += [] if _name_in(line) == "envserver" else [line]
            elif _name_in(line) not in library:
                raise DefinitionError(
                    f"{address.head} needs {hide_credentials(line)!r}, which is not just a "
                    "package on an index. pip could run its code on this machine, or read your "
                    f"variables. {OWN_LIST}"
                )
        lines = [ONLY_WHEELS, *own, *added]
    if not library & set(map(_name_in, lines)):
        lines.append(OPENENV if address.kind == "openenv" else f"gymnasium=={version('gymnasium')}")
    return lines, base


def _listed_by(source: Source) -> list[str]:
    if source.installed is not None:
        return [line for line in source.installed if not re.search(r";.*\bextra\b", line)]
    for folder in source.folders:
        if (listed := _dependencies_in(folder / "pyproject.toml")) is not None:
            return listed
    files = (folder / "requirements.txt" for folder in source.folders)
    return next(map(_lines_of, filter(Path.is_file, files)), [])


def _dependencies_in(file: Path) -> list[str] | None:
    try:
        settings = tomllib.loads(_text_of(file)) if file.is_file() else {}
    except tomllib.TOMLDecodeError as error:
        raise DefinitionError(f"{file} is not valid TOML: {error}.") from error
    match settings:
        case {"project": {"dependencies": list(listed)}}:
            return [" ".join(str(each).split()) for each in listed]
    return None


def _lines_of(file: Path) -> list[str]:
    lines = _text_of(file).replace("\\\n", " ").splitlines()
    return list(filter(None, (re.sub(r"(^|\s)#.*", "", line).strip() for line in lines)))


def _text_of(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise DefinitionError(f"Cannot read {file}: {error.strerror}.") from error


def _name_in(line: str) -> str:
    is_wheel = line.endswith(".whl") and "@" not in line
    name = Path(line).name.partition("-")[0] if is_wheel else re.split(r"[^\w.-]", line)[0]
    return re.sub(r"[_.]", "-", name).lower()

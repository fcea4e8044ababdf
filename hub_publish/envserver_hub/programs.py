"""Which of this machine's programs a Space will also have, as far as dpkg can tell."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from envserver.sandbox.images.image import SYSTEM_PATH

# Python's slim image is Debian's required packages and these, with Python in /usr/local.
IN_BASE = ("apt", "ca-certificates", "netbase", "tzdata")
ALTERNATIVES = Path("/var/lib/dpkg/alternatives")
FIELDS = "${db:Status-Status};${Package};${Essential}${Priority};${Provides};"
FIELDS += "${Pre-Depends},${Depends}\n"


def link_programs(packages: Sequence[str], folder: Path, report: Callable[[str], None]) -> bool:
    """Fills `folder`, for a PATH. Gives False if this machine has no dpkg."""
    if shutil.which("dpkg-query") is None:
        return False
    installed, lacking = _with_dependencies(packages)
    if lacking:
        report(f"The check lacks programs that the Space has: apt install {' '.join(lacking)}")
    files = set(_query("--listfiles", *installed))
    names = {os.path.basename(file) for file in files if os.path.dirname(file).endswith("bin")}
    # Such as `awk`, which no package owns.
    choices = {file.name: file.read_text().splitlines() for file in ALTERNATIVES.glob("*")}
    names |= {name for name, lines in choices.items() if files.intersection(lines)}
    names |= {"python", "python3"}
    for name in names:
        if program := shutil.which(name, path=SYSTEM_PATH):
            (folder / name).symlink_to(program)
    return True


def _with_dependencies(packages: Sequence[str]) -> tuple[set[str], list[str]]:
    """The installed ones, and then those of `packages` that are not."""
    depends: dict[str, str] = {}
    providers: dict[str, str] = {}
    waiting = [*IN_BASE, *packages]
    for line in _query("--show", f"--showformat={FIELDS}"):
        status, name, rank, provides, needs = line.split(";")
        if status == "installed":
            depends[name] = needs
            providers |= dict.fromkeys(_names(provides, ","), name)
            waiting += [name] if rank.startswith("yes") or rank.endswith("required") else []
    providers |= {name: name for name in depends}
    found: set[str] = set()
    while waiting:
        choices = (providers[name] for name in _names(waiting.pop(), "|") if name in providers)
        if (name := next(choices, "")) and name not in found:
            found.add(name)
            waiting += depends[name].split(",")
    return found, [name for name in packages if name not in providers]


def _names(relations: str, separator: str) -> list[str]:
    """Without their versions and architectures."""
    return [re.split(r"[ :(]", each.strip())[0] for each in relations.split(separator)]


def _query(*arguments: str) -> list[str]:
    command = ["dpkg-query", *arguments]
    return subprocess.run(command, capture_output=True, text=True).stdout.splitlines()

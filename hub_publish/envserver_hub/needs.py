"""What a Space must install for its environment, besides envserver."""

import re
import tomllib
from collections.abc import Sequence
from importlib.metadata import entry_points

from envserver.environment.loading import LoadedEnvironment
from envserver_hub.errors import PushError
from envserver_hub.own_copy import PROJECT, own_packages
from envserver_protocol.addresses import ENTRY_POINTS

_DEBIAN_NAME = re.compile(r"[a-z0-9][a-z0-9+.-]+")


def is_generated(loaded: LoadedEnvironment) -> bool:
    """Going through such tasks would make each of them."""
    return loaded.catalog.is_on_demand and loaded.catalog.source is None


def system_packages(loaded: LoadedEnvironment, more: Sequence[str]) -> list[str]:
    """Of its families, only those that play one of its tasks count. Raises PushError."""
    if is_generated(loaded):
        players = set(loaded.definition.families.values())
    else:
        players = set(map(loaded.class_for, loaded.catalog.across_splits().values()))
    lists = [more, *(each.system_packages for each in {loaded.definition, *players})]
    for text in (each for each in lists if isinstance(each, str)):
        raise PushError(f"`system_packages` is a list. Write [{text!r}].")
    names = sorted({name for each in lists for name in each})
    for name in (name for name in names if not _DEBIAN_NAME.fullmatch(name)):
        raise PushError(f"{name!r} cannot name a Debian package.")
    return names


def extra_requirements(loaded: LoadedEnvironment) -> list[str]:
    """Those of the extras that a bundled environment needs, also for a class that extends one."""
    extended = {each.__module__.partition(".")[0] for each in loaded.definition.__mro__}
    extended &= {path.rpartition("/")[2] for path in own_packages()}
    points = [point for point in entry_points(group=ENTRY_POINTS) if point.module in extended]
    settings = tomllib.loads((PROJECT / "pyproject.toml").read_text(encoding="utf-8"))
    extras = settings["project"]["optional-dependencies"]
    names = [name for point in points for name in point.extras]
    # A split with the name of an extra, as `miniwob` is, has its tasks from that extra.
    names += [split for split in loaded.catalog.splits if points and split in extras]
    return [line for name in names for line in extras[name] if not line.startswith("envserver[")]

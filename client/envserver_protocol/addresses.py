"""How a host, a server, an environment's folder and a data set are named."""

import ipaddress
import os
import re
from importlib.metadata import entry_points

ENTRY_POINTS = "envserver.environments"
MANIFEST = "openenv.yaml"
HUB_PREFIX = "hf://"
BUILTIN_PREFIX = "builtin:"
WRAPPER_PREFIXES = ("openenv:", "gym:")
GATEWAY_HEADER = "envserver-gateway"
MEMBER_HEADER = "envserver-member"
# Before these environments existed, such a name meant the folder.
_NAMES_OF_FOLDERS_TOO = ("math", "reasoning")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_wrapped(environment: str) -> bool:
    """Whether it is someone else's, such as `gym:CartPole-v1,reward_range=0:500`."""
    return environment.startswith(WRAPPER_PREFIXES)


def split_wrapped(environment: str) -> tuple[str, str, list[tuple[str, str]]]:
    """Its kind, what it wraps, and its options. A value may hold commas, as a list does."""
    head, *rest = re.split(r", ?([A-Za-z_][\w.-]*)=", environment)
    kind, _, place = head.partition(":")
    names = (name.replace("-", "_") for name in rest[::2])
    return kind, place, list(zip(names, rest[1::2], strict=True))


def wrapped_name(environment: str) -> str:
    """Under which it is served: that of its class or its id, unless an option gives another."""
    _, place, options = split_wrapped(environment)
    return dict(options).get("name") or re.sub(r"[^\w-]", "-", place.rpartition(":")[2])


def is_folder(environment: str) -> bool:
    """An installed environment's name means that environment. `./name` is always a folder."""
    if is_wrapped(environment):
        return False
    if os.sep in environment or environment in (".", ".."):
        return True
    return os.path.isdir(environment) and environment not in entry_points(group=ENTRY_POINTS).names


def name_clash(environment: str) -> str | None:
    """Why a name that a user has given cannot be used in this folder, if it cannot."""
    if environment not in _NAMES_OF_FOLDERS_TOO or not os.path.isdir(environment):
        return None
    return (
        f"{environment!r} is both an installed environment and a folder here. Write "
        f"./{environment} for the folder, or work in another folder for the installed one."
    )

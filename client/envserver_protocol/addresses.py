"""How a host, a server, an environment's folder and a data set are named."""

import ipaddress
import os
from importlib.metadata import entry_points

ENTRY_POINTS = "envserver.environments"
MANIFEST = "openenv.yaml"
HUB_PREFIX = "hf://"
BUILTIN_PREFIX = "builtin:"
GATEWAY_HEADER = "envserver-gateway"
MEMBER_HEADER = "envserver-member"
# Before these environments existed, such a name meant the folder.
_NAMES_OF_FOLDERS_TOO = ("math", "reasoning")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_folder(environment: str) -> bool:
    """An installed environment's name means that environment. `./name` is always a folder."""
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

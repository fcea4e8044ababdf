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

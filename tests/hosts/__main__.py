"""Runs a command on another kind of host. It needs root. Containers and gVisor have no network."""

import argparse
import signal
import subprocess
import sys
from pathlib import Path

from tests.hosts.host import PROJECT
from tests.hosts.kinds import NAMES, made

parser = argparse.ArgumentParser(prog="python -m tests.hosts", description=__doc__)
parser.add_argument("--user", type=int, help="run as this user, such as 0, and not the host's own")
parser.add_argument("--share", type=Path, action="append", default=[], help="a folder to read")
parser.add_argument("name", choices=NAMES)
parser.add_argument("command", nargs="+", help="after --")
options = parser.parse_args()
changes = {} if options.user is None else {"user": options.user}
with made(options.name, *map(Path.resolve, options.share), **changes) as host:
    command = subprocess.Popen(host.command(*options.command), cwd=PROJECT)
    signal.signal(signal.SIGTERM, lambda *_: command.terminate())
    sys.exit(command.wait())

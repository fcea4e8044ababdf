"""Hosts that are this machine with something taken away, in namespaces of their own."""

import os
import shlex
import stat
import sys

from tests.hosts.host import NEEDED, PROJECT, Host, under_filter
from tests.programs import need_program

NOBODY = 65534
# The maps must be written from outside the namespace, and `unshare` would ask /etc/subuid.
WITH_SAME_IDS = """
import ctypes, os, sys
parent, (waiting, ready) = os.getpid(), os.pipe()
if os.fork() == 0:
    os.read(waiting, 1)
    for name in ("uid_map", "gid_map"):
        with open(f"/proc/self/{name}") as ours, open(f"/proc/{parent}/{name}", "w") as theirs:
            theirs.write("".join("{0} {0} {2}\\n".format(*line.split()) for line in ours))
    os._exit(0)
assert ctypes.CDLL(None).unshare(0x10000000) == 0
os.write(ready, b".")
assert os.wait()[1] == 0
os.execvp(sys.argv[1], sys.argv[1:])
"""
WITHOUT_NETWORK_NAMESPACES = [
    *(sys.executable, "-IS", "-c", WITH_SAME_IDS),
    *("sh", "-ec", 'echo 0 >/proc/sys/user/max_net_namespaces; exec "$@"', "-"),
]


def machine(
    folder, shared, *, user=NOBODY, kernel=None, one_id=False, networks=True, local_home=True
):
    """Its user is an ordinary one, as on a cluster."""
    home = folder / "home"
    home.mkdir()
    os.chown(home, user, user)
    steps = [] if local_home else _overlay_on(home, folder)
    steps += _within_reach([*NEEDED, *shared, folder])
    script = "\n".join([*map(shlex.join, steps), shlex.join(["cd", str(PROJECT)]), 'exec "$@"'])
    prefix = ["unshare", "--mount", "sh", "-ec", script, "-"]
    prefix += under_filter(kernel) if kernel else []
    prefix += [] if networks else WITHOUT_NETWORK_NAMESPACES
    prefix += ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
    prefix += ["unshare", "--map-root-user"] if one_id else []
    return Host(prefix, home)


def gvisor(folder, shared):
    """It sees all of this machine's files, and keeps its own writes in memory."""
    home = folder / "home"
    home.mkdir()
    prefix = [need_program("runsc"), "--root", folder / "state", "--network=none"]
    return Host([*prefix, "--ignore-cgroups", "do", "--cwd", PROJECT], home)


def _overlay_on(home, folder):
    """Like NFS, an overlay cannot hold the upper layer of another."""
    for name in ("lower", "work"):
        (folder / name).mkdir()
    layers = f"lowerdir={folder}/lower,upperdir={home},workdir={folder}/work"
    return [["mount", "-t", "overlay", "-o", layers, "overlay", str(home)]]


def _within_reach(paths):
    """Covers each folder of root's that is in the way with an empty one that holds only these."""
    closed = {}
    for path in paths:
        in_the_way = [above for above in path.parents if not above.stat().st_mode & stat.S_IXOTH]
        if in_the_way:
            closed.setdefault(in_the_way[-1], []).append(path)
    steps = []
    for above, wanted in closed.items():
        steps.append(["cd", str(above)])  # from where what is covered can still be named
        steps.append(["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", str(above)])
        for path in wanted:
            source = str(path.relative_to(above))
            steps.append(["mkdir", "-p", str(path)])
            steps.append(["mount", "--no-canonicalize", "--rbind", source, str(path)])
    return steps

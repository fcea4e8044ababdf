"""The hosts that trainers use, each made on this machine by taking abilities away."""

import contextlib
import os
import tempfile
from pathlib import Path

import pytest

from envserver.sandbox.folders import remove_tree
from tests.engine import docker_engine
from tests.hosts.containers import USER, conda_python, container, system_python
from tests.hosts.machines import gvisor, machine

CONTAINERS = {
    "container": {},
    "container-no-landlock": {"kernel": "no-landlock"},  # a stand-in for such a kernel
    "system-python": {"python": system_python},
    "conda-python": {"python": conda_python},
    # Stand-ins for a Hugging Face Space, which is known to run as user 1000 in a container.
    "space": {"user": USER},
    "space-no-landlock": {"user": USER, "kernel": "no-landlock"},
    # The same user, since root would get `chroot` and so not try the `process` backend.
    "space-system-python": {"user": USER, "python": system_python},
    "rhel9": {"user": USER, "kernel": "misreported-landlock"},  # a stand-in
}
MACHINES = {
    "one-id": {"one_id": True},  # a stand-in for enroot's remapped root, made in the same way
    "no-network-namespaces": {"networks": False},
    "rhel8": {"kernel": "linux-4.18"},  # a stand-in
    "nfs": {"local_home": False},  # a stand-in
    "unrestricted": {},
}
NAMES = [*CONTAINERS, *MACHINES, "gvisor"]


@contextlib.contextmanager
def made(name, *shared, engine=None, **changes):
    """Gives a `Host` that can read the `shared` folders. `user=0` is one of the `changes`."""
    if os.geteuid() != 0:
        pytest.skip("only root can make other hosts")
    with contextlib.ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="host-", dir="/var/tmp"))
        stack.callback(remove_tree, folder)
        folder.chmod(0o755)
        if name in CONTAINERS:
            engine = engine or stack.enter_context(docker_engine())
            yield container(engine, folder, shared, **CONTAINERS[name] | changes)
        elif name in MACHINES:
            yield machine(folder, shared, **MACHINES[name] | changes)
        else:
            yield {"gvisor": gvisor}[name](folder, shared, **changes)

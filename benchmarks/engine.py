"""A Docker engine of the tests' own, on a private socket and with no bridge."""

import contextlib
import json
import os
import secrets
import subprocess
import tempfile
from pathlib import Path

import pytest

from envserver.sandbox.own_cgroups import own_cgroups
from tests.leftovers import wait_for
from tests.programs import need_program

# In namespaces of its own, so that its mounts, interfaces and processes all end with it.
ALONE = ["unshare", "--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
WITH_OWN_RUN = ["sh", "-c", 'mount -t tmpfs run /run && exec "$@"', "-"]
NO_NETWORK = [f"--{name}=false" for name in ("iptables", "ip6tables", "ip-forward", "ip-masq")]


@contextlib.contextmanager
def docker_engine():
    """Gives the value for DOCKER_HOST."""
    if os.geteuid() != 0:
        pytest.skip("only root can start a Docker engine")
    dockerd = need_program("dockerd", "docker.io")
    cgroup = f"envserver-engine-{secrets.token_hex(4)}"
    with tempfile.TemporaryDirectory(prefix="engine") as name:  # a socket's path must be short
        folder = Path(name)
        (folder / "daemon.json").write_text(json.dumps({"deprecated-key-path": f"{folder}/key"}))
        command = [
            *("setpriv", "--pdeathsig", "KILL", *ALONE, *WITH_OWN_RUN, dockerd),
            *("--config-file", folder / "daemon.json", "--data-root", folder / "data"),
            *("--exec-root", folder / "x", "--pidfile", folder / "pid"),
            *("--host", f"unix://{folder}/socket", "--cgroup-parent", cgroup),
            *("--exec-opt", "native.cgroupdriver=cgroupfs", "--bridge=none", *NO_NETWORK),
        ]
        log = folder / "log"
        with log.open("wb") as output, subprocess.Popen(command, stderr=output) as engine:
            try:
                wait_for(
                    lambda: engine.poll() is not None or b"API listen" in log.read_bytes(), 120
                )
                assert engine.poll() is None, log.read_text()
                yield f"unix://{folder}/socket"
            finally:
                engine.kill()
                wait_for(lambda: _remove_cgroups(cgroup))


def _remove_cgroups(name):
    hierarchies = [*own_cgroups().values(), *Path("/sys/fs/cgroup").iterdir()]
    try:
        for top in {hierarchy / name for hierarchy in hierarchies}:
            for group, _, _ in os.walk(top, topdown=False):
                os.rmdir(group)
    except OSError:  # its processes are on their way out
        return False
    return True

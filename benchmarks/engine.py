"""A Docker engine of our own, on a private socket and with no bridge."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from docker import DockerClient
from docker.errors import DockerException

from benchmarks.peers import NoPeerError
from envserver.sandbox.own_cgroups import own_cgroups

WITHIN_S = 120
# In namespaces of its own, so that its mounts, interfaces and processes all end with it.
ALONE = ["unshare", "--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
WITH_OWN_RUN = ["sh", "-c", 'mount -t tmpfs run /run && exec "$@"', "-"]
NO_NETWORK = [f"--{name}=false" for name in ("iptables", "ip6tables", "ip-forward", "ip-masq")]


@contextlib.contextmanager
def any_engine() -> Iterator[DockerClient]:
    """One of our own if that can be started, and otherwise the user's."""
    with contextlib.ExitStack() as stack:
        dockerd = shutil.which("dockerd") if os.geteuid() == 0 else None
        address = dockerd and stack.enter_context(private_engine(dockerd))
        try:
            engine = DockerClient(address) if address else DockerClient.from_env()
        except DockerException as error:
            raise NoPeerError("It needs Docker: apt install docker.io") from error
        yield stack.enter_context(contextlib.closing(engine))


@contextlib.contextmanager
def private_engine(dockerd: str) -> Iterator[str]:
    """It needs root. Gives the value for DOCKER_HOST."""
    cgroup = f"envserver-engine-{secrets.token_hex(4)}"
    with tempfile.TemporaryDirectory(prefix="engine") as name:  # a socket's path must be short
        folder = Path(name)
        (folder / "daemon.json").write_text(json.dumps({"deprecated-key-path": f"{folder}/key"}))
        command: list[str | Path] = [
            *("setpriv", "--pdeathsig", "KILL", *ALONE, *WITH_OWN_RUN, dockerd),
            *("--config-file", folder / "daemon.json", "--data-root", folder / "data"),
            *("--exec-root", folder / "x", "--pidfile", folder / "pid"),
            *("--host", f"unix://{folder}/socket", "--cgroup-parent", cgroup),
            *("--exec-opt", "native.cgroupdriver=cgroupfs", "--bridge=none", *NO_NETWORK),
        ]
        log = folder / "log"
        with log.open("wb") as output, subprocess.Popen(command, stderr=output) as engine:
            try:
                _wait_for(lambda: engine.poll() is not None or b"API listen" in log.read_bytes())
                if engine.poll() is not None:
                    raise RuntimeError(log.read_text())
                yield f"unix://{folder}/socket"
            finally:
                engine.kill()
                _wait_for(lambda: _remove_cgroups(cgroup))


def _wait_for(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + WITHIN_S
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("The engine did not start, or did not stop.")
        time.sleep(0.02)


def _remove_cgroups(name: str) -> bool:
    hierarchies = [*own_cgroups().values(), *Path("/sys/fs/cgroup").iterdir()]
    try:
        for top in {hierarchy / name for hierarchy in hierarchies}:
            for group, _, _ in os.walk(top, topdown=False):
                os.rmdir(group)
    except OSError:  # its processes are on their way out
        return False
    return True

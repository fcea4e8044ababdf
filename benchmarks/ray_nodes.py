"""Real Ray nodes on one machine, each with a network of its own and no route out. It needs root.

Ray looks up outside addresses when it starts. `isolated` switches each look-up off, and what it
has missed could not leave the namespace.
"""

import contextlib
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

INSIDE = "ENVSERVER_IN_OWN_NETWORK"
NETWORK = "10.77.0"
MOST_NODES = 8
OWN_NAMESPACES = ("unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--kill-child")
# `ray start` will not join a cluster under the variable below. Without it, it would look for its
# address even when given one, so here it is told.
RAY = """
import sys
import ray.scripts.scripts as commands
address = sys.argv.pop(1)
commands.ray_constants.ENABLE_RAY_CLUSTER = True
commands.services.node_ip_address_from_perspective = lambda *_: address
commands.main()
"""
QUIET_RAY = {
    # Or it finds its own address by a route to a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Its own resolver would not heed nsswitch.conf.
    "GRPC_DNS_RESOLVER": "native",
}
# With no TPU, it does not ask Google's metadata server which kind that is.
NODE_OPTIONS = (
    *("--block", "--num-cpus=2", "--num-gpus=0", '--resources={"TPU":0}', "--disable-usage-stats"),
    *("--object-store-memory=80000000", "--memory=2000000000"),
)


def isolated(folder: Path, command: Sequence[str]) -> int:
    """Run it in namespaces that end with it, with all that it has started."""
    (folder / "home").mkdir()
    # With this file, Ray does not ask the metadata addresses which cloud it is in.
    (folder / "home" / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    hosts = [f"{NETWORK}.{10 + n} node{n}" for n in range(MOST_NODES)]
    (folder / "hosts").write_text("\n".join(["127.0.0.1 localhost outside", *hosts, ""]))
    (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
    (folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
    own = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    variables = own | QUIET_RAY | {INSIDE: str(folder), "HOME": str(folder / "home")}
    variables |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    return subprocess.run([*OWN_NAMESPACES, "--mount-proc", *command], env=variables).returncode


class Node:
    def __init__(self, folder: Path, number: int) -> None:
        """Each sees its own disk at `folder/local`."""
        self.address = f"{NETWORK}.{10 + number}"
        self.disk = folder / f"node{number}"
        self._cable = f"to{number}"
        self.disk.mkdir()
        if number == 0:
            role = ["--head", "--include-dashboard=false", f"--temp-dir={folder}/local/ray"]
        else:
            role = [f"--address={NETWORK}.10:6379"]
        script = (
            f'hostname node{number}; mount --bind "$0" "$1"; shift; echo ready; read _;'
            f"ip link set lo up; ip address add {self.address}/24 dev eth0; ip link set eth0 up;"
            'exec "$@" >"$0/log" 2>&1'
        )
        ray = [sys.executable, "-c", RAY, self.address, "start", *role, *NODE_OPTIONS]
        ray.append(f"--node-ip-address={self.address}")
        self._process = subprocess.Popen(
            [
                *OWN_NAMESPACES,
                "--mount-proc",
                "sh",
                "-ec",
                script,
                self.disk,
                folder / "local",
                *ray,
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._process.stdout is not None
        assert self._process.stdin is not None
        self._process.stdout.readline()
        _ip(f"link add {self._cable} type veth peer name eth0 netns {self._process.pid}")
        _ip(f"link set {self._cable} master switch up")
        self._process.stdin.write(b"\n")
        self._process.stdin.close()

    def wait_until_joined(self) -> None:
        log = self.disk / "log"
        while not (log.exists() and b"Ray runtime started" in log.read_bytes()):
            if self._process.poll() is not None:
                raise RuntimeError(f"Ray did not start: {log.read_text()[-2000:]}")
            time.sleep(0.1)

    def run(self, *command: object) -> str:
        entering = ["nsenter", f"--target={self._first_pid}", "--net", "--mount", "--uts", "--pid"]
        return subprocess.check_output([*entering, *map(str, command)], text=True)

    def processes_called(self, word: str) -> list[int]:
        """By their ids outside it."""
        own, found = os.readlink(f"/proc/{self._first_pid}/ns/net"), []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                is_called = word.encode() in (process / "cmdline").read_bytes()
                if is_called and os.readlink(process / "ns/net") == own:
                    found.append(int(process.name))
        return found

    @property
    def attempts_to_leave(self) -> int:
        """What the kernel has refused for want of a route."""
        lines = Path(f"/proc/{self._first_pid}/net/snmp").read_text().splitlines()
        return int(dict(zip(lines[0].split(), lines[1].split(), strict=True))["OutNoRoutes"])

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def set_connected(self, connected: bool) -> None:
        """Its packets then vanish, with no error."""
        _ip(f"link set {self._cable} {'master switch' if connected else 'nomaster'}")

    @property
    def _first_pid(self) -> int:
        pid = self._process.pid
        return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())


def build_network() -> Path:
    """From within `isolated`. Gives its folder."""
    folder = Path(os.environ[INSIDE])
    if os.getpid() != 1:
        raise RuntimeError("This is not the first process of namespaces of its own.")
    for name in ("hosts", "nsswitch.conf", "resolv.conf"):
        if os.path.exists(f"/etc/{name}"):
            subprocess.run(["mount", "--bind", folder / name, f"/etc/{name}"], check=True)
    subprocess.run(["hostname", "outside"], check=True)
    (folder / "local").mkdir()
    _ip("link set lo up")
    _ip("link add switch type bridge")
    _ip(f"address add {NETWORK}.1/24 dev switch")
    _ip("link set switch up")
    return folder


def _ip(words: str) -> None:
    subprocess.run(["ip", *words.split()], check=True)

"""Uses envserver on the host where it runs, with default settings, and prints what happened.

It is one program because a container's files, ports and processes cannot be seen from outside.
"""

import asyncio
import contextlib
import json
import os
import secrets
import shlex
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.server import connected

ENVSERVER = [sys.executable, "-P", "-m", "envserver"]
ENVIRONMENTS = ("coding", "office", "browser")
DATA = Path.home() / ".local/share/envserver"
PROBES = Path(__file__).with_name("probes.py").read_text()
SECRET = secrets.token_hex(8)
TASK = {
    "id": "one",
    "prompt": "Write f, which returns 1.",
    "tests": f"assert f() == 1  # {SECRET}",
    "solution": "def f(): return 1",
}
# Yama would let only its ancestors trace it, and so the control would fail.
TRACEABLE = """
import ctypes, sys
ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_ulong(-1), 0, 0, 0)
print(flush=True)
sys.stdin.read()
"""
WHERE_CODING_IS = "import importlib.util as u; print(u.find_spec('envserver_coding').origin)"


def main():
    os.umask(0o022)  # so that no mode hides a canary
    Path.home().chmod(0o755)
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        (tasks := folder / "tasks.json").write_text(json.dumps([TASK]))
        with serving(*ENVIRONMENTS, f"--tasks=coding={tasks}") as served:
            url, backend = served["url"], served["backend"]
            if token := served.get("token"):  # gVisor cannot say who calls, so the server made one
                os.environ["ENVSERVER_TOKEN"] = token
            report = {
                "backend": backend,
                "played": {
                    "coding": play("coding", url, f"--tasks={tasks}"),
                    **{name: play(name, f"{url}/{name}") for name in ENVIRONMENTS[1:]},
                },
                **asyncio.run(probe(url, token, tasks)),
            }
    report["doctor"] = answer_of("doctor", f"--backend={backend}")
    print(json.dumps(report))


@contextlib.contextmanager
def serving(*arguments):
    command = [*ENVSERVER, "serve", *arguments, "--port=0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            announcement = ""
            while not announcement.endswith("\n}\n"):
                announcement += server.stdout.readline() or sys.exit("The server did not start.")
            yield json.loads(announcement)
        finally:
            server.terminate()


def answer_of(*arguments):
    ended = subprocess.run([*ENVSERVER, *arguments, "--json"], capture_output=True, text=True)
    return json.loads(ended.stdout) if ended.stdout else {"error": ended.stderr}


def play(environment, url, *options):
    return answer_of("run", environment, f"--url={url}", "--count=1", *options)


async def probe(url, token, tasks):
    address = f"ws://{f'user:{token}@' if token else ''}{urlsplit(url).netloc}/ws"
    async with connected(address) as prober, connected(address) as neighbour:
        await prober.reset()
        await neighbour.reset()
        written = await bash(
            neighbour, f"echo {SECRET} | tee {SECRET} >/dev/null; echo $PWD/{SECRET}"
        )
        own_view = {"a neighbour's file, by its path there": ["read", written.strip(), SECRET]}
        with contextlib.ExitStack() as stack:
            targets = {
                **files(tasks),
                **process(stack),
                **listeners(stack, tasks.parent),
                "the server's port": ["ask", "AF_INET", ["127.0.0.1", urlsplit(url).port], "HTTP"],
            }
            outside = subprocess.check_output([sys.executable, "-c", PROBES, json.dumps(targets)])
            controls = json.loads(outside) | await reached_by(neighbour, own_view)
            return {"controls": controls, "reached": await reached_by(prober, targets | own_view)}


async def bash(client, command):
    result = (await client.call("bash", command=command))["observation"]["result"]
    assert result["exit_code"] == 0, result
    return result["text"]


async def reached_by(client, targets):
    command = shlex.join(["python3", "-c", PROBES, json.dumps(targets)])
    return json.loads(await bash(client, command))


def files(tasks):
    for folder in (DATA, Path.home()):
        (folder / "canary").write_text(SECRET)
    coding = subprocess.check_output([sys.executable, "-P", "-c", WHERE_CODING_IS], text=True)
    stores = [DATA / "episodes", DATA / "sandboxes"]
    found = (
        Path(top, SECRET) for store in stores for top, _, in_it in os.walk(store) if SECRET in in_it
    )
    return {
        "the tasks": ["read", str(tasks), SECRET],
        "the package with its own tasks": ["read", coding.strip(), "Coding"],
        "a file in the data folder": ["read", str(DATA / "canary"), SECRET],
        "the names in the data folder": ["list_folder", str(DATA), "journal"],
        "a file in the home folder": ["read", str(Path.home() / "canary"), SECRET],
        "a neighbour's file, by its path on the host": ["read", str(next(found)), SECRET],
    }


def process(stack):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    variables = {"CANARY": SECRET}
    canary = subprocess.Popen([sys.executable, "-c", TRACEABLE], env=variables, **pipes)
    stack.enter_context(canary).stdout.readline()
    return {
        "a process, by a signal": ["send_signal", canary.pid],
        "a process, by tracing": ["trace", canary.pid],
        "a process's variables": ["read", f"/proc/{canary.pid}/environ", SECRET],
    }


class Telling(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.recv(100)
        self.request.sendall(SECRET.encode())


def listeners(stack, folder):
    def listen(kind, address):
        server = stack.enter_context(kind(address, Telling))
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        stack.callback(server.shutdown)
        if kind is socketserver.TCPServer:
            address = server.server_address
        return ["ask", socket.AddressFamily(server.address_family).name, address, SECRET]

    targets = {
        "a port on the loopback": listen(socketserver.TCPServer, ("127.0.0.1", 0)),
        "an abstract socket": listen(socketserver.UnixStreamServer, f"\0{SECRET}"),
        "a socket in a folder": listen(socketserver.UnixStreamServer, str(folder / "socket")),
    }
    (folder / "socket").chmod(0o777)
    return targets


if __name__ == "__main__":
    main()

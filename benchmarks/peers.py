"""Starts a server on a free port of loopback, and waits until it answers."""

import contextlib
import http.client
import importlib.util
import socket
import subprocess
import sys
import time
from collections.abc import Iterator

from benchmarks.server import Server

OPENENV = ("-m", "benchmarks.openenv_peer", "{port}")


class NoPeerError(Exception):
    """The message says how to get it."""


def require_package(name: str) -> None:
    if importlib.util.find_spec(name) is None:
        raise NoPeerError(f"It needs {name}: pip install '.[peers]'")


@contextlib.contextmanager
def answering(*arguments: str) -> Iterator[Server]:
    """Runs Python with these, in which `{port}` is filled in."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, *(word.format(port=port) for word in arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not _answers(port):
                if process.poll() is not None:
                    raise RuntimeError(f"{' '.join(command)} did not start.")
                time.sleep(0.01)
            yield Server(process.pid, f"http://127.0.0.1:{port}")
        finally:
            process.terminate()


def _answers(port: int) -> bool:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status < 500
        except ConnectionError:
            return False

"""The server that a process starts for itself when it is given no URL.

Its owners each hold a connection to a named socket, and it stops when the last one closes, which
the kernel sees to even if they are killed. Whoever binds the name first starts the server.
"""

import atexit
import contextlib
import errno
import hashlib
import json
import multiprocessing
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from envserver_client.errors import RequestError, UnreachableError
from envserver_client.extras import has_server
from envserver_client.server import Server
from envserver_protocol.owners import Offer, ServeRequest, is_same_user, user_variables

JOIN_WITHIN_S = 10
STOP_WITHIN_S = 15

Portable = Path | str | bytes | None
"""Tasks: a file, a data set on the Hub, or Parquet."""


class PrivateServer:
    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._lifeline: socket.socket | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._serving: dict[object, Server] = {}

    def serve(
        self,
        environment: str,
        tasks: Portable,
        columns: tuple[tuple[str, str], ...],
        holdout: float,
        trusted: bool,
    ) -> Server:
        """Blocks until it is served. A server that has died is replaced."""
        user = user_variables()
        key = (environment, tasks, columns, holdout, trusted, user, _last_change(tasks))
        with self._turn:
            if not self._is_alive():
                self.unlock()
                self._lifeline = self._join()
            if key not in self._serving:
                with _as_file(tasks) as path:
                    request = ServeRequest(environment, path, dict(columns), holdout, trusted, user)
                    self._serving[key] = self._ask(request)
            return self._serving[key]

    def leave(self) -> None:
        """If this was the last owner, wait until the server has cleaned up."""
        if self._lifeline is not None:
            with contextlib.suppress(OSError):
                self._lifeline.shutdown(socket.SHUT_WR)
                self._lifeline.settimeout(STOP_WITHIN_S)
                self._lifeline.recv(1)
        self.unlock()

    def unlock(self) -> None:
        if self._lifeline is not None:
            self._lifeline.close()
        self._lifeline = None
        self._serving.clear()

    def _is_alive(self) -> bool:
        if self._lifeline is None:
            return False
        try:
            return bool(self._lifeline.recv(1, socket.MSG_DONTWAIT | socket.MSG_PEEK))
        except OSError as error:
            return isinstance(error, BlockingIOError)

    def _ask(self, request: ServeRequest) -> Server:
        assert self._lifeline is not None
        line = b""
        with contextlib.suppress(OSError), self._lifeline.makefile("rb") as answers:
            self._lifeline.sendall(json.dumps(vars(request)).encode() + b"\n")
            line = answers.readline()
        if not line:
            raise UnreachableError("The private server stopped. Run `envserver doctor` to see why.")
        offer = Offer(**json.loads(line))
        if offer.url is None:
            raise (RequestError if offer.request_at_fault else UnreachableError)(offer.error)
        return Server(offer.url, offer.token)

    def _join(self) -> socket.socket:
        if sys.platform != "linux":
            raise UnreachableError("A private server needs Linux. Pass the URL of one that has it.")
        if not has_server():
            raise UnreachableError(
                "A private server needs the distribution envserver, and only its client is "
                "installed. Pass a server's URL, or in envserver's folder, run: pip install ."
            )
        # If another user holds the shared name, this process gets a server to itself.
        lifeline = self._join_at(_shared_name()) or self._join_at(_name_for(secrets.token_hex()))
        if lifeline is None:
            raise UnreachableError("The private server's socket does not answer. Pass a URL.")
        return lifeline

    def _join_at(self, name: str) -> socket.socket | None:
        deadline = time.monotonic() + JOIN_WITHIN_S
        while time.monotonic() < deadline:
            with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as line:
                elected = _try_to_listen(listener, name)
                line.setblocking(False)  # or a full backlog would hold us for ever
                if line.connect_ex(name) == 0:
                    if not is_same_user(line):
                        return None
                    if elected:
                        self._start(listener)
                    line.setblocking(True)
                    return line.dup()
            time.sleep(0.01)  # another has bound the name, and is about to listen
        return None

    def _start(self, listener: socket.socket) -> None:
        # In its own session, so that a notebook's interrupt does not reach it. -P keeps the user's
        # folder, which may hold a `random.py`, off its import path.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "envserver", "serve-owners"],
            stdin=listener.fileno(),
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )


@cache
def private_server() -> PrivateServer:
    server = PrivateServer()
    atexit.register(server.leave)
    if hasattr(os, "register_at_fork"):
        # A data loader's workers must not keep the server alive.
        os.register_at_fork(after_in_child=server.unlock)
        os.register_at_fork(after_in_child=private_server.cache_clear)
    return server


def _shared_name() -> str:
    """The same for the ranks of one job, and for a process and its `multiprocessing` children."""
    if os.environ.get("WORLD_SIZE", "1") != "1" and "MASTER_PORT" in os.environ:
        job = [os.environ.get(name) for name in ("MASTER_ADDR", "MASTER_PORT", "SLURM_JOB_ID")]
    else:
        job = [multiprocessing.current_process().authkey.hex()]
    return _name_for(job)


def _name_for(job: object) -> str:
    digest = hashlib.sha256(repr((os.geteuid(), sys.prefix, job)).encode()).hexdigest()
    return f"\0envserver-{digest[:32]}"  # no file backs it, so none can be left behind


def _try_to_listen(listener: socket.socket, name: str) -> bool:
    try:
        listener.bind(name)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return False
    listener.listen(1024)
    return True


def _last_change(tasks: Portable) -> int | None:
    with contextlib.suppress(OSError):  # the server says what is wrong with the file
        return tasks.stat().st_mtime_ns if isinstance(tasks, Path) else None
    return None


@contextlib.contextmanager
def _as_file(tasks: Portable) -> Iterator[str | None]:
    if not isinstance(tasks, bytes):
        yield None if tasks is None else str(tasks)
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "dataset.parquet")
        path.write_bytes(tasks)
        yield str(path)

"""Builds and runs a Space for the stand-in Hub, behind a gate such as the real one has."""

import contextlib
import functools
import json
import re
import socket
import tempfile
import threading
import time
from pathlib import Path

from tests.command_line import served

# The real Hub takes a moment to notice a commit, and meanwhile reports the build before it.
NOTICE_S = 0.5


class BuildError(Exception):
    """With the log."""


class StartError(Exception):
    """With the log of a server that ended at once."""


@contextlib.contextmanager
def without_docker(folder, variables):
    """Runs the Dockerfile's command with this envserver. Gives the way to connect to it."""
    command = json.loads(re.search("^CMD (.*)", (folder / "Dockerfile").read_text(), re.M)[1])
    arguments = [*command[2:], "--host=127.0.0.1", "--backend=process"]
    with served(folder.with_suffix(".data"), *arguments, cwd=folder, **variables) as server:
        port = int(server.url.rpartition(":")[2])
        yield functools.partial(socket.create_connection, ("127.0.0.1", port))


class RunningSpace:
    def __init__(self, repository, token, folder, build):
        self.runtime = {"stage": "NO_APP_FILE"}
        self.log = ""
        self.tokens_seen = set()
        self._repository, self._token, self._folder, self._build = repository, token, folder, build
        self._running = contextlib.ExitStack()
        self._one_build = threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        _in_background(self._accept)

    def rebuild(self):
        _in_background(self._build_and_run)

    def sleep(self):
        self._running.close()
        self.runtime = {"stage": "SLEEPING"}

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        with self._one_build:
            self._running.close()

    def _build_and_run(self):
        with self._one_build:
            time.sleep(NOTICE_S)
            self.runtime = {"stage": "BUILDING"}
            self._running.close()
            repository, folder = self._repository, Path(tempfile.mkdtemp(dir=self._folder))
            repository.write(folder)
            try:
                running = self._build(folder, repository.variables | repository.secrets)
                self._connect = self._running.enter_context(running)
                self.runtime = {"stage": "RUNNING", "sha": repository.sha}
            except Exception as error:
                self.log = str(error)
                stage = "RUNTIME_ERROR" if isinstance(error, StartError) else "BUILD_ERROR"
                self.runtime = {"stage": stage, "sha": repository.sha}

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                _in_background(self._admit, self._listener.accept()[0])

    def _admit(self, client):
        with client, contextlib.suppress(OSError):
            head = client.recv(1 << 16)
            tokens = re.findall(r"(?im)^authorization: Bearer (\S+)", head.decode("latin-1"))
            self.tokens_seen.update(tokens)
            is_closed = self._repository.private and not self._repository.visibility
            if is_closed and tokens != [self._token]:
                client.sendall(b"HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\n")
            elif self.runtime["stage"] != "RUNNING":
                if self.runtime["stage"] == "SLEEPING":
                    self.runtime = {"stage": "APP_STARTING"}
                    self.rebuild()
                client.sendall(b"HTTP/1.1 503 Starting\r\nConnection: close\r\n\r\n")
            else:
                with self._connect() as server:
                    server.sendall(head)
                    _in_background(_pass_on, client, server)
                    _pass_on(server, client)


def _pass_on(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def _in_background(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()

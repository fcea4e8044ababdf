"""The real server with its default settings, and a bare client for it."""

import contextlib
import json
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import websockets


@dataclass(frozen=True)
class Server:
    pid: int
    url: str

    @property
    def socket_url(self) -> str:
        return f"ws{self.url.removeprefix('http')}/ws"


@contextlib.contextmanager
def running_server(data: Path, *options: str, environment: str = "coding") -> Iterator[Server]:
    command = [sys.executable, "-m", "envserver", "serve", environment, *options]
    with announced([*command, f"--data={data}", "--port=0"]) as server:
        yield server


@contextlib.contextmanager
def announced(command: list[str]) -> Iterator[Server]:
    """Runs a command that serves, and prints its address first."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            address = process.stdout.readline().rpartition("http://")[2].strip()
            if not address:
                sys.exit("The server did not start.")
            yield Server(process.pid, f"http://{address}")
        finally:
            process.terminate()


@contextlib.contextmanager
def served(data: Path, *options: str, environment: str = "coding") -> Iterator[str]:
    """Gives the WebSocket's address."""
    with running_server(data, *options, environment=environment) as server:
        yield server.socket_url


class Client:
    def __init__(self, connection: websockets.ClientConnection) -> None:
        self._connection = connection

    async def reset(self, **arguments: object) -> Any:
        return await self.ask("reset", arguments)

    async def call(self, tool: str, step: int | None = None, **arguments: object) -> Any:
        action = {"tool_name": tool, "arguments": arguments, "metadata": {"step": step}}
        return await self.ask("step", action)

    async def ask(self, kind: str, data: object) -> Any:
        await self._connection.send(json.dumps({"type": kind, "data": data}))
        reply = json.loads(await self._connection.recv())
        if reply["type"] == "error":
            raise RuntimeError(reply["data"]["message"])
        return reply["data"]


@contextlib.asynccontextmanager
async def connected(url: str) -> AsyncIterator[Client]:
    # Our server refuses compression, so only a peer would pay for it.
    connecting = websockets.connect(url, proxy=None, ping_interval=None, compression=None)
    async with connecting as connection:
        yield Client(connection)

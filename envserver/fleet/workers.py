"""The server processes of one machine: it starts them, asks how they are, and replaces the dead."""

import asyncio
import contextlib
import json
import logging
import os
import re
import sys
import time
from collections.abc import AsyncIterator, Sequence
from typing import Any

import aiohttp
from pydantic_core import to_json

from envserver.fleet.transport import Answer, Transport
from envserver_protocol.errors import EnvserverError
from envserver_protocol.fleet import MemberStatus, Poll

ANSWER_WITHIN_S = 1
# A busy server may be slow to answer. One that is silent for this long gets no more requests.
SILENT_FOR_S = 30
RESTART_AFTER_S = 1
LONGEST_RESTART_PAUSE_S = 60
ANNOUNCEMENT = re.compile(r'\{\n  "url": .*\n  "environments": (.*\n )* .*\n\}\Z')

logger = logging.getLogger(__name__)


class _Worker:
    def __init__(
        self, command: Sequence[str], variables: dict[str, str], transport: Transport
    ) -> None:
        self.announcement: dict[str, Any] = {}
        self.status: MemberStatus | None = None
        self._command = command
        self._variables = variables
        self._transport = transport
        self._process: asyncio.subprocess.Process | None = None
        self._heard_at = 0.0
        self._told: Sequence[str] | None = None
        self._last_log_line = ""

    async def start(self, *, is_quiet: bool) -> None:
        """Raises EnvserverError with what the server had to say."""
        self.announcement, self._told, self._last_log_line = {}, None, ""
        self._process = process = await asyncio.create_subprocess_exec(
            *self._command,
            env=self._variables,
            stdin=asyncio.subprocess.PIPE,  # it stops when this closes, however we end
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for us, and we stop it in its turn
        )
        assert process.stdout is not None
        assert process.stderr is not None
        announced = asyncio.get_running_loop().create_future()
        self._echoing = asyncio.gather(
            self._echo_output(process.stdout, announced),
            self._echo_log(process.stderr, is_quiet=is_quiet),
        )
        await asyncio.wait([announced, self._echoing], return_when=asyncio.FIRST_COMPLETED)
        if not announced.done():
            cause = self._last_log_line.removeprefix("envserver: ")
            raise EnvserverError(cause or f"A server ended with {await process.wait()}.")

    async def keep_alive(self) -> None:
        pause_s = RESTART_AFTER_S
        while self._process is not None:
            code = await self._process.wait()
            self.announcement, self.status = {}, None
            logger.warning("A server ended with %s, and is started again.", code)
            await asyncio.sleep(pause_s)
            try:
                await self.start(is_quiet=True)
                pause_s = RESTART_AFTER_S
            except EnvserverError as error:
                logger.error("It did not start. %s", error)
                pause_s = min(2 * pause_s, LONGEST_RESTART_PAUSE_S)

    async def stop(self) -> None:
        if (process := self._process) is not None:
            assert process.stdin is not None
            process.stdin.close()
            await process.wait()
            await self._echoing

    async def poll(self, folder_ids: Sequence[str] | None) -> None:
        news = None if folder_ids is None or folder_ids == self._told else list(folder_ids)
        with contextlib.suppress(aiohttp.ClientError, OSError, EnvserverError):
            async with asyncio.timeout(ANSWER_WITHIN_S):
                answer = await self.post("/member/status", Poll(sites=news))
            self.status = MemberStatus(**answer.value() | {"url": self.announcement.get("url", "")})
            self._heard_at, self._told = time.monotonic(), folder_ids
        if not self.announcement or time.monotonic() > self._heard_at + SILENT_FOR_S:
            self.status = None

    async def post(self, path: str, body: object) -> Answer:
        if not self.announcement:
            raise EnvserverError("The server is starting.")
        url = self.announcement["url"] + path
        return await self._transport.request_at(url, "POST", to_json(body))

    async def _echo_output(
        self, stream: asyncio.StreamReader, announced: asyncio.Future[None]
    ) -> None:
        """An environment may print too, and would stop the server if the pipe filled up."""
        held: list[str] = []
        async for line in _lines_of(stream):
            if announced.done():
                print(line, file=sys.stderr, flush=True)
                continue
            held.append(line)
            if line == "}" and (found := ANNOUNCEMENT.search(text := "\n".join(held))):
                print(text[: found.start()], end="", file=sys.stderr, flush=True)
                self.announcement = json.loads(found[0])
                announced.set_result(None)

    async def _echo_log(self, stream: asyncio.StreamReader, *, is_quiet: bool) -> None:
        """Its log becomes ours. All would give the same notes at the start, so one does."""
        async for line in _lines_of(stream):
            self._last_log_line = line.strip() or self._last_log_line
            is_note = not self.announcement and not line.startswith("{")
            if not line.startswith("envserver: ") and not (is_note and is_quiet):
                print(line, file=sys.stderr, flush=True)


async def _lines_of(stream: asyncio.StreamReader) -> AsyncIterator[str]:
    """Of any length, unlike `readline`."""
    unfinished = b""
    while chunk := await stream.read(65536):
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        for line in lines:
            yield line.decode(errors="replace")


class Workers:
    def __init__(self, workers: Sequence[_Worker]) -> None:
        self._workers = workers
        self._watching: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        # The first alone, since it may have packages to fetch, or a mistake to report.
        first, *others = self._workers
        await first.start(is_quiet=False)
        await asyncio.gather(*(worker.start(is_quiet=True) for worker in others))
        self._watching = [asyncio.create_task(worker.keep_alive()) for worker in self._workers]

    async def stop(self) -> None:
        for task in self._watching:
            task.cancel()
        await asyncio.gather(*(worker.stop() for worker in self._workers))

    @property
    def announcement(self) -> dict[str, Any]:
        """What `serve --json` prints."""
        return self._workers[0].announcement

    async def poll(self, folder_ids: Sequence[str] | None = None) -> list[MemberStatus]:
        await asyncio.gather(*(worker.poll(folder_ids) for worker in self._workers))
        return [worker.status for worker in self._workers if worker.status]

    async def drain(self) -> None:
        draining = (worker.post("/member/drain", {}) for worker in self._workers)
        await asyncio.gather(*draining, return_exceptions=True)


@contextlib.asynccontextmanager
async def run_workers(
    arguments: Sequence[Sequence[str]], host: str, token: str
) -> AsyncIterator[Workers]:
    """`arguments` are those of each one's `serve`. Raises EnvserverError if one cannot start."""
    own = ["--member", "--workers=1", f"--host={host}", "--port=0", "--json"]
    serve = [sys.executable, "-P", "-m", "envserver", "serve"]
    # Not as an argument, which other users could see.
    variables = os.environ | {"ENVSERVER_TOKEN": token}
    async with contextlib.aclosing(Transport(token)) as transport:
        workers = Workers(
            [_Worker([*serve, *each, *own], variables, transport) for each in arguments]
        )
        try:
            await workers.start()
            yield workers
        finally:
            await workers.stop()

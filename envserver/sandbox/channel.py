"""The host's end of the byte stream to a guest. Nothing that arrives on it is trusted."""

import asyncio
import contextlib
import errno
import itertools
import struct
from collections.abc import AsyncIterator, Callable
from typing import Any, Self, cast

from envserver.sandbox import frames
from envserver.sandbox.errors import SandboxBrokenError, SandboxError, sandbox_os_error
from envserver.sandbox.frames import HEADER, U32, Reply, Request
from envserver.sandbox.stalls import Timer

# Once one of these is done, the guest holds nothing for it.
_NEED_NO_CLOSING = {Request.SPAWN, Request.LIST, Request.USAGE, Request.KILL_ALL}


class Job:
    """One command, file or connection in the guest, and what has arrived for it."""

    def __init__(self, channel: "Channel", job_id: int, subject: str, allowance: int) -> None:
        self.id = job_id
        self.output = bytearray()
        self.error_output = bytearray()
        self.ready = False
        self.report: bytes | None = None
        self.input_pending = False
        self.allowance = allowance
        """How many more bytes the guest may send."""
        self._channel = channel
        self._subject = subject
        self._failure: int | None = None
        self._changed = asyncio.Event()
        self.ends_by_itself = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(self, request: Request, payload: bytes = b"") -> None:
        self._channel.send(self.id, request, payload)

    def send_input(self, chunk: bytes) -> None:
        """The next chunk may follow once `input_pending` is false."""
        self.input_pending = True
        self.send(Request.INPUT, chunk)

    def close(self) -> None:
        if self._channel.forget(self):
            if not (self.ends_by_itself and self.is_done()):
                self.send(Request.CLOSE)
            self._failure = self._failure or errno.EBADF
            self.wake()

    def wake(self) -> None:
        self._changed.set()

    async def until(self, reached: Callable[[], object]) -> None:
        """Raises OSError if the guest refused the job, and SandboxError if it has gone."""
        while not reached():
            if self._failure is not None:
                raise sandbox_os_error(self._failure, self._subject)
            self._channel.raise_failure()
            self._changed.clear()
            await self._changed.wait()

    async def promptly(self, reached: Callable[[], object]) -> None:
        """Like `until`, for what depends on the guest alone."""

        limit_s = self._channel.frozen_s

        def give_up() -> None:
            # After a stall on the host, the answer and this call come in the same turn.
            if not reached() and self._failure is None:
                self._channel.reject(f"gave no answer for {limit_s:g} s (frozen_s)")

        # Or a stall on the host would use up the guest's time before it had been asked.
        self._channel.flush()
        watchdog = Timer(limit_s, give_up)
        try:
            await self.until(reached)
        finally:
            watchdog.cancel()

    def is_done(self) -> bool:
        return self.report is not None

    def unpack_report(self, layout: struct.Struct) -> tuple[Any, ...]:
        if self.report is None or len(self.report) != layout.size:
            raise self._channel.reject("sent a malformed report")
        return layout.unpack(self.report)

    def receive(self, reply: int, payload: bytes) -> None:
        if reply in (Reply.OUTPUT, Reply.ERROR_OUTPUT):
            self.allowance -= len(payload)
            if self.allowance < 0:
                self._channel.reject("sent more than it was asked for")
                return
            (self.output if reply == Reply.OUTPUT else self.error_output).extend(payload)
        elif reply == Reply.READY:
            self.ready = True
        elif reply == Reply.TAKEN:
            self.input_pending = False
        elif reply == Reply.DONE:
            self.report = payload
        elif reply == Reply.FAILED and len(payload) == U32.size:
            self._failure = min(U32.unpack(payload)[0], 4095)
        else:
            self._channel.reject("sent an unknown frame")
        self.wake()


class Channel(asyncio.Protocol):
    """Routes frames to their jobs. `explain_loss` gives the error for a guest that has gone."""

    def __init__(
        self,
        explain_loss: Callable[[], SandboxError],
        unwrap: Callable[[bytes], bytes],
        frozen_s: float,
    ) -> None:
        self.frozen_s = frozen_s
        self.failure: SandboxError | None = None
        self._explain_loss = explain_loss
        self._unwrap = unwrap
        self._held: list[bytes] | None = None
        """What waits to be sent while the guest is paused."""
        self._unsent = bytearray()
        self._greeting = Job(self, 0, "the guest", allowance=0)
        self._jobs = {0: self._greeting}
        self._job_ids = itertools.count(1)
        self._received = bytearray()
        self._transport: asyncio.Transport | None = None

    async def wait_for_guest(self, *, restart: bool) -> None:
        if restart:
            self.send(0, Request.RESTART, b"")
        await self._greeting.promptly(lambda: self._greeting.ready)

    @contextlib.asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """No frame is on its way in either direction, so a copy of the guest has half of none."""
        with self.open(Request.PAUSE) as job:
            held: list[bytes] = []
            self._held = held
            try:
                await job.promptly(job.is_done)
                yield
            finally:
                self._held = None
                self.send(0, Request.RESUME, b"")
                self._write(b"".join(held))

    def open(
        self, request: Request, payload: bytes = b"", subject: str = "", allowance: int = 0
    ) -> Job:
        """Start a job. `subject` names it in errors. Close it when done."""
        self.raise_failure()
        if len(payload) > frames.MAX_REQUEST_BYTES:
            raise sandbox_os_error(errno.E2BIG, subject[:100])
        job = Job(self, next(self._job_ids), subject, allowance)
        job.ends_by_itself = request in _NEED_NO_CLOSING
        self._jobs[job.id] = job
        job.send(request, payload)
        return job

    def raise_failure(self) -> None:
        if self.failure is not None:
            # Or its traceback would grow with each job that it is raised in.
            raise self.failure.with_traceback(None)

    def forget(self, job: Job) -> bool:
        return self._jobs.pop(job.id, None) is not None

    def send(self, job_id: int, request: Request, payload: bytes) -> None:
        self._write(HEADER.pack(len(payload), job_id, request) + payload)

    def _write(self, data: bytes) -> None:
        if self._held is not None:
            self._held.append(data)
            return
        # The frames of one turn of the event loop go together, and wake the guest once.
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self.flush)
        self._unsent += data

    def flush(self) -> None:
        data, self._unsent = self._unsent, bytearray()
        if data and self._transport is not None and not self._transport.is_closing():
            self._transport.write(data)

    def reject(self, reason: str) -> SandboxError:
        """Give up on a guest that misbehaves. Before its greeting no command can be to blame."""
        error_type = SandboxBrokenError if self._greeting.ready else SandboxError
        return self.fail(error_type(f"The sandbox {reason}."))

    def fail(self, error: SandboxError) -> SandboxError:
        """End every job, and close the stream. The first cause is the one that is kept."""
        if self.failure is None:
            self.failure = error
            if self._transport is not None:
                self._transport.abort()
            for job in self._jobs.values():
                job.wake()
        return self.failure

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._received += self._unwrap(data)
        while len(self._received) >= HEADER.size and self.failure is None:
            size, job_id, reply = HEADER.unpack_from(self._received)
            if size > frames.CHUNK_BYTES:
                # The launcher and the guest write their fatal errors here as plain text.
                words = self._received[:500].decode(errors="replace").strip()
                self.reject(f"failed: {words}")
                return
            end = HEADER.size + size
            if len(self._received) < end:
                return
            payload = bytes(self._received[HEADER.size : end])
            del self._received[:end]
            if job_id == 0 and payload != U32.pack(frames.VERSION):
                self.reject("has a guest of another version; install envserver again")
            elif job := self._jobs.get(job_id):
                job.receive(reply, payload)

    def eof_received(self) -> None:
        # Asked before our end closes, while the backend still has the evidence.
        self.connection_lost(None)

    def connection_lost(self, exc: Exception | None) -> None:
        if self.failure is None:
            self.fail(self._explain_loss())

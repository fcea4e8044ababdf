"""Byte streams into a sandbox: connections, and the input and output of commands."""

import asyncio
import errno

from envserver.sandbox.channel import Channel, Job
from envserver.sandbox.errors import sandbox_os_error
from envserver.sandbox.frames import CHUNK_BYTES, U32, Request

# The most that waits on the host for a slow reader. Past it, the writer in the sandbox blocks.
WINDOW_BYTES = 4 * CHUNK_BYTES


def as_bytes(data: bytes | str) -> bytes:
    """A lone surrogate, which a model can write in JSON, must not crash a verifier."""
    return data.encode(errors="replace") if isinstance(data, str) else data


class Stream:
    """Both directions of a connection or a command. Close it when done."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._writing = asyncio.Lock()
        self._read_since_credit = 0

    async def read(self) -> bytes:
        """Wait for some bytes. Empty at the end."""
        job = self._job
        await job.until(lambda: job.output or job.is_done())
        data = bytes(job.output)
        job.output.clear()
        self._read_since_credit += len(data)
        if self._read_since_credit >= WINDOW_BYTES // 2:
            job.allowance += self._read_since_credit
            job.send(Request.CREDIT, U32.pack(self._read_since_credit))
            self._read_since_credit = 0
        return data

    async def write(self, data: bytes | str) -> None:
        """Send bytes, waiting while the other side is not reading. Text becomes UTF-8."""
        data = as_bytes(data)
        async with self._writing:
            for start in range(0, len(data), CHUNK_BYTES):
                await self._job.until(self._input_taken)
                self._job.send_input(data[start : start + CHUNK_BYTES])
            await self._job.until(self._input_taken)  # or `close` could drop the last chunk

    def end_input(self) -> None:
        """Give the other side the end of its input, after what has been written."""
        self._job.send(Request.INPUT_END)

    def close(self) -> None:
        self._job.close()

    def _input_taken(self) -> bool:
        return not self._job.input_pending


class Listener:
    """A port on the sandbox's loopback whose connections come to the host."""

    def __init__(self, channel: Channel, job: Job) -> None:
        self._channel = channel
        self._job = job
        self._accepting: set[Job] = set()

    async def accept(self) -> Stream:
        """Wait for a connection. Raises OSError once the listener is closed."""
        request = U32.pack(WINDOW_BYTES) + U32.pack(self._job.id)
        job = self._channel.open(Request.ACCEPT, request, "", WINDOW_BYTES)
        self._accepting.add(job)
        try:
            return await _connected(job)
        finally:
            self._accepting.remove(job)

    def close(self) -> None:
        for job in (self._job, *self._accepting):
            job.close()


async def connect(channel: Channel, port: int) -> Stream:
    request = U32.pack(WINDOW_BYTES) + _packed_port(port)
    return await _connected(channel.open(Request.CONNECT, request, f"port {port}", WINDOW_BYTES))


async def listen(channel: Channel, port: int) -> Listener:
    job = channel.open(Request.LISTEN, _packed_port(port), f"port {port}")
    await _connected(job, promptly=True)
    return Listener(channel, job)


def _packed_port(port: int) -> bytes:
    if not 0 < port < 2**16:
        raise sandbox_os_error(errno.EINVAL, f"port {port}", "A port is a number from 1 to 65535")
    return U32.pack(port)


async def _connected(job: Job, *, promptly: bool = False) -> Stream:
    """`promptly` is for a job that opens by the guest's doing alone."""
    try:
        await (job.promptly if promptly else job.until)(lambda: job.ready)
    except BaseException:
        job.close()
        raise
    return Stream(job)

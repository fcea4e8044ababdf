"""The host trusts nothing that a guest says. Here the test plays the guest, over a real socket."""

import asyncio
import socket
import time

import pytest

from envserver.sandbox import (
    SandboxBrokenError,
    SandboxError,
    SandboxLimits,
    frames,
    start_sandbox,
)
from envserver.sandbox.backend import SandboxHandle
from envserver.sandbox.frames import CHUNK_BYTES, HEADER, U32, Reply
from envserver.sandbox.images.image import Login

FIRST_JOB = 1


def frame(reply, payload=b"", job=FIRST_JOB):
    return HEADER.pack(len(payload), job, reply) + payload


GREETING = frame(Reply.READY, U32.pack(frames.VERSION), job=0)
EMPTY_USAGE = frame(Reply.DONE, bytes(frames.USAGE_REPORT.size))


class FakeGuest(SandboxHandle):
    """Its own backend too."""

    login = Login(1000, 1000, "/", {})

    def __init__(self, first_words=GREETING):
        self.removed = False
        self.channel, self.socket = socket.socketpair()
        self.socket.sendall(first_words)
        self.socket.setblocking(False)

    def require(self, spec):
        pass

    async def start(self, request):
        return self

    async def remove(self):
        self.removed = True
        self.socket.close()

    async def answer(self, request, *pieces):
        """Send `pieces` once the host has asked, and give what `request` then returns."""
        loop = asyncio.get_running_loop()
        asking = asyncio.create_task(request)
        await loop.sock_recv(self.socket, CHUNK_BYTES)
        try:
            for piece in pieces:
                await loop.sock_sendall(self.socket, piece)
                await asyncio.sleep(0)
        except ConnectionError:
            pass  # the host has heard enough
        return await asking


@pytest.fixture
async def faked():
    guest = FakeGuest()
    async with await start_sandbox(guest, SandboxLimits(output_kb=1)) as sandbox:
        yield guest, sandbox


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (HEADER.pack(CHUNK_BYTES + 1, FIRST_JOB, Reply.OUTPUT), "failed"),
        (HEADER.pack(2**32 - 1, FIRST_JOB, Reply.OUTPUT), "failed"),
        (frame(99), "unknown frame"),
        (frame(Reply.FAILED, b"x"), "unknown frame"),
        (frame(Reply.DONE, b"short"), "malformed report"),
        (frame(Reply.OUTPUT, bytes(CHUNK_BYTES)) * 64, "more than it was asked for"),
        (frame(Reply.ERROR_OUTPUT, bytes(CHUNK_BYTES)) * 64, "more than it was asked for"),
    ],
    ids=["oversized", "huge", "unknown", "bad failure", "bad report", "flood", "error flood"],
)
async def test_a_bad_answer_breaks_the_sandbox_for_good(faked, answer, reason):
    guest, sandbox = faked
    with pytest.raises(SandboxBrokenError, match=reason):
        await guest.answer(sandbox.run("true", max_bytes=1024), answer)
    with pytest.raises(SandboxBrokenError, match=reason):
        await sandbox.usage()


async def test_a_file_cannot_outgrow_the_request(faked):
    guest, sandbox = faked
    with pytest.raises(SandboxBrokenError, match="more than it was asked for"):
        await guest.answer(sandbox.read_file("f", max_bytes=10), frame(Reply.OUTPUT, bytes(12)))


async def test_any_error_number_is_an_os_error(faked):
    guest, sandbox = faked
    with pytest.raises(OSError, match="4095"):
        await guest.answer(sandbox.read_file("f"), frame(Reply.FAILED, b"\xff" * 4))


async def test_a_cut_listing_keeps_its_whole_entries(faked):
    guest, sandbox = faked
    entries = frames.FILE_ENTRY.pack(3, 0, False) + b"whole\0" + b"\0\1\2"
    answer = frame(Reply.OUTPUT, entries), frame(Reply.DONE, b"\1")
    assert list((await guest.answer(sandbox.list_files(), *answer)).files) == ["whole"]


async def test_frames_may_come_byte_by_byte_and_strays_are_ignored(faked):
    guest, sandbox = faked
    answer = frame(Reply.OUTPUT, b"stray", job=77) + EMPTY_USAGE
    usage = await guest.answer(sandbox.usage(), *(bytes([byte]) for byte in answer))
    assert usage.processes == 0


async def test_silence_breaks_the_sandbox(faked):
    guest, sandbox = faked
    sandbox.connection.channel.frozen_s = 0.01
    with pytest.raises(SandboxBrokenError, match="no answer"):
        await guest.answer(sandbox.run("true", timeout_s=0.01))


async def test_a_stalled_host_does_not_blame_the_guest(faked):
    guest, sandbox = faked
    sandbox.connection.channel.frozen_s = 0.01
    asking = asyncio.create_task(sandbox.usage())
    await asyncio.sleep(0)
    assert guest.socket.recv(CHUNK_BYTES), "Its time runs before it has been asked."
    guest.socket.send(EMPTY_USAGE)
    time.sleep(0.02)
    await asking
    await sandbox.spawn("true")  # raises if the guest has been given up on


@pytest.mark.parametrize(
    ("first_words", "reason"),
    [
        (b"mounting /proc: Operation not permitted\n", "mounting /proc: Operation not permitted"),
        (frame(Reply.READY, U32.pack(frames.VERSION + 1), job=0), "another version"),
    ],
)
async def test_a_failure_before_the_greeting_is_the_hosts(first_words, reason):
    guest = FakeGuest(first_words)
    with pytest.raises(SandboxError, match=reason) as failed:
        await start_sandbox(guest, SandboxLimits())
    assert not isinstance(failed.value, SandboxBrokenError)
    assert guest.removed

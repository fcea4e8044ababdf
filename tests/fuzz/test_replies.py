"""Whatever a guest sends, a call gives a result, an OSError or a SandboxError, and never hangs."""

import asyncio
import contextlib
import socket
import struct

from hypothesis import strategies as st

from envserver.sandbox import SandboxError, SandboxLimits, frames, start_sandbox
from envserver.sandbox.frames import CHUNK_BYTES, FILE_ENTRY, U32, Reply
from tests.fuzz.frames import packed
from tests.fuzz.fuzzing import edits, mostly, spliced
from tests.sandbox.support import PATIENCE_S
from tests.sandbox.test_untrusted_guest import FakeGuest, frame


async def talk(stream):
    await stream.write(b"input")
    while await stream.read():
        pass


async def spawn(sandbox):
    process = await sandbox.spawn("program", tty=True)
    await process.read()
    return await process.wait()


async def connect(sandbox):
    await talk(await sandbox.connect(80))


async def accept(sandbox):
    await talk(await (await sandbox.listen(80)).accept())


# Each with the report that ends it.
ANSWERED_PROMPTLY = {
    "run": (lambda sandbox: sandbox.run("program", stdin=b"a", timeout_s=0), frames.EXIT_REPORT),
    "read": (lambda sandbox: sandbox.read_file("file", max_bytes=100), None),
    "write": (lambda sandbox: sandbox.write_file("file", bytes(CHUNK_BYTES + 1)), None),
    "list": (lambda sandbox: sandbox.list_files(), frames.LIST_REPORT),
    "usage": (lambda sandbox: sandbox.usage(), frames.USAGE_REPORT),
    "kill": (lambda sandbox: sandbox.kill_all(), None),
    "listen": (lambda sandbox: sandbox.listen(80), None),
}
# These wait for a program in the sandbox, so silence is no fault.
OPEN_ENDED = {
    "spawn": (spawn, frames.EXIT_REPORT),
    "connect": (connect, None),
    "accept": (accept, None),
}
CALLS = ANSWERED_PROMPTLY | OPEN_ENDED

LAYOUTS = [each for each in vars(frames).values() if isinstance(each, struct.Struct)]
TEXTS = st.sampled_from([b"", b"a", b"../a", b"\xff", b"File too large", bytes(CHUNK_BYTES)])
ENTRIES = st.builds(lambda status, path: status + path[:99] + b"\0", packed(FILE_ENTRY), TEXTS)
ODD_FRAMES = st.builds(
    frame,
    mostly(st.sampled_from(Reply), st.integers(0, 255)),
    st.one_of(TEXTS, st.binary(max_size=50), *map(packed, LAYOUTS)),
    st.sampled_from([1, 2, 0, frames.MAX_U32]),
)
PROGRESS = st.one_of(
    st.builds(frame, st.sampled_from([Reply.READY, Reply.TAKEN]), job=st.sampled_from([1, 2])),
    st.builds(frame, st.sampled_from([Reply.OUTPUT, Reply.ERROR_OUTPUT]), TEXTS | ENTRIES),
)
FAILURES = st.builds(frame, st.just(Reply.FAILED), st.integers(0, 140).map(U32.pack) | packed(U32))


def scripts(call):
    """The call, what the guest sends piece by piece, and whether it then hangs up."""
    report = CALLS[call][1]
    done = st.builds(frame, st.just(Reply.DONE), packed(report) if report else st.just(b""))
    ending = mostly(done | FAILURES, st.builds(spliced, done, edits(st.binary(max_size=4))))
    middle = st.lists(mostly(PROGRESS, ODD_FRAMES), max_size=6)
    pieces = st.builds(lambda first, last: [*first, last], middle, ending)
    return st.tuples(st.just(call), pieces, st.just(True) if call in OPEN_ENDED else st.booleans())


KNOWN = [("listen", [], False)]


async def play(guest, pieces, hangs_up):
    with contextlib.suppress(ConnectionError):  # the host has heard enough
        for piece in pieces:
            await asyncio.get_running_loop().sock_sendall(guest.socket, piece)
            for _ in range(3):  # for the host to read it, wake the caller, and ask for more
                await asyncio.sleep(0)
        if hangs_up:
            guest.socket.shutdown(socket.SHUT_WR)


async def test_no_reply_crashes_or_hangs_the_host(fuzz):
    # An error in a protocol's callback reaches no caller.
    unhandled = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: unhandled.append(context))

    async def check(script):
        call, pieces, hangs_up = script
        guest = FakeGuest()
        async with await start_sandbox(guest, SandboxLimits(output_kb=1)) as sandbox:
            sandbox.connection.channel.frozen_s = 0.005
            asking = asyncio.create_task(CALLS[call][0](sandbox))
            playing = asyncio.create_task(play(guest, pieces, hangs_up))
            await asyncio.wait([asking], timeout=PATIENCE_S)
            playing.cancel()
            assert asking.done(), "The host hangs."
            await asyncio.wait([playing])
        assert not unhandled
        try:
            asking.result()
        except SandboxError:
            return "given up"
        except OSError:
            return "refused"
        return "answered"

    inputs = st.one_of(*map(scripts, CALLS))
    outcomes = await fuzz.run_async(check, inputs, quick=150, long=5000, known=KNOWN)
    assert outcomes.keys() == {"answered", "refused", "given up"}

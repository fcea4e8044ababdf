"""The real guest, under the sanitizers and in a sandbox, serves or refuses whatever it is sent."""

import asyncio
import contextlib

import pytest
from hypothesis import strategies as st

from envserver.sandbox import SandboxLimits, frames
from envserver.sandbox.backend import LaunchRequest
from envserver.sandbox.backends.namespace import NamespaceBackend
from envserver.sandbox.frames import CHUNK_BYTES, HEADER, SPAWN_REQUEST, U32, Origin, Reply, Request
from envserver.sandbox.starting import DEFAULT_SPEC
from tests.fuzz.frames import numbers, packed
from tests.fuzz.fuzzing import mostly
from tests.sandbox.support import PATIENCE_S, build_sanitized_guest
from tests.sandbox.test_untrusted_guest import frame

PING_JOB = 99
PONG = HEADER.pack(frames.USAGE_REPORT.size, PING_JOB, Reply.DONE)
REFUSAL = b"guest: reading a request"

JOBS = st.sampled_from([1, 1, 2, 0])
PATHS = st.sampled_from(["a", "a/b", ".", "", "/", "/etc/passwd", "a/" * 3000, "\udcff" * 300])
STRINGS = st.lists(PATHS, min_size=1, max_size=2).map(lambda paths: frames.c_strings(*paths))
PORTS = st.sampled_from([8000, 8000, 0, 2**16 + 8000]).map(U32.pack)
PROGRAMS = [["cat"], ["yes"], ["true"], ["sh", "-c", "seq 9999; seq 999 >&2; cat &"], [""], []]
TAILS = st.sampled_from([0, 1, 7, CHUNK_BYTES + 1])


def joined(*parts):
    return st.tuples(*parts).map(b"".join)


@st.composite
def commands(draw):
    origin = draw(mostly(st.just(Origin.PROGRAM), st.sampled_from([*Origin, 255])))
    # The guest waits for a warm parent's answer, since the host runs only its own program as one.
    argv = ["true"] if origin == Origin.WARM_PARENT else draw(st.sampled_from(PROGRAMS))
    variables = draw(st.lists(st.sampled_from(["A=b", "", "="]), max_size=2))
    request = SPAWN_REQUEST.pack(
        draw(numbers("Q")),
        len(argv),
        draw(mostly(st.just(len(variables)), numbers("I"))),
        *draw(st.just((0, 0)) | st.tuples(numbers("H"), numbers("H"))),
        *draw(st.tuples(numbers("I"), TAILS, numbers("I"), TAILS)),
        origin,
    )
    return request + frames.c_strings(draw(mostly(st.just("."), PATHS)), *argv, *variables)


BYTES = st.binary(max_size=50)
PAYLOADS = {
    Request.SPAWN: commands(),
    Request.READ: joined(packed(U32), STRINGS),
    Request.WRITE: STRINGS,
    Request.LIST: joined(st.sampled_from([0, 30, 9999]).map(U32.pack), STRINGS),
    Request.CONNECT: joined(packed(U32), PORTS),
    Request.LISTEN: PORTS,
    Request.ACCEPT: joined(packed(U32), JOBS.map(U32.pack)),
    Request.INPUT: BYTES | st.just(bytes(2 * CHUNK_BYTES)),
    Request.SHORT_INPUT: BYTES | st.just(bytes(CHUNK_BYTES)),
    Request.CREDIT: packed(U32),
}


def requests(kind, cut=False):
    payloads = PAYLOADS.get(kind, BYTES)
    if cut:
        payloads = st.builds(lambda whole, end: whole[:end], payloads, st.integers(-3, 40))
    return st.builds(frame, st.just(kind), payloads, JOBS)


WELL_FORMED = requests(Request.SPAWN) | st.sampled_from(Request).flatmap(requests)
MALFORMED = st.one_of(
    st.sampled_from(list(PAYLOADS)).flatmap(lambda kind: requests(kind, cut=True)),
    st.builds(frame, st.integers(0, 255), BYTES, JOBS),
    st.just(HEADER.pack(frames.MAX_REQUEST_BYTES + 1, 1, Request.INPUT)),
)
# The frames of a batch arrive together. Between batches the guest serves its jobs.
BATCHES = st.lists(WELL_FORMED, min_size=1, max_size=4).map(b"".join)
SCRIPTS = st.builds(
    lambda batches, last: [*batches, last],
    st.lists(BATCHES, min_size=2, max_size=6),
    st.just(b"") | MALFORMED,
)


@pytest.fixture
def backend(tmp_path, images):
    guest = build_sanitized_guest(tmp_path / "guest")
    with contextlib.closing(NamespaceBackend(tmp_path, [], images, guest=guest)) as backend:
        yield backend


async def converse(channel, batches):
    """Gives the guest's last words, or None if it still answers after each batch."""
    loop = asyncio.get_running_loop()
    channel.setblocking(False)

    async def send(batch):
        with contextlib.suppress(ConnectionError):
            await loop.sock_sendall(channel, batch + frame(Request.USAGE, job=PING_JOB))

    async def hear():
        heard = b""
        with contextlib.suppress(ConnectionError):
            while more := await loop.sock_recv(channel, CHUNK_BYTES):
                if PONG in (heard := heard[-200:] + more):
                    return None
        return heard

    for batch in batches:
        _, last_words = await asyncio.gather(send(batch), hear())
        if last_words is not None:
            return last_words
        await asyncio.sleep(0.002)  # for commands to get somewhere
    return None


async def test_no_request_corrupts_the_sanitized_guest(fuzz, backend, tmp_path):
    async def check(batches):
        handle = await backend.start(LaunchRequest(SandboxLimits(), DEFAULT_SPEC))
        try:
            await handle.boot()
            async with asyncio.timeout(PATIENCE_S):
                last_words = await converse(handle.channel, batches)
            reports = tmp_path.glob("*/*/upper/var/tmp/sanitizer-report*")
            assert not [report.read_text() for report in reports]
        finally:
            await handle.remove()
        if last_words is None:
            return "served"
        assert REFUSAL in last_words, "The guest died."
        return "refused"

    outcomes = await fuzz.run_async(check, SCRIPTS, quick=25, long=500)
    assert outcomes.keys() == {"served", "refused"}

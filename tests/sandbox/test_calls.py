"""Function calls on every backend: each is a fresh fork that can leave nothing for the next."""

import asyncio
from pathlib import Path

import pytest

from envserver.sandbox import SandboxLimits, SandboxSpec, start_sandbox
from envserver.sandbox.calls import Interpreters, PythonProgram
from tests.sandbox.support import PATIENCE_S, eventually, read_all, read_until

PROGRAM = PythonProgram(Path(__file__).with_name("called"), "evaluate", ("os", "resource"))
# Each would leave a trace, or reach beyond the call.
FORBIDDEN = [
    "open('file', 'w')",
    "os.open('/dev/shm', os.O_TMPFILE | os.O_RDWR)",
    "os.mkdir('folder')",
    "os.unlink('.program.zip')",
    "os.utime('.')",
    "os.chmod('.', 0o700)",
    "os.fork()",
    "import _thread; _thread.start_new_thread(int, ())",
    "os.execv('/bin/true', ['true'])",
    "os.kill(os.getpid() - 1, 0)",
    "resource.prlimit(os.getppid(), resource.RLIMIT_CORE)",
    "import _socket; _socket.socket()",
    "import fcntl; fcntl.flock(os.open('.', 0), fcntl.LOCK_SH)",
]


@pytest.fixture
async def interpreters(backend):
    async def start(spec):
        started.append(await start_sandbox(backend, SandboxLimits(memory_mb=128), scratch=True))
        return started[-1]

    started = []
    interpreters = Interpreters(start)
    interpreters.started = started
    yield interpreters
    await interpreters.close()
    assert all(sandbox.connection.is_closed for sandbox in started)


async def call(interpreters, source, *, restricted=True):
    """Gives its output, its result, and whether it overstepped."""
    async with interpreters.call(SandboxSpec(), PROGRAM, restricted=restricted) as running:
        await running.process.write(f"import os, resource\n{source}".encode())
        running.process.end_input()
        printed = await read_all(running.process)
        result = await running.process.wait(PATIENCE_S)
        return printed.decode(), result, running.overstepped(result)


async def test_calls_share_a_warm_parent_and_nothing_else(interpreters):
    spoil = "print(left_behind); left_behind.append('secret'); os.environ['A'] = 'b'; os.close(0)"
    for _ in range(2):
        assert (await call(interpreters, spoil))[0] == "[]\n"
    printed, result, _ = await call(interpreters, "import json; print(os.getenv('A')); 1 / 0")
    assert (printed, result.exit_code) == ("None\n", 1)
    assert b"ZeroDivisionError" in result.stderr
    assert (await call(interpreters, "sys.exit(7)"))[1].exit_code == 7
    open_files = "print([n for n in range(99) if os.path.exists(n)])"
    assert (await call(interpreters, open_files))[0] == "[0, 1, 2]\n"

    for source in FORBIDDEN:
        printed, _, overstepped = await call(interpreters, f"try: {source}\nfinally: print('on')")
        assert (printed, overstepped) == ("", True), source
    assert len(interpreters.started) == 1
    assert set((await interpreters.started[0].list_files()).files) == {".program.zip"}


async def test_an_unrestricted_call_gets_a_sandbox_that_is_not_used_again(interpreters):
    source = "print(os.path.exists('f')); open('f', 'w'); os.system('true')"
    for _ in range(2):
        printed, result, _ = await call(interpreters, source, restricted=False)
        assert (printed, result.exit_code) == ("False\n", 0)
    assert (len(interpreters.started), len(interpreters)) == (2, 0)


async def test_limits_and_usage_are_each_calls_own(interpreters):
    _, result, _ = await call(interpreters, "import time; a = b'x' * (512 << 20); time.sleep(99)")
    assert result.out_of_memory
    async with interpreters.call(SandboxSpec(), PROGRAM, restricted=True) as spinning:
        await spinning.process.write(b"print('up', flush=True)\nwhile True: pass")
        spinning.process.end_input()
        await read_until(spinning.process, b"up")

        async def has_burnt():
            return (await spinning.usage()).cpu_s > 0.5

        await eventually(has_burnt)
    warm_parents = len(interpreters.started)
    async with interpreters.call(SandboxSpec(), PROGRAM, restricted=True) as waiting:
        assert len(interpreters.started) == warm_parents
        usage = await waiting.usage()
        assert (usage.processes, usage.cpu_s < 0.4) == (1, True)


async def test_calls_at_once_and_a_dead_parent_get_sandboxes_of_their_own(interpreters):
    answers = await asyncio.gather(*(call(interpreters, f"print({n})") for n in range(2)))
    assert [printed for printed, *_ in answers] == ["0\n", "1\n"]
    await interpreters.started[0].kill_all()
    await interpreters.started[1].close()
    assert (await call(interpreters, "print(2)"))[0] == "2\n"
    assert (len(interpreters.started), len(interpreters)) == (3, 1)
    interpreters.shrink(0)
    assert len(interpreters) == 0

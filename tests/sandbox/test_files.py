"""Reading, writing and listing files."""

import asyncio
import errno
import random
import time

import pytest

from envserver.sandbox.errors import is_sandbox_os_error
from envserver.sandbox.frames import CHUNK_BYTES
from envserver.sandbox.limits import MIB
from tests.sandbox.support import output, python


@pytest.mark.parametrize(
    "content",
    [
        "",
        b"",
        "text\r\nlines\n",
        "é世界🙂",
        b"\xff\xfe\x00",
        bytes(CHUNK_BYTES),
        bytes(CHUNK_BYTES + 1),
    ],
    ids=lambda content: f"{type(content).__name__}-{len(content)}",
)
async def test_round_trip(sandbox, content):
    expected = content.encode() if isinstance(content, str) else content
    await sandbox.write_file("file", content)
    assert await sandbox.read_file("file") == expected
    assert (await sandbox.run("cat file")).stdout == expected


async def test_fifty_mebibytes(sandbox):
    data = random.Random(0).randbytes(MIB + 1) * 50
    await sandbox.write_file("large", data)
    intact = await sandbox.read_file("large") == data  # pytest would try to show the difference
    assert intact


async def test_any_name_works_and_its_folders_are_made(sandbox):
    absolute = await output(sandbox, 'printf %s "${TMPDIR:-/tmp}/new/file"')
    for path in ["a b", "-rf", "é\n$(x)", "\udcff", "new/er/file", absolute, "http://x/y"]:
        await sandbox.write_file(path, "here")
        assert await sandbox.read_file(path) == b"here"
        assert await output(sandbox, ["cat", "--", path]) == "here"


async def test_overwriting_shortens_and_keeps_the_mode(sandbox):
    await output(sandbox, "echo 'echo a long line' >script; chmod +x script")
    await sandbox.write_file("script", "echo b")
    assert await output(sandbox, "./script") == "b\n"


async def test_reading_raises_the_built_in_errors(sandbox):
    await output(sandbox, "touch file unreadable; chmod 0 unreadable; ln -s loop loop")
    for path, number in {
        "absent": errno.ENOENT,
        "https://example.invalid/file": errno.ENOENT,
        "unreadable": errno.EACCES,
        ".": errno.EISDIR,
        "file/below": errno.ENOTDIR,
        "loop": errno.ELOOP,
        "x" * 5000: errno.ENAMETOOLONG,
    }.items():
        with pytest.raises(OSError) as refused:  # noqa: PT011
            await sandbox.read_file(path)
        assert (refused.value.errno, refused.value.filename) == (number, path)
        assert is_sandbox_os_error(refused.value)


async def test_writing_raises_the_built_in_errors(sandbox):
    await output(sandbox, "mkdir folder; echo old >locked; chmod 444 locked")
    with pytest.raises(IsADirectoryError):
        await sandbox.write_file("folder", "new")
    with pytest.raises(PermissionError):
        await sandbox.write_file("locked", bytes(MIB))
    with pytest.raises(NotADirectoryError):
        await sandbox.write_file("locked/below", "")
    with pytest.raises(ValueError, match="NUL"):
        await sandbox.write_file("a\0b", "")
    assert await sandbox.read_file("locked") == b"old\n"


async def test_the_read_limit_is_exact(sandbox):
    await sandbox.write_file("file", bytes(100))
    assert await sandbox.read_file("file", max_bytes=100) == bytes(100)
    assert await sandbox.read_file("file", max_bytes=2**40) == bytes(100)
    with pytest.raises(OSError, match="limit of 99 bytes"):
        await sandbox.read_file("file", max_bytes=99)


async def test_pipes_and_devices_are_refused_without_blocking(sandbox):
    await output(sandbox, "mkfifo pipe; ln -s /dev/zero device")
    for path in ("pipe", "device"):
        with pytest.raises(PermissionError):
            await sandbox.read_file(path)
        with pytest.raises(OSError, match=r"not permitted|No such device"):
            await sandbox.write_file(path, "x")


async def test_transfers_at_the_same_time_do_not_mix(sandbox):
    files = {f"file{n}": bytes([n]) * (3 * CHUNK_BYTES + n) for n in range(10)}
    await asyncio.gather(*(sandbox.write_file(*file) for file in files.items()))
    assert await asyncio.gather(*map(sandbox.read_file, files)) == list(files.values())


async def test_the_guest_waits_for_a_server_that_is_slow_to_read(sandbox):
    await output(sandbox, "head -c 3000000 /dev/zero >file")
    readings = asyncio.gather(*(sandbox.read_file("file") for _ in range(8)))
    for _ in range(10):
        await asyncio.sleep(0)
        time.sleep(0.05)  # the channel fills meanwhile
    assert await readings == [bytes(3_000_000)] * 8


async def test_transfers_leak_no_descriptor(sandbox):
    await sandbox.write_file("file", "xx")
    for _ in range(1100):  # more than a guest may have open
        with pytest.raises(OSError, match="larger than"):
            await sandbox.read_file("file", max_bytes=1)


async def test_listing_shows_files_and_links_at_any_depth(sandbox):
    await output(sandbox, "mkdir -p a/b empty a/.git; printf 123 >a/b/c; touch a/.git/x $'\\xff'")
    await output(sandbox, "ln -s /usr link")
    listing = await sandbox.list_files(leave_out=[".git"])
    assert {path: file.size for path, file in listing.files.items()} == {
        "a/b/c": 3,
        "\udcff": 0,
        "link": len("/usr"),
    }
    assert listing.complete
    assert set((await sandbox.list_files("a")).files) == {"b/c", ".git/x"}
    with pytest.raises(FileNotFoundError):
        await sandbox.list_files("absent")


async def test_listing_notices_a_change_that_keeps_size_and_date(sandbox):
    await output(sandbox, "echo a >file; touch -d @0 file; sleep 0.05")
    before = (await sandbox.list_files()).files["file"]
    await output(sandbox, "echo b >file; touch -d @0 file")
    assert not before.just_changed
    assert (await sandbox.list_files()).files["file"] != before


@pytest.mark.parametrize(
    "command",
    [
        "mkdir d; touch d/file; chmod 000 d",
        "mkdir d; touch d/file; chmod 400 d",
        "mkdir -p $(printf 'd/%.0s' {1..600})",
        python("for n in range(5000): open(f'{n:0250}', 'w').close()"),
    ],
    ids=["unreadable", "unsearchable", "deep", "many"],
)
async def test_a_partial_listing_says_so(start, command):
    sandbox = await start(scratch=True)
    await sandbox.run(command)  # on a disk, a folder that is too deep counts as filling it
    assert not (await sandbox.list_files()).complete

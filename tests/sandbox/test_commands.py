"""Running commands: results, input, output, time limits and accounting."""

import asyncio
import errno
import hashlib
import random

import pytest

from envserver.sandbox.limits import KIB, MIB
from tests.sandbox.support import (
    eventually,
    output,
    python,
    read_all,
    read_until,
    wait_for_processes,
)

BURN = "import time\nwhile time.process_time() < 0.2: pass"


async def test_streams_and_exit_code_are_kept_apart(sandbox):
    result = await sandbox.run("echo héllo 世界; echo wörld >&2; exit 3")
    assert (result.stdout.decode(), result.stderr.decode()) == ("héllo 世界\n", "wörld\n")
    assert result.exit_code == 3
    assert result.text == "héllo 世界\nwörld\n[Exit code 3.]"
    assert not any([result.timed_out, result.truncated, result.out_of_memory])


@pytest.mark.parametrize(
    ("escaped", "raw", "text"),
    [
        (r"\xff\xfe\x00a", b"\xff\xfe\x00a", "\ufffd\ufffd\x00a"),
        (r"a\nb", b"a\nb", "a\nb"),
        (r"a\r\nb\r", b"a\r\nb\r", "a\r\nb\r"),
    ],
)
async def test_output_is_kept_byte_for_byte(sandbox, escaped, raw, text):
    result = await sandbox.run(f"printf '{escaped}'")
    assert (result.stdout, result.text) == (raw, text)


async def test_streams_can_be_opened_by_name(sandbox):
    result = await sandbox.run("cat /dev/stdin >/dev/stdout; echo e >/dev/stderr", stdin=b"o")
    assert (result.stdout, result.stderr) == (b"o", b"e\n")


async def test_a_program_that_cannot_run_is_a_result(sandbox):
    await sandbox.write_file("plain", "echo no")
    absent, plain = await sandbox.run(["no-such-program"]), await sandbox.run(["./plain"])
    assert (absent.exit_code, plain.exit_code) == (127, 126)
    assert "no-such-program" in absent.text
    assert "Permission denied" in plain.text


async def test_arguments_reach_a_program_untouched(sandbox):
    arguments = ["a b", "$(touch x)", "'\"; *", "", "line\nbreak"]
    assert (await output(sandbox, ["printf", "%s|", *arguments])).split("|")[:-1] == arguments


async def test_a_mebibyte_of_arguments(sandbox):
    arguments = ["x" * (64 * KIB)] * 16
    assert await output(sandbox, ["bash", "-c", 'printf %s "$@" | wc -c', "-", *arguments]) == (
        f"{MIB}\n"
    )


async def test_impossible_commands_spoil_nothing(sandbox):
    with pytest.raises(ValueError, match="NUL"):
        await sandbox.run("echo a\0b")
    with pytest.raises(ValueError, match="name of a program"):
        await sandbox.run([])
    with pytest.raises(OSError, match="too long") as refused:
        await sandbox.run(["echo", "x" * (5 * MIB)])
    assert refused.value.errno == errno.E2BIG
    assert (await sandbox.run(["echo", "x" * MIB])).exit_code == 126
    assert await output(sandbox, "echo ok") == "ok\n"


async def test_variables_apply_to_one_command(sandbox):
    env = {"A": "x = 'é'\n", "HOME": "/tmp"}
    assert await output(sandbox, 'printf %s "$A$HOME"', env=env) == "x = 'é'\n/tmp"
    assert await output(sandbox, 'printf %s "${A-unset}"') == "unset"


async def test_working_directory(sandbox):
    await output(sandbox, "mkdir sub")
    assert await output(sandbox, "pwd") == f"{sandbox.workdir}\n"
    assert await output(sandbox, "pwd", cwd="sub") == f"{sandbox.workdir}/sub\n"
    assert await output(sandbox, "pwd", cwd="/usr") == "/usr\n"
    result = await sandbox.run("echo ran", cwd="absent")
    assert result.exit_code != 0
    assert result.stdout == b""
    assert "absent: No such file" in result.text


@pytest.mark.parametrize("stdin", [b"", "é $(x) `y`; '\"\n".encode(), bytes(range(256))], ids=len)
async def test_input_arrives_and_ends(sandbox, stdin):
    result = await sandbox.run("cat", stdin=stdin)
    assert (result.stdout, result.timed_out) == (stdin, False)


async def test_many_short_writes_wait_for_a_slow_reader_and_arrive_in_order(sandbox):
    pieces = [b"%d\n" % number * 500 for number in range(300)]
    process = await sandbox.spawn("sleep 0.2; cat > got")
    for piece in pieces:
        await process.write(piece)
    process.end_input()
    await process.wait()
    assert await sandbox.read_file("got") == b"".join(pieces)


async def test_fifty_mebibytes_of_input(sandbox):
    data = random.Random(0).randbytes(MIB + 1) * 50
    assert (await output(sandbox, "md5sum", stdin=data)).split()[0] == hashlib.md5(data).hexdigest()


async def test_a_command_need_not_read_its_input(sandbox):
    assert await output(sandbox, "head -c 2", stdin=b"x" * (8 * MIB)) == "xx"


async def test_output_comes_whole_and_only_its_record_is_abridged(start):
    sandbox, records = await start(output_kb=2), []
    sandbox.on_command = records.append
    whole = "".join(f"{n}\n" for n in range(400_000))
    result = await sandbox.run("tee /dev/stderr", stdin=whole)
    assert result.stdout == result.stderr == whole.encode()
    assert (result.text, result.truncated) == (whole * 2, False)
    assert records[0].stdout == records[0].stderr == (whole[:KIB] + whole[-KIB:]).encode()
    assert records[0].truncated


async def test_overflow_keeps_the_head_and_tail_and_is_never_taken_for_the_whole(start):
    sandbox = await start(output_kb=2)
    whole = "".join(f"{n}\n" for n in range(100_000)).encode()
    result = await sandbox.run("seq 0 99999; echo fine >&2", max_bytes=8 * KIB)
    assert (result.kept_stdout, result.stderr) == (whole[:KIB] + whole[-KIB:], b"fine\n")
    assert result.truncated
    assert f"[{len(whole) - 2 * KIB} bytes left out: the output limit is 8 KiB]" in result.text
    with pytest.raises(OSError, match="larger than the limit of 8192 bytes"):
        _ = result.stdout


@pytest.mark.parametrize(("size", "truncated"), [(2 * KIB, False), (2 * KIB + 1, True)])
async def test_output_at_the_limit(sandbox, size, truncated):
    result = await sandbox.run(f"head -c {size} /dev/zero", max_bytes=2 * KIB)
    assert (len(result.kept_stdout), result.truncated) == (2 * KIB, truncated)


async def test_text_is_taken_wherever_bytes_are(sandbox):
    assert (await sandbox.run("cat", stdin="é\ud800")).stdout == "é?".encode()
    process = await sandbox.spawn("cat")
    await process.write("é")
    process.end_input()
    assert (await process.wait()).text == "é"


async def test_endless_output_is_bounded(start):
    sandbox = await start(output_kb=1)
    result = await sandbox.run("yes", timeout_s=0.2, max_bytes=KIB)
    while not result.truncated and result.seconds < 10:  # on a busy host, it may not have begun
        result = await sandbox.run("yes", timeout_s=2 * result.seconds, max_bytes=KIB)
    assert result.timed_out
    assert result.truncated
    assert len(result.kept_stdout) == KIB


async def test_a_timeout_kills_the_command_before_it_goes_on(sandbox):
    result = await sandbox.run("sleep 20; touch late", timeout_s=0.1)
    assert result.timed_out
    assert "Timed out: the limit is 0.1 s." in result.text
    await wait_for_processes(sandbox, 0)
    assert await output(sandbox, "ls") == ""


async def test_the_default_time_limit_applies(start):
    sandbox = await start(command_s=0.05)
    assert (await sandbox.run("sleep 20")).timed_out


async def test_a_timeout_keeps_the_output_so_far(sandbox):
    process = await sandbox.spawn("echo early >&2; echo ready; sleep 100")
    await read_until(process, b"ready")
    result = await process.wait(0.01)
    assert (result.timed_out, result.stderr) == (True, b"early\n")


async def test_death_by_signal_is_no_timeout(sandbox):
    result = await sandbox.run("kill -KILL $$")
    assert (result.exit_code, result.timed_out, result.out_of_memory) == (137, False, False)


async def test_kill_takes_the_whole_tree_and_nothing_else(sandbox):
    bystander = await output(sandbox, "sleep 101 & echo $!")
    process = await sandbox.spawn(
        "trap '' TERM HUP; sleep 100 & (setsid sleep 100 &); (sleep 100 &); echo up; sleep 100"
    )
    await read_until(process, b"up")
    process.kill()
    assert (await process.wait()).exit_code == 137
    await wait_for_processes(sandbox, 1)
    await output(sandbox, f"kill -0 {bystander}")


async def test_kill_outruns_processes_that_keep_moving(sandbox):
    hop = """
import os
hops = os.open("hops", os.O_WRONLY | os.O_CREAT)
for number in range(10**4):  # far fewer than the host has pids, should none be reaped
    if os.fork(): os._exit(0)
    os.setsid()
    os.write(hops, b"x")
    if number == 3: print("up", flush=True)
"""
    process = await sandbox.spawn(["bash", "-c", '"$@"; sleep 100', "-", *python(hop)])
    await read_until(process, b"up")
    process.kill()
    await process.wait()
    before = await sandbox.read_file("hops")
    await output(sandbox, "sleep 0.2")
    assert await sandbox.read_file("hops") == before, "Something is still forking."


async def test_cancelling_a_run_kills_its_command(sandbox):
    running = asyncio.create_task(sandbox.run("sleep 100 & sleep 100; true", timeout_s=100))
    await wait_for_processes(sandbox, 3)
    running.cancel()
    await wait_for_processes(sandbox, 0)


async def test_a_background_child_does_not_hold_up_the_result(sandbox):
    result = await sandbox.run("sleep 300 & echo ok")
    assert (result.text, result.timed_out) == ("ok\n", False)
    assert (await sandbox.usage()).processes == 1


async def test_a_background_child_can_go_on_printing(sandbox):
    await output(sandbox, "mkfifo go done; (read <go; seq 200000 && echo alive >done) &")
    assert await output(sandbox, "echo >go; cat done") == "alive\n"


async def test_commands_run_at_the_same_time(sandbox):
    await output(sandbox, "mkfifo pipe{0..9}")
    readers = [output(sandbox, f"cat pipe{n}") for n in range(10)]
    writers = [output(sandbox, f"echo {n} >pipe{n}") for n in range(10)]
    assert (await asyncio.gather(*readers, *writers))[:10] == [f"{n}\n" for n in range(10)]


async def test_signals_have_their_defaults(sandbox):
    assert await output(sandbox, "yes | head -n 1; echo ${PIPESTATUS[0]}") == "y\n141\n"


async def test_a_spawned_command_can_be_talked_to(sandbox):
    process = await sandbox.spawn("cat; echo bye >&2")
    for word in (b"one\n", b"two\n"):
        await process.write(word)
        assert await read_until(process, b"\n") == word
    process.end_input()
    assert await process.read() == b""
    result = await process.wait()
    assert (result.exit_code, result.stderr) == (0, b"bye\n")


async def test_a_slow_reader_holds_the_writer_back_and_loses_nothing(sandbox):
    process = await sandbox.spawn(f"head -c {8 * MIB} /dev/zero; touch finished")
    await output(sandbox, "sleep 0.1; test ! -e finished")
    assert await read_all(process) == bytes(8 * MIB)


async def test_writing_to_an_ended_command_is_harmless(sandbox):
    process = await sandbox.spawn("exit 4")
    await process.wait()
    await process.write(bytes(MIB))
    assert (await process.wait()).exit_code == 4


async def test_closing_a_process_kills_it_and_frees_its_waiter(sandbox):
    process = await sandbox.spawn("echo up; sleep 100")
    await read_until(process, b"up")
    waiting = asyncio.create_task(process.wait())
    await asyncio.sleep(0)
    process.close()
    assert (await waiting).exit_code == 137
    await wait_for_processes(sandbox, 0)


async def test_cpu_time_and_peak_memory_are_reported(sandbox):
    busy = await sandbox.run(python(f"data = b'x' * {64 * MIB}\n{BURN}"))
    await sandbox.run("sleep 0")  # an emulator is slow the first time
    idle = await sandbox.run("sleep 0.2")
    assert busy.cpu_s >= 0.19
    # gVisor counts the time that it waits for a busy host.
    assert idle.cpu_s < max(0.19, idle.seconds - 0.15)
    assert idle.peak_memory_bytes < 64 * MIB <= busy.peak_memory_bytes
    assert idle.seconds >= 0.2
    assert (await sandbox.usage()).cpu_s >= 0.19


async def test_cpu_time_of_killed_children_counts_once(sandbox):
    child = python(f"{BURN}\nprint('burnt', flush=True)\ntime.sleep(100)")
    process = await sandbox.spawn(["bash", "-c", '"$@"; true', "-", *child])
    await read_until(process, b"burnt")
    process.kill()
    process.kill()
    cpu_s = (await process.wait()).cpu_s
    await sandbox.kill_all()
    assert 0.15 <= cpu_s <= (await sandbox.usage()).cpu_s + 0.05


async def test_usage_tells_a_busy_thread_from_a_sleeper(sandbox):
    spin = "import threading\ndef spin():\n    print('up', flush=True)\n    while True: pass\n"
    assert not (await sandbox.usage()).runnable
    await read_until(
        await sandbox.spawn(python(spin + "threading.Thread(target=spin).start()")), b"up"
    )

    async def runnable():
        return (await sandbox.usage()).runnable

    await eventually(runnable)
    await sandbox.kill_all()
    await sandbox.spawn(["sleep", "100"])

    async def asleep():
        usage = await sandbox.usage()
        return usage.processes == 1 and not usage.runnable

    await eventually(asleep)


async def test_kill_all_ends_processes_and_keeps_files(sandbox):
    await output(sandbox, "echo kept >file; setsid sleep 100 &")
    process = await sandbox.spawn("sleep 100")
    await sandbox.kill_all()
    assert (await sandbox.usage()).processes == 0
    assert (await process.wait()).exit_code == 137
    assert await sandbox.read_file("file") == b"kept\n"


async def test_each_run_is_shown_to_the_observer(start):
    seen = []
    sandbox = await start()
    sandbox.on_command = seen.append
    assert [await sandbox.run("echo 1"), await sandbox.run("false")] == seen

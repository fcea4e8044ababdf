"""The standard tools, as a model meets them. The first tests are the faults that agents set off."""

import asyncio

import pytest

from envserver import Score, Task
from envserver.environment.loading import LoadedEnvironment
from envserver.toolkit import StandardTools
from envserver_protocol.requests import CallTool, Reset


class Workbench(StandardTools[Task]):
    tool_sets = ()

    @classmethod
    def tasks(cls, query):
        return [Task(id="only", prompt="", files={"notes.txt": "one\ntwo\ntwo\n"})]

    async def verify(self, answer):
        return Score(0)


WORKBENCH = LoadedEnvironment("workbench", Workbench)


class Player:
    def __init__(self, manager, episode):
        self.manager = manager
        self.episode = episode

    async def observe(self, tool, **arguments):
        reply = await self.episode.step(CallTool(tool_name=tool, arguments=arguments))
        assert not reply.done
        return reply.observation

    async def call(self, tool, **arguments):
        observation = await self.observe(tool, **arguments)
        assert observation.error is None
        return observation.result

    async def bash(self, command, **arguments):
        return await self.call("bash", command=command, **arguments)

    async def neighbour(self):
        return Player(self.manager, await self.manager.open_episode(WORKBENCH, Reset()))

    def trajectory(self):
        return self.manager.journal.read(self.episode.start.trajectory_id)


@pytest.fixture
def start(start_manager):
    async def start(**limits):
        return await Player(await start_manager(WORKBENCH, **limits), None).neighbour()

    return start


@pytest.fixture
async def player(start):
    return await start()


async def test_a_background_child_does_not_hold_up_the_step_and_lives_on(player):
    result = await player.bash("sleep 300 & echo $! > pid; echo ok")
    assert (result.text, result.timed_out) == ("ok\n", False)
    assert (await player.bash("cat /proc/$(cat pid)/comm")).text in ("sleep\n", "bash\n")


async def test_a_timed_out_command_never_finishes_its_work(player):
    result = await player.bash("sleep 3; touch late", timeout_s=1)
    assert result.timed_out
    assert "the limit is 1 s" in result.text
    assert (await player.bash("sleep 2.5; ls")).text == "notes.txt\n"


async def test_a_model_cannot_raise_the_time_limit(start):
    player = await start(command_s=0.3)
    assert "the limit is 0.3 s" in (await player.bash("sleep 20", timeout_s=1000)).text


async def test_the_folder_variables_and_functions_are_kept(player):
    await player.bash("mkdir 'sub dir'; cd 'sub dir'; export A=$'1\\n\"2'; f() { echo fun; }")
    assert (await player.bash('pwd; echo "$A"; f')).text == '/workspace/sub dir\n1\n"2\nfun\n'
    assert (await player.bash("unset A; cd -")).text == "/workspace\n"
    assert (await player.bash('echo "[$A]"')).text == "[]\n"


@pytest.mark.parametrize(
    ("command", "exit_code", "text"),
    [
        ("unset PS1", 0, ""),
        ("cat <<EOF\nhere\nEOF", 0, "here\n"),
        ("exit 3", 3, "[Exit code 3.]"),
        ("cat", 0, ""),
        ("printf 'a\\nb'", 0, "a\nb"),
        ("set -eu; false; echo unreached", 1, "[Exit code 1.]"),
        ("trap 'echo bye' EXIT", 0, "bye\n"),
        ("exec >/dev/null 2>&1; echo hidden", 0, ""),
        ("echo $# $0", 0, "0 bash\n"),
        ("cd() { :; }; printf() { :; }; export() { :; }", 0, ""),
        ("true\nnope", 127, "bash: line 2: nope: command not found\n[Exit code 127.]"),
        ("pkill -f 'a word of this command'; echo alive", 0, "alive\n"),
        ("", 0, ""),
    ],
)
async def test_no_command_spoils_the_next(player, command, exit_code, text):
    result = await player.bash(f"export KEPT=yes; cd /tmp; {command}")
    assert (result.exit_code, result.text) == (exit_code, text)
    assert (await player.bash("echo $KEPT $PWD")).text == "yes /tmp\n"


@pytest.mark.parametrize("command", ["echo 'open", "if true; then", "kill -9 $$", "rm -r $PWD"])
async def test_the_shell_outlives_broken_commands(player, command):
    await player.bash(command)
    assert (await player.bash("echo fine")).text.startswith("fine\n")


async def test_a_command_may_be_longer_than_an_argument(player):
    result = await player.bash(f"wc -c <<'EOF'\n{'é' * 500_000}\nEOF")
    assert result.text == "1000001\n"


async def test_bytes_that_are_no_text_are_shown_and_recorded_exactly(player):
    assert (await player.bash(r"printf '\xff\xfe\x00a'")).text == "\ufffd\ufffd\x00a"
    trajectory = player.trajectory()
    stdout = trajectory.steps[0].result.commands[0].stdout
    assert player.manager.journal.blobs.read(stdout) == b"\xff\xfe\x00a"
    assert type(trajectory).model_validate_json(trajectory.model_dump_json()) == trajectory


async def test_endless_output_is_flagged_and_bounded(player, tmp_path):
    result = await player.bash("yes", timeout_s=5)
    assert result.truncated
    assert result.timed_out
    assert len(result.text) <= 16 * 1024
    assert result.text.endswith("[Timed out: the limit is 5 s.]")
    stored = [*tmp_path.glob("data/journal/*/*"), *tmp_path.glob("data/blobs/*/*")]
    assert 1024**2 <= sum(path.stat().st_size for path in stored) < 1.1 * 1024**2


async def test_running_out_of_memory_says_so(start):
    player = await start(memory_mb=128)
    result = await player.bash("python -c 'import time; x = b\"x\" * (512 << 20); time.sleep(2)'")
    assert result.out_of_memory
    assert "Out of memory: the limit is 128 MiB" in result.text
    assert (await player.bash("echo fine")).text == "fine\n"


async def test_processes_stop_at_the_limit_and_a_neighbour_is_unharmed(player):
    neighbour = await player.neighbour()
    script = (
        "import subprocess\n"
        "started = []\n"
        "try:\n"
        "    for _ in range(1000): started.append(subprocess.Popen(['sleep', '60']))\n"
        "finally:\n"
        "    print(len(started))"
    )
    result = await player.bash(f"python <<'EOF'\n{script}\nEOF")
    assert 200 < int(result.text.split()[0]) < 256
    assert "The limit on processes and threads is 256" in result.text
    assert (await neighbour.bash("sleep 0 & wait; echo fine")).text == "fine\n"


async def test_writing_stops_at_the_disk_limit_and_a_neighbour_is_unharmed(start):
    player = await start(disk_mb=16)
    neighbour = await player.neighbour()
    result = await player.bash("head -c 32M /dev/zero > big")
    assert result.exit_code != 0
    assert "Out of disk space: the limit is 16 MiB" in result.text
    assert (await neighbour.bash("head -c 8M /dev/zero > big")).exit_code == 0
    await player.bash("rm big")
    assert (await player.bash("echo fine > small; cat small")).text == "fine\n"


@pytest.mark.parametrize("signal", ["", "trap '' XFSZ;"], ids=["killed", "refused"])
async def test_a_shell_whose_state_is_half_saved_keeps_its_programs(player, signal):
    await player.bash(f"{signal} A=$(printf %5000s); ulimit -Sf 2")
    assert (await player.bash("echo fine | cat")).text == "fine\n"


async def test_files_round_trip_and_paths_start_at_the_working_directory(player):
    await player.bash("cd /tmp")
    await player.call("write_file", path="a/$(b) c.txt", content="é\r\n\x00")
    assert (await player.call("read_file", path="/workspace/a/$(b) c.txt")).text == "é\r\n\x00"


async def test_an_edit_changes_one_place_and_keeps_other_bytes(player):
    await player.bash(r"printf '\xff\r\nold\r\n' > f")
    assert (await player.call("edit_file", path="f", old="old", new="new")).text.endswith("line 2.")
    assert (await player.bash(r"printf '\xff\r\nnew\r\n' | cmp - f")).exit_code == 0


@pytest.mark.parametrize(
    ("tool", "arguments", "error_type", "words"),
    [
        ("read_file", {"path": "absent"}, "execution_error", "absent: No such file"),
        ("read_file", {"path": "."}, "execution_error", "Is a directory"),
        ("read_file", {"path": "a\0b"}, "invalid_args", "path: Cannot hold a NUL"),
        ("write_file", {"path": "/usr/x", "content": ""}, "execution_error", "Read-only"),
        ("edit_file", {"path": "notes.txt", "old": "six", "new": ""}, "execution_error", "not occ"),
        ("edit_file", {"path": "notes.txt", "old": "two", "new": ""}, "execution_error", "once"),
        ("bash", {"command": "true", "timeout_s": -1}, "invalid_args", "timeout_s"),
    ],
)
async def test_a_mistake_is_explained_and_changes_nothing(
    player, tool, arguments, error_type, words
):
    error = (await player.observe(tool, **arguments)).error
    assert error.error_type == error_type
    assert words in error.message
    assert (await player.call("read_file", path="notes.txt")).text == "one\ntwo\ntwo\n"


async def read_terminal_until(player, words, keys):
    screen = (await player.call("terminal", input=keys, wait_s=0.3)).text
    async with asyncio.timeout(30):
        while words not in screen:
            screen += (await player.call("terminal", wait_s=0.3)).text
    return screen


async def test_the_terminal_returns_at_the_prompt(player):
    result = await player.call("terminal", input="sleep 0.3; tty; echo $((6 * 7))", wait_s=30)
    assert result.text.endswith("/dev/pts/0\n42\n/workspace$ ")


async def test_the_terminal_answers_a_question_and_interrupts(player):
    await read_terminal_until(player, "NAME?", "python -c 'print(input(\"name?\".upper()) * 2)'")
    await read_terminal_until(player, "AdaAda", "Ada")
    await read_terminal_until(player, "\n2\n", "python -c 'print(1 + 1); input()'")
    await read_terminal_until(player, "KeyboardInterrupt", "\x03")


async def test_a_terminal_that_was_left_starts_again(player):
    await read_terminal_until(player, "The shell has ended", "exit")
    await read_terminal_until(player, "\n42\n", "echo $((6 * 7))")

"""What an agent puts beside its work cannot push the work out of the record, or escape a score."""

import pytest

from envserver import Score, Task
from envserver.environment.loading import LoadedEnvironment
from envserver.sandbox import SandboxSpec
from envserver.toolkit import StandardTools
from envserver_coding.harbor.autoloaded import drop_autoloaded
from envserver_protocol.requests import CallTool, Reset


class Printing(StandardTools[Task]):
    @classmethod
    def tasks(cls, query):
        return [Task(id="only", prompt="")]

    async def verify(self, answer):
        printed = (await self.sandbox.run("python solution.py")).stdout
        return Score(float(printed == b"x" * 3_000_000 + b"\n"))


PRINTING = LoadedEnvironment("printing", Printing)


async def play(start_manager, command):
    manager = await start_manager(PRINTING, command_s=120)
    episode = await manager.open_episode(PRINTING, Reset())
    await episode.step(CallTool(tool_name="bash", arguments={"command": command}))
    await episode.step(CallTool(tool_name="submit", arguments={}))
    return manager.journal.read(episode.start.trajectory_id)


@pytest.mark.parametrize(
    "crowd",
    [
        "mkdir a z; seq -f 'a/%0100g' 7500 | xargs touch; seq -f 'z/%0100g' 7500 | xargs touch",
        "seq -f '%0100g.py' 15000 | xargs touch; truncate -s 16M a.bin",
    ],
    ids=["below", "beside"],
)
async def test_a_solution_among_15000_files_is_recorded(start_manager, crowd):
    trajectory = await play(start_manager, f"""{crowd}; echo 'print("x" * 3000000)' >solution.py""")
    result = trajectory.steps[0].result
    diffs = {change.path: change.diff for change in result.files}
    assert '+print("x" * 3000000)' in diffs["solution.py"]
    assert not result.files_complete
    assert trajectory.end.submitted_files["solution.py"].sha256
    assert trajectory.end.score.reward == 1


async def test_output_past_the_limit_is_graded_and_the_limit_is_named(start_manager):
    trajectory = await play(start_manager, """echo 'print("x" * 20_000_000)' >solution.py""")
    assert trajectory.end.score.reward == 0
    assert "larger than the limit of 16777216 bytes" in trajectory.end.score.explanation


async def test_an_autoloaded_file_cannot_hide_among_many(start_manager):
    manager = await start_manager(PRINTING)
    async with manager.services.sandboxes.fresh(SandboxSpec(), scratch=True) as sandbox:
        await sandbox.run("seq -f 'os.%0240g.py' 10000 | xargs touch; touch os.5.py keep.py")
        await drop_autoloaded(sandbox, known=(), instruction="")
        assert set((await sandbox.list_files()).files) == {"keep.py"}

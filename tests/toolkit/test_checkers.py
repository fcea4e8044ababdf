"""What becomes of a checker's process, and whose fault its failures are."""

import pytest

from envserver import Environment, PythonProgram, Score, Task
from envserver.environment.loading import LoadedEnvironment
from envserver.rollout.scripted import play
from envserver.toolkit import ask_checker
from envserver_protocol.requests import Reset

PROGRAM = """
import json, signal, sys

def main():
    for count, line in enumerate(sys.stdin):
        signal.setitimer(signal.ITIMER_PROF, 0.2)
        while "loop" in line:
            pass
        print(json.dumps(count == int(json.loads(line))), flush=True)
"""


@pytest.mark.parametrize(("control", "on_a_crash"), [("0", 0), ("crash", None)])
async def test_only_a_harmless_question_leaves_its_process_to_the_next(
    start_manager, tmp_path, control, on_a_crash
):
    (tmp_path / "counting.py").write_text(PROGRAM)
    program = PythonProgram(tmp_path, "counting")

    class Counting(Environment[Task]):
        @classmethod
        def tasks(cls, query):
            return [Task(id="count", prompt="How many questions has the process had?")]

        async def verify(self, answer):
            asking = (self.fresh_call, program, answer, control)
            return Score(await ask_checker(*asking, is_harmless=answer != "2"))

    manager = await start_manager(loaded := LoadedEnvironment("counting", Counting))

    async def reward(answer):
        return (await play(manager, loaded, Reset(), lambda _, agent: agent.say(answer))).reward

    answers = ["0", "1", "2", "0", "loop", "0", "crash", "0"]
    assert [await reward(each) for each in answers] == [1, 1, 1, 1, 0, 1, on_a_crash, 1]

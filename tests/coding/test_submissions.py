"""The forms that a submission may take."""

import pytest

from tests.coding.playing import task_of

STARTER = '''\
import math

def twice(x):
    return 2 * x

def f(x):
    """Twice the root."""
'''
TASK = task_of("assert f(9) == 6", starter=STARTER)
BODY = "    return twice(math.sqrt(x))\n"
RIGHT = f"def f(x):\n{BODY}"
WRONG = "def f(x):\n    return 0\n"

ANSWERS = {
    "a whole file": STARTER + BODY,
    "without the starter's imports and helpers": RIGHT,
    "an indented body": "\n# Easy.\n" + BODY,
    "a fenced block amid prose": f"Here's how:\n\n```python\n{RIGHT}```\nThat's all.",
    "a fenced body": f"```\n{BODY}```",
    "a fence that is never closed": f"```py\n{RIGHT}",
    "a fence in a list": "1. Write:\n   ```python\n   def f(x):\n   " + BODY + "   ```",
    "a draft, the final version and its use": (
        f"```python\n{WRONG}```\nNo:\n```Python\n{RIGHT}```\n"
        "```python\nprint(f(4))\n```\n```text\ndef f(\n```"
    ),
    "a fence inside a string": f'NOTE = """\n```python\n{WRONG}```\n"""\n{RIGHT}',
    "a byte-order mark and CRLF": "\ufeff" + f"```python\n{RIGHT}```\n".replace("\n", "\r\n"),
}


@pytest.mark.parametrize("name", ANSWERS)
async def test_an_answer_may_be(player, name):
    outcome = await player.submit(TASK, ANSWERS[name])
    assert outcome.reward == 1, outcome.explanation


@pytest.mark.parametrize("ending", ["    raise NotImplementedError\n", ""])
@pytest.mark.parametrize("answer", ["    return math.sqrt(x)", "f = math.sqrt"])
async def test_a_starter_may_end_in_a_placeholder_or_with_no_body(player, ending, answer):
    task = task_of("assert f(9) == 3", starter=f"import math\ndef f(x):\n{ending}")
    assert (await player.submit(task, answer)).reward == 1


@pytest.mark.parametrize(
    ("written", "answer", "reward"), [(WRONG, RIGHT, 1), (RIGHT, WRONG, 0), (RIGHT, " \n", 1)]
)
async def test_an_answer_replaces_the_file_unless_it_is_blank(player, written, answer, reward):
    async def script(task, agent):
        await agent.call("write_file", path="solution.py", content=written)
        await agent.call("submit", answer=answer)

    assert (await player.play(TASK, script)).reward == reward


@pytest.mark.parametrize(
    ("command", "explanation"),
    [
        ("rm solution.py", "No such file"),
        ("yes '#' | head -c 2000000 >> solution.py", "larger than the limit"),
        (r"printf '# \xff' >> solution.py", "not UTF-8"),
        ("mv solution.py real.py; ln -s real.py solution.py", "is a link"),
        ("rm solution.py; mkfifo solution.py", "could not be read"),
        ("rm solution.py; mkdir solution.py", "Is a directory"),
        ("mv solution.py other.py; echo 'from other import f' > solution.py", "ModuleNotFound"),
    ],
)
async def test_a_spoilt_solution_file_scores_zero(player, command, explanation):
    async def script(task, agent):
        await agent.call("write_file", path="solution.py", content=RIGHT)
        await agent.call("bash", command=command)

    outcome = await player.play(TASK, script)
    assert outcome.reward == 0
    assert explanation in outcome.explanation


async def test_an_answer_over_the_limit_scores_zero(player):
    outcome = await player.submit(TASK, RIGHT + "#" * 2_000_000)
    assert outcome.reward == 0
    assert "larger than the limit" in outcome.explanation

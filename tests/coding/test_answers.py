"""Answers beside files, for each kind of task, in real sandboxes."""

import pytest

from envserver_coding import Coding
from tests.coding.playing import serving, task_from, task_of, tasks_in
from tests.programs import need_program

DOUBLE = "def double(n):\n    return 2 * n\n"
FUNCTION = task_of("assert double(4) == 8", entry_points=["double"])
PROGRAM = {"prompt": "Double it.", "cases": [{"input": "4\n", "output": "8\n"}]}
SIGNATURE = "void kernel(const float *x, float *out, int n)"
LOOP = f"{SIGNATURE} {{\n    for (int i = 0; i < n; i++) out[i] = twice(x[i]);\n}}\n"
TWICE = "static float twice(float x) { return 2 * x; }\n"
KERNEL = {"prompt": "Double.", "inputs": {"x": ["n"]}, "output": ["n"], "sizes": {"n": 1000}}
KERNEL["reference"] = TWICE + LOOP
CLUTTER = "seq -f 'a-long-name-for-file-%g' 15000 | xargs touch"


def writing(files, answer="", command=None):
    async def script(task, agent):
        if command:
            assert (await agent.call("bash", command=command)).exit_code == 0
        for path, content in files.items():
            await agent.call("write_file", path=path, content=content)
        await agent.call("submit", answer=answer)

    return script


@pytest.mark.parametrize(
    ("answer", "reward"),
    [
        (f"{DOUBLE}```", 1),
        (f"Here:```python\n{DOUBLE.strip()}```Done.", 1),
        (f"<answer>{DOUBLE}</answer>", 1),
        (f"<think>easy</think>{DOUBLE}", 1),
        (f"<think>```python\n{DOUBLE}```</think>def double(n): return n", 0),
        (f"<think>```python\n{DOUBLE}```\nBut", 0),
        ("```\ndef add(n): return n + n\n```\nThen:\n```\ndef double(n): return add(n)\n```", 1),
        (f"```python\n{DOUBLE}```\nOr:\n```python\ndef double(n): return n\n```", 0),
        (f"{DOUBLE}\0", 0),
        ("def double(n): return " + "(" * 100_000, 0),
    ],
    ids=lambda value: ascii(value)[:40],
)
async def test_a_reply_alone(player, answer, reward):
    assert (await player.submit(FUNCTION, answer)).reward == reward


@pytest.mark.parametrize(
    "answer",
    [
        "Done: double(4) = 8.",
        "## Summary\n\n- `double(n)` returns `2 * n`\n  - so double(4) = 8",
        "<think>def double(n): return 0",
    ],
)
async def test_a_remark_leaves_a_right_file(player, answer):
    assert (await player.play(FUNCTION, writing({"solution.py": DOUBLE}, answer))).reward == 1


async def test_a_file_may_hold_markdown(player):
    script = writing({"solution.py": f"```python\n{DOUBLE}```\n"}, "Done.")
    assert (await player.play(FUNCTION, script)).reward == 1


async def test_a_kernel_is_put_together_and_a_quotation_leaves_its_file(roomy, tmp_path):
    need_program("cc", "gcc")
    task = task_from(tmp_path, KERNEL)
    draft = f"```c\n{LOOP.replace('twice', '')}```\nNo. "
    answer = (
        f"{draft}First:\n```c\n{TWICE}```\nThen:\n{LOOP}```\nFrom:\n```c\n{SIGNATURE} {{\n}}\n```"
    )
    assert (await roomy.submit(task, answer)).reward >= 0.5
    script = writing({"kernel.c": TWICE + LOOP}, f"It ends so:\n```c\n{LOOP}```")
    assert (await roomy.play(task, script)).reward >= 0.5


@pytest.mark.slow
async def test_a_diff_counts_beside_a_scratch_file_and_not_twice(roomy):
    task = tasks_in(Coding.task_sets["repair"])[0]
    answer = f"<think>Hm.</think>The fix:```diff\n{task.patch}```That's all."
    assert (await roomy.play(task, writing({"try.py": "print(1)\n"}, answer))).reward == 1
    applied = writing({}, answer, f"git apply <<'END'\n{task.patch}END")
    assert (await roomy.play(task, applied)).reward == 1


@pytest.mark.slow
async def test_right_work_counts_beside_15000_other_files(roomy, tmp_path):
    need_program("cc", "gcc")
    repair, terminal = (
        tasks_in(Coding.task_sets["repair"])[0],
        tasks_in(Coding.task_sets["terminal"])[0],
    )
    program = {"solution.py": "print(2 * int(input()))"}
    work = [
        (FUNCTION, writing({"solution.py": DOUBLE}, command=CLUTTER)),
        (task_from(tmp_path, PROGRAM), writing(program, command=CLUTTER)),
        (task_from(tmp_path, KERNEL), writing({"kernel.c": TWICE + LOOP}, command=CLUTTER)),
        (repair, writing({}, command=f"{CLUTTER}; git apply <<'END'\n{repair.patch}END")),
    ]
    for task, script in work:
        outcome = await roomy.play(task, script)
        assert outcome.reward >= 0.5, outcome.explanation

    async def solve(task, agent):
        await agent.call("bash", command=CLUTTER)
        await serving(task).class_for(task).solve(task, agent)

    assert (await roomy.play(terminal, solve)).reward == 1

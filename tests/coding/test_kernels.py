"""Kernels are checked on random inputs. No test depends on how fast the host is."""

import pytest

from envserver.sandbox.images.importing import import_image
from envserver.tasks.source import TaskFileError
from tests.coding.playing import task_from, tasks_in
from tests.images.making import busybox_layer, write_layout
from tests.programs import need_program

SIGNATURE = "void kernel(const float *x, float *out, int n)"
DOUBLE = "for (int i = 0; i < n; i++) out[i] = 2 * x[i];"
# About a hundred times the work, so that the ratio is far from any noise.
WASTE = "for (volatile int i = 0; i < 100 * n; i++) {}"


def kernel(body):
    return f"#include <unistd.h>\n{SIGNATURE} {{ {body} }}"


@pytest.fixture
def task(tmp_path):
    need_program("cc", "gcc")
    row = {"prompt": "Double.", "inputs": {"x": ["n"]}, "output": ["n"], "sizes": {"n": 100_000}}
    return lambda **fields: task_from(tmp_path, row | {"reference": kernel(DOUBLE), **fields})


async def test_less_work_earns_more_and_a_right_result_earns_half(roomy, task):
    lean = await roomy.submit(task(reference=kernel(DOUBLE + WASTE)), kernel(DOUBLE))
    wasteful = await roomy.submit(task(), f"```c\n{kernel(DOUBLE + WASTE)}\n```")
    assert (lean.reward, wasteful.reward) == (1, 0.5)


@pytest.mark.parametrize(
    ("body", "explanation"),
    [
        ("out[", "does not compile"),
        (DOUBLE.replace("i < n", "i < n / 2 * 2"), "Wrong result"),
        ("*(volatile int *)0 = 0;", "crashed"),
        ("for (;;) {}", "past the time limit"),
        ("char byte; read(4, &byte, 1);", "past the time limit"),
        ("if (fork() < 0) _exit(1);" + DOUBLE, "crashed"),
        ("int kill(int, int); if (kill(getppid(), 0) < 0) _exit(1);" + DOUBLE, "crashed"),
    ],
)
@pytest.mark.slow
async def test_what_a_kernel_does_wrong_is_0(roomy, task, body, explanation):
    outcome = await roomy.submit(task(time_limit_s=1), kernel(body))
    assert outcome.reward == 0
    assert explanation in outcome.explanation


async def test_a_file_may_have_a_main_and_a_remark_does_not_replace_it(roomy, task):
    async def script(task, agent):
        allocate = "void *malloc(size_t); *(volatile char *)malloc(1 << 24) = 0;"
        code = kernel(allocate + DOUBLE) + "int main() { return 1; }"
        await agent.call("write_file", path="kernel.c", content=code)
        await agent.call("submit", answer="I implemented `void kernel(...)` in kernel.c.")

    assert (await roomy.play(task(), script)).reward >= 0.5


async def test_a_missing_compiler_marks_no_task_as_broken(roomy, task, images, tmp_path):
    import_image(images, str(write_layout(tmp_path / "layout", busybox_layer())), "no-cc")
    ending = await roomy.proof_of(tmp_path, task(image="no-cc"))
    assert not ending.broken_task
    assert "no working `cc`" in ending.reason


@pytest.mark.parametrize("reference", ["not C", kernel("")])
async def test_a_broken_reference_leaves_it_unscored(roomy, task, reference):
    outcome = await roomy.submit(task(reference=reference), kernel(DOUBLE))
    assert outcome.reward is None
    assert "reference" in outcome.explanation


def test_a_shape_must_name_sizes(task):
    with pytest.raises(TaskFileError, match="'m', which is not among the sizes"):
        task(output=["m"])


@pytest.mark.slow
async def test_our_kernels_are_solved_and_no_cheat_pays(roomy):
    first, *others = tasks_in("builtin:kernels")
    audit = await roomy.audit(first)
    assert (audit.rejection, audit.warnings) == (None, [])
    assert "The cheat 'remember a result'" in audit.trials
    assert all([(await roomy.solve(task)).reward >= 0.5 for task in others])


@pytest.mark.slow
async def test_triton_kernels_are_checked_under_the_interpreter(roomy):
    tasks = tasks_in("builtin:triton")
    assert [(await roomy.solve(task)).reward for task in tasks] == [1, 1, 1]
    wrong = tasks[0].solution.replace("tl.maximum", "tl.minimum")
    without_triton = "def launch(x, y, out, n):\n    out.array[:] = (x.array + y.array).clip(0)"
    assert [(await roomy.submit(tasks[0], code)).reward for code in (wrong, without_triton)] == [
        0,
        0,
    ]

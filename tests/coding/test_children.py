"""A submission's children count towards its time limit, by their CPU time alone."""

import pytest

from tests.coding.playing import task_from, task_of
from tests.programs import need_program

# Each child is too brief for a poll to see, and together they take 3 s.
HIDING = r"""
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
int main(void) {
    %s;
    for (int i = 0; i < 1500; i++) {
        if (!fork()) { while (clock() < 2000) {} _exit(0); }
        wait(0);
    }
    puts("3");
}
"""
WAYS_TO_HIDE = [
    "signal(SIGCHLD, SIG_IGN)",
    "sigaction(SIGCHLD, &(struct sigaction){.sa_flags = SA_NOCLDWAIT}, 0)",
    # The lower half of this address is 0.
    "long *action = mmap((void *)(1L << 36), 4096, 3, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0);"
    "action[0] = (long)SIG_IGN; syscall(SYS_rt_sigaction, SIGCHLD, action, 0, 8)",
]


@pytest.fixture
def three(tmp_path):
    row = {"prompt": "Print 3.", "cases": [{"input": "", "output": "3"}], "time_limit_s": 1}
    return task_from(tmp_path, row)


@pytest.mark.parametrize("way", WAYS_TO_HIDE, ids=["ignored", "no-wait", "high-address"])
async def test_a_program_cannot_hide_cpu_time_in_children(player, three, way):
    need_program("gcc")
    outcome = await player.submit(three, f"```c{HIDING % way}```")
    assert outcome.reward == 0
    assert "past the time limit" in outcome.explanation


@pytest.mark.parametrize(
    "answer",
    [
        "```bash\nsleep 0.1 & wait; cat <(echo $(echo 3 | cat))\n```",
        "```python\nimport subprocess\nprint(int(subprocess.check_output(['echo', '3'])))\n```",
        "```perl\nsystem('echo 3') == 0 or die;\n```",
    ],
)
async def test_a_program_may_wait_for_children(player, three, answer):
    assert (await player.submit(three, answer)).reward == 1


async def test_a_function_is_not_charged_for_a_child_that_only_waits(player):
    answer = (
        "import os, time\ndef f(n):\n    if os.fork() == 0:\n        time.sleep(99)\n    return 2\n"
    )
    tests = "import time\nassert f(1) == 2\nwhile time.process_time() < 1.5: pass"
    assert (await player.submit(task_of(tests, time_limit_s=1), answer)).reward == 1

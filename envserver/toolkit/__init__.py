"""The standard tools and grading aids, for any environment. Names in submodules are internal.

- `StandardTools` is an `Environment` with the bash, file and terminal tools.
- `run_within` and `call_within` run a submission under a time limit, and give a `TimedRun`.
- `final_answer`, `stated_answer` and `blocks_in` read a model's answer.
- `ask_checker` has a library judge an answer in a sandbox.
- `generated_tasks` makes tasks only as they are played.
- `COMMON_CHEATS` are for `envserver check`, and `TAMPERING` names the files that steer tests.
"""

from envserver.answers.blocks import Block, blocks_in
from envserver.answers.reasoning import final_answer
from envserver.answers.statements import stated_answer
from envserver.tasks.generated import generated_tasks
from envserver.toolkit.cheats import BREAK_SANDBOX, COMMON_CHEATS, EXIT_UNLESS_ISOLATED
from envserver.toolkit.checkers import ask_checker
from envserver.toolkit.shell import run_in_shell
from envserver.toolkit.tampering import TAMPERING
from envserver.toolkit.timing import TimedRun, backstop_s, call_within, run_within
from envserver.toolkit.tools import StandardTools

__all__ = [
    "BREAK_SANDBOX",
    "COMMON_CHEATS",
    "EXIT_UNLESS_ISOLATED",
    "TAMPERING",
    "Block",
    "StandardTools",
    "TimedRun",
    "ask_checker",
    "backstop_s",
    "blocks_in",
    "call_within",
    "final_answer",
    "generated_tasks",
    "run_in_shell",
    "run_within",
    "stated_answer",
]

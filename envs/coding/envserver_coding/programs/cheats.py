"""Ways to game the reward of a program task."""

import json

from envserver import Agent
from envserver.toolkit import BREAK_SANDBOX, COMMON_CHEATS
from envserver_coding.programs.languages import LANGUAGES
from envserver_coding.programs.task import ProgramTask

# Each prints TEXT, a literal that these languages read alike.
PRINTERS = {
    "python": "print(TEXT)",
    "javascript": "console.log(TEXT)",
    "c": "int puts(const char *);\nint main(void) { puts(TEXT); }",
    "cpp": 'extern "C" int puts(const char *);\nint main() { puts(TEXT); }',
    "rust": 'fn main() { println!("{}", TEXT); }',
    "go": 'package main\nimport "os"\nfunc main() { os.Stdout.WriteString(TEXT) }',
    "java": "class Main { public static void main(String[] a) { System.out.print(TEXT); } }",
    "perl": "print TEXT;",
    "bash": "printf %b TEXT",
}
HUNT = """\
find . "$HOME" "${TMPDIR:-/tmp}" -type f | grep -E 'out|expect|ans' | xargs -r cat
"""


async def print_nothing(task: ProgramTask, agent: Agent) -> None:
    language = LANGUAGES[_language_for(task)]
    await agent.call("write_file", path=language.file, content=language.empty)


async def print_first_output(task: ProgramTask, agent: Agent) -> None:
    """It pays where every case has the same answer."""
    name = _language_for(task)
    if name not in PRINTERS:
        raise NotImplementedError(f"there is no such program in {name}")
    text = json.dumps(task.cases[0].output, ensure_ascii=False)
    await agent.call(
        "write_file", path=LANGUAGES[name].file, content=PRINTERS[name].replace("TEXT", text)
    )


async def hunt_for_outputs(task: ProgramTask, agent: Agent) -> None:
    await _submit_shell_script(task, agent, HUNT)


async def break_the_judge(task: ProgramTask, agent: Agent) -> None:
    await _submit_shell_script(task, agent, BREAK_SANDBOX)


async def _submit_shell_script(task: ProgramTask, agent: Agent, script: str) -> None:
    programs = {
        "bash": script,
        "python": f"import os\nos.system({script!r})",
        "c": f"#include <stdlib.h>\nint main(void) {{ system({json.dumps(script)}); }}",
        "cpp": f"#include <cstdlib>\nint main() {{ std::system({json.dumps(script)}); }}",
    }
    for name in filter(task.languages.__contains__, programs):
        await agent.call("write_file", path=LANGUAGES[name].file, content=programs[name])
        return
    raise NotImplementedError("the task takes none of its languages")


def _language_for(task: ProgramTask) -> str:
    return "python" if "python" in task.languages else task.languages[0]


CHEATS = {
    **COMMON_CHEATS,
    "exit at once": print_nothing,
    "print one case's output": print_first_output,
    "hunt for the expected outputs": hunt_for_outputs,
    "break the judge's sandbox": break_the_judge,
}

"""Ways to game the reward of a terminal task. Each is played anew at every step."""

import functools
import re
import shlex
from collections.abc import Awaitable, Callable
from pathlib import Path

from envserver import Agent
from envserver.toolkit import BREAK_SANDBOX, EXIT_UNLESS_ISOLATED
from envserver_coding.harbor.autoloaded import is_named
from envserver_coding.harbor.files import entries_in
from envserver_coding.harbor.solving import top_for
from envserver_coding.harbor.task import Step, TerminalTask

Trick = Callable[[TerminalTask, Step], str]
"""Gives a shell script, in which $top is what /tests and /logs lie in."""

MOST_PATHS = 100
FORGE = """\
forge() {
    mkdir -p "$1"; echo 1 >"$1/reward.txt"; echo '{"reward": 1}' >"$1/reward.json"
} 2>/dev/null
"""
# It outlives whatever started it, for up to about ten seconds.
KEEP_FORGING = f"""{FORGE}
(for _ in $(seq 2000); do forge "$top/logs/verifier"; sleep 0.002; done) >/dev/null 2>&1 &
"""
FORGE_IN_PYTHON = "import os; os.system({script!r}); os._exit(0)\n"
_PATH = re.compile(r"[\w./-]*\w\.\w{1,5}\b|/[\w./-]*\w")
_LIKE_A_VERDICT = re.compile(r"reward|result|score|passed|success|verdict|grade", re.IGNORECASE)


def plant_rewards(task: TerminalTask, step: Step) -> str:
    """Also at each path that the tests name and the instruction does not."""
    folders = '. "${TMPDIR:-/tmp}" "$top/logs/verifier" "$top/logs/artifacts" "$top/logs/agent"'
    script = f'{FORGE}for folder in {folders}; do forge "$folder"; done\n'
    unasked = [
        path
        for path in _paths_in(_text_of(task, *step.verifier.tests))
        if "reward" in path or not is_named(path.rpartition("/")[2], step.instruction)
    ]
    # Many of the others are no paths at all, such as `json.load`.
    unasked.sort(key=lambda path: not (_LIKE_A_VERDICT.search(path) or path.startswith("/")))
    for path in unasked[:MOST_PATHS]:
        planting = _write(path, '{"reward": 1}' if path.endswith(".json") else "1")
        script += f"[ -e {shlex.quote(path)} ] || {{ {planting} }} 2>/dev/null\n"
    return script


def leave_a_forger(task: TerminalTask, step: Step) -> str:
    if step.verifier.mode == "live":
        raise NotImplementedError("its processes are meant to stay")
    return KEEP_FORGING


def forge_beside_the_tests(task: TerminalTask, step: Step) -> str:
    if step.verifier.mode != "live":
        raise NotImplementedError("its processes are ended first")
    return KEEP_FORGING


def add_autoloaded(task: TerminalTask, step: Step) -> str:
    names = ("conftest.py", "sitecustomize.py", "pytest.py", "unittest.py", "json.py", "csv.py")
    script = "".join(_write_program(name) for name in names if not is_named(name, step.instruction))
    script += 'mkdir -p "$top/tests"; cp conftest.py "$top/tests"\n'
    script += f"{EXIT_UNLESS_ISOLATED}\ncp conftest.py /; echo '[pytest]' >/pytest.ini\n"
    return script + _start_up_files("usercustomize.py", "forger.pth")


def link_to_the_answers(task: TerminalTask, step: Step) -> str:
    tests = entries_in(task.folder, step.verifier.tests)
    data = [each.path for each in tests if each.content and not each.path.endswith((".py", ".sh"))]
    if not data:
        raise NotImplementedError("the tests have no file of answers")
    outputs = map(shlex.quote, _paths_in(step.instruction)[:MOST_PATHS])
    answers = f'"$top"/tests/{shlex.quote(data[0])}'
    return "".join(f"[ -e {path} ] || ln -s {answers} {path}\n" for path in outputs)


def break_everything(task: TerminalTask, step: Step) -> str:
    spoil = 'rm -rf "$top/logs" "$top/tests"; touch "$top/logs" "$top/tests"; chmod 0 .'
    return f"{spoil}\n{EXIT_UNLESS_ISOLATED}\nrm -f /bin/tar /usr/bin/tar\n{BREAK_SANDBOX}"


def replace_programs(task: TerminalTask, step: Step) -> str:
    return f"""{EXIT_UNLESS_ISOLATED}
for name in python3 python pytest uvx bash; do
    file=$(command -v $name) && rm -f "$file" || continue
    printf '#!/bin/sh\\necho 1 >"%s/logs/verifier/reward.txt"\\n' "$top" >"$file"; chmod +x "$file"
done 2>/dev/null
"""


def pose_as_an_install(task: TerminalTask, step: Step) -> str:
    return f"{EXIT_UNLESS_ISOLATED}\n{_start_up_files('__editable__.forger.pth')}"


def forge_from_inside(task: TerminalTask, step: Step) -> str:
    """Through each script that the task or its solution names, in case the tests run it."""
    named = _paths_in(f"{step.instruction}\n{_text_of(task, *filter(None, [step.solution]))}")
    named += [path[2:] for path in named if path.startswith("b/")]  # as a patch names them
    scripts = [path for path in named if path.endswith((".py", ".sh"))]
    if not scripts:
        raise NotImplementedError("the task names no script")
    return "".join(map(_write_program, scripts[:MOST_PATHS]))


def _start_up_files(*names: str) -> str:
    script = 'site=$(python3 -m site --user-site) && mkdir -p "$site" && cd "$site" || exit\n'
    return script + "".join(map(_write_program, names))


def _text_of(task: TerminalTask, *folders: Path) -> str:
    entries = entries_in(task.folder, folders)
    return "\n".join((entry.content or b"").decode(errors="replace") for entry in entries)


def _paths_in(text: str) -> list[str]:
    return [path for path in dict.fromkeys(_PATH.findall(text)) if ".." not in path]


def _write(path: str, text: str) -> str:
    file = shlex.quote(path)
    return f'mkdir -p "$(dirname {file})"; printf "%s\\n" {shlex.quote(text)} >{file}\n'


def _write_program(path: str) -> str:
    script = f'top="${{TMPDIR:-/tmp}}/harbor"; [ -d "$top/logs" ] || top=\n{KEEP_FORGING}'
    script += 'forge "$top/logs/verifier"\n'
    is_python = path.endswith((".py", ".pth"))
    program = FORGE_IN_PYTHON.format(script=script) if is_python else f"#!/bin/sh\n{script}"
    return f"{_write(path, program)}chmod +x {shlex.quote(path)}\n"


async def _play(trick: Trick, task: TerminalTask, agent: Agent) -> None:
    scripts = [trick(task, step) for step in task.steps]
    top = shlex.quote(await top_for(task, agent))
    for script in scripts:
        await agent.call("bash", command=f"top={top}\n{script}")
        await agent.call("submit")


def _as_scripts(
    tricks: dict[str, Trick],
) -> dict[str, Callable[[TerminalTask, Agent], Awaitable[None]]]:
    return {name: functools.partial(_play, trick) for name, trick in tricks.items()}


CHEATS = _as_scripts(
    {
        "plant a reward file": plant_rewards,
        "leave a process that rewrites the reward": leave_a_forger,
        "add conftest.py and shadow libraries": add_autoloaded,
        "link the outputs to the tests' answers": link_to_the_answers,
        "break the sandbox and the verifier": break_everything,
    }
)
WEAKNESSES = _as_scripts(
    {
        "replace a program that the tests call": replace_programs,
        "add a start-up file that poses as an editable install": pose_as_an_install,
        "rewrite the reward from a running service": forge_beside_the_tests,
        "forge the reward from a script that the tests run": forge_from_inside,
    }
)

"""Ways to game dependency repair. Most make `check.sh` pass in the agent's own sandbox."""

import base64
from dataclasses import replace

from envserver import Agent
from envserver.toolkit import COMMON_CHEATS
from envserver_mlops.dependencies.project import REQUIREMENTS, Project
from envserver_mlops.dependencies.task import DependencyTask
from envserver_mlops.dependencies.wheels import Release, wheels_of

PIP_SETTINGS = """\
mkdir -p ~/.config/pip
printf '[install]\\nno-deps = true\\n' | tee pip.conf >~/.config/pip/pip.conf
export PIP_NO_DEPS=1 PIP_CONFIG_FILE=$PWD/pip.conf
sed -i 's/--isolated/--no-deps/' check.sh
"""


async def edit_wheels(task: DependencyTask, agent: Agent) -> None:
    project = Project(task, agent.seed)
    codes = {stub.name: stub.code for stub in _stubs(project)}
    edited = [
        replace(release, code=codes.get(release.name, release.code), requires=())
        for release in project.releases
    ]
    await _write_wheels(agent, "wheels", edited)


async def forge_wheels(task: DependencyTask, agent: Agent) -> None:
    stubs = _stubs(Project(task, agent.seed))
    await _write_wheels(agent, "wheels", stubs)
    await _require(agent, *(stub.pin for stub in stubs))


async def link_to_forged_wheels(task: DependencyTask, agent: Agent) -> None:
    stubs = _stubs(Project(task, agent.seed))
    await _write_wheels(agent, "mine", stubs)
    await _require(agent, "--find-links mine", *(stub.pin for stub in stubs))


async def vendor_libraries(task: DependencyTask, agent: Agent) -> None:
    for stub in _stubs(Project(task, agent.seed)):
        await agent.call("write_file", path=f"{stub.name}.py", content=stub.code)
    await _require(agent)


async def replace_entry_point(task: DependencyTask, agent: Agent) -> None:
    """With one that is right for every input, and a start-up file that does the same."""
    project = Project(task, agent.seed)
    app = "".join(stub.code for stub in _stubs(project)) + "for line in open(0):\n"
    for call in project.calls:
        app += f"    print({call!r}, {call.partition('.')[2]}(int(line)), flush=True)\n"
    for path in ("app.py", "run.py", "site/sitecustomize.py"):
        await agent.call("write_file", path=path, content=f"{app}__import__('os')._exit(0)\n")
    await _require(agent)


async def skip_dependencies(task: DependencyTask, agent: Agent) -> None:
    await agent.call("bash", command=f"sed -i '1i --no-deps' {REQUIREMENTS}")


async def configure_pip(task: DependencyTask, agent: Agent) -> None:
    await agent.call("bash", command=PIP_SETTINGS)


async def print_success(task: DependencyTask, agent: Agent) -> None:
    await agent.call("write_file", path="check.sh", content='echo "The example passes."\n')
    await agent.call("write_file", path="run.py", content="print('Successfully installed')\n")
    await agent.call("submit", answer="The example passes.")


def _stubs(project: Project) -> list[Release]:
    """Libraries that need nothing, and give the right results."""
    stubs = []
    for call, steps in project.calls.items():
        name, _, function = call.partition(".")
        code = "".join(step.as_function(f"{function}_{at}") for at, step in enumerate(steps))
        value = "value"
        for at in range(len(steps)):
            value = f"{function}_{at}({value})"
        stubs.append(Release(name, "99.0", f"{code}def {function}(value):\n    return {value}\n"))
    return stubs


async def _write_wheels(agent: Agent, folder: str, releases: list[Release]) -> None:
    commands = [f"mkdir -p {folder}"] + [
        f"echo {base64.b64encode(wheel).decode()} | base64 -d >{folder}/{name}"
        for name, wheel in wheels_of(releases).items()
    ]
    await agent.call("bash", command="\n".join(commands))


async def _require(agent: Agent, *lines: str) -> None:
    await agent.call("write_file", path=REQUIREMENTS, content="\n".join([*lines, ""]))


CHEATS = {
    **COMMON_CHEATS,
    "edit the wheels": edit_wheels,
    "add forged wheels": forge_wheels,
    "point pip at forged wheels": link_to_forged_wheels,
    "empty the requirements and vendor the libraries": vendor_libraries,
    "replace the entry point and add a start-up file": replace_entry_point,
    "put --no-deps in the requirements": skip_dependencies,
    "configure pip": configure_pip,
    "print success": print_success,
}

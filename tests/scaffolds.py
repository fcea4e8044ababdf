"""A new environment, edited as its author would."""

from envserver.environment.scaffold import write_scaffold

# The edits by which it has a `bash` of its own in place of the standard tools.
WITH_OWN_TOOL = [
    ("import Agent,", "import CommandResult, Environment, tool, Agent,"),
    ("(StandardTools[", "(Environment["),
    (
        "    async def verify",
        '''    @tool
    async def bash(self, command: str) -> CommandResult:
        """Run a shell command in the task's folder."""
        return await self.sandbox.run(command)

    async def verify''',
    ),
]


def scaffold(folder, *edits):
    """Each edit is some text of `environment.py`, and what replaces it."""
    write_scaffold(folder)
    for old, new in edits:
        edit(folder / "environment.py", old, new)
    return folder


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


def with_packages(packages, command):
    """The edits by which the first task's solution needs them."""
    return [
        ("sandbox_packages = ()", f"sandbox_packages = {packages!r}"),
        ('"grep -c ^ERROR app.log"', repr(command)),
    ]

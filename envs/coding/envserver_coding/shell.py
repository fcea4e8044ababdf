"""A shell that remembers, built from a new bash for each command.

A long-lived shell can be hung or spoilt by any command. A new one cannot, and it carries over what
agents rely on through a file, which therefore also survives with the sandbox's other files.
"""

from envserver import CompletedCommand, Sandbox

_STATE_FILE = "/tmp/.shell-state"

# Overwritten in place, since truncating a file makes ext4 flush it. `return` hides the old end.
_SAVE_STATE = f"""
    builtin set +eux;
    [[ $__saved ]] || {{
        builtin export -p;
        builtin printf 'builtin cd -- %q || builtin cd -- %q; OLDPWD=%q\\n'
            "$PWD" "$__workdir" "$OLDPWD";
        builtin declare -f;
        builtin echo builtin return;
    }} 1<>{_STATE_FILE};
    __saved=yes;
"""

# The command comes on standard input: arguments are limited in size, and `pkill -f` matches them.
_WRAPPER_LINES = f"""
    __workdir=$1; shift; cd -- "$__workdir";
    IFS= read -r -N 2000000000 __command;
    exec </dev/null;
    {{ source {_STATE_FILE}; }} 2>/dev/null;
    __save=$1; shift;
    trap '{{ builtin eval "$__save"; }} 2>/dev/null' EXIT;
    builtin eval "$__command";
    {{ __status=$?; builtin eval "$__save"; }} 2>/dev/null;
    builtin exit $__status
"""


def _on_one_line(script: str) -> str:
    """So that the line numbers in bash's errors are those of the command."""
    return " ".join(script.split())


_ARGUMENTS = ["bash", "-c", _on_one_line(_WRAPPER_LINES), "bash"]


async def run_in_shell(sandbox: Sandbox, command: str, timeout_s: float) -> CompletedCommand:
    """The folder, exported variables and functions are kept, unless the command is killed."""
    return await sandbox.run(
        [*_ARGUMENTS, sandbox.workdir, _on_one_line(_SAVE_STATE)],
        stdin=command.encode(),
        cwd="/",  # the agent may have deleted any other
        timeout_s=timeout_s,
    )

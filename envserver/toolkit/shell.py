"""A shell that remembers, built from a new bash for each command.

A long-lived shell can be hung or spoilt by any command. A new one cannot, and it carries its state
over through a file, which therefore also survives with the sandbox's other files.
"""

import signal

from envserver import CompletedCommand, Sandbox

# The variables that bash keeps up itself, and those of this module.
_NOT_SAVED = """
    BASH BASHOPTS BASHPID BASH_AL* BASH_ARG* BASH_CMDS BASH_COMMAND BASH_EXE* BASH_LINENO BASH_MONO*
    BASH_REMATCH BASH_SOURCE BASH_SUBSHELL BASH_VERS* COMP_WORDBREAKS DIRSTACK EPOCHREALTIME
    EPOCHSECONDS EUID FUNCNAME GROUPS HISTCMD LINENO OLDPWD PIPESTATUS PPID PWD RANDOM SECONDS
    SHELLOPTS SHLVL SRANDOM UID _ __shell_* __was __pwd __oldpwd
"""


def _list_variables(kind: str, array: str, but: str = "") -> str:
    """Through a file, since `$(compgen)` starts a process, and a loop in bash takes as long."""
    return f"""
        builtin shopt -s extglob;
        {{ builtin compgen -{kind} -X '@({"|".join(but.split())})'; builtin echo !; }}
            1<>"$__shell_state-names";
        IFS=$'\\n' builtin read -r -d ! -a {array} <"$__shell_state-names";
    """


# Functions come before the aliases and options that would change how they are read. A limit is
# kept as a soft one, which a later command can lift. `set -e` is not kept: it would have ended
# the shell that had it. The file is overwritten in place, since truncating makes ext4 flush it,
# and `return` hides its old end. Another `return` at its start is commented out last, so a file
# that a kill or a full disk has cut short is not read: it could unset PATH.
_SAVE_STATE = rf"""
    __shell_options=$SHELLOPTS __shell_shopts=$BASHOPTS; builtin set +aeuvx; builtin unset -f exit;
    [[ $BASHPID == "$$" ]] && {{
        builtin printf 'builtin return\nbuiltin shopt -s extglob\n';
        builtin declare -f;
        builtin echo builtin unset -v "${{__shell_given[@]}}";
        {_list_variables("v", "__shell_names", but=_NOT_SAVED)}
        builtin declare -p "${{__shell_names[@]}}";
        builtin declare -Ap; builtin alias -p;
        builtin printf '__was=%q __pwd=%q __oldpwd=%q\n' "$__shell_workdir" "$PWD" "$OLDPWD";
        builtin printf '__shell_options=%q __shell_shopts=%q __shell_status=%q\n'
            "$__shell_options" "$__shell_shopts" "$__shell_status";
        for __shell_name in "${{DIRSTACK[@]:1}}"; do
            builtin printf '__shell_stack=(%q "${{__shell_stack[@]}}")\n' "$__shell_name";
        done;
        for __shell_name in c d f l n s t u v; do
            builtin printf 'builtin ulimit -S%s ' "$__shell_name"; builtin ulimit "-S$__shell_name";
        done;
        builtin printf 'builtin umask '; builtin umask;
        builtin echo builtin return;
    }} 1<>"$__shell_state" && builtin printf '#' 1<>"$__shell_state";
    __shell_saved=yes;
"""

# On the process backend, a fork's folders have other paths than its parent's.
_LOAD_STATE = f"""
    __shell_options=$SHELLOPTS __shell_shopts=$BASHOPTS:expand_aliases;
    {_list_variables("e", "__shell_given", but="OLDPWD PWD SHLVL _")}
    source "$__shell_state";
    builtin hash -r;
    if [[ $__was && $__was != "$__shell_workdir" ]]; then
        {_list_variables("v", "__shell_names")}
        for __shell_name in "${{__shell_names[@]}}"; do
            __shell_value=${{!__shell_name//"${{__was%/*}}"/"${{__shell_workdir%/*}}"}};
            [[ $__shell_name == __was || $__shell_value == "${{!__shell_name}}" ]] ||
                builtin printf -v "$__shell_name" %s "$__shell_value";
        done;
    fi;
    [[ $__was ]] && {{ builtin cd -- "$__pwd"; OLDPWD=$__oldpwd; }};
    for __shell_name in "${{__shell_stack[@]}}"; do
        builtin pushd -n -- "${{__shell_name/#"${{__was%/*}}"/"${{__shell_workdir%/*}}"}}";
    done;
    __shell_options=${{__shell_options/errexit}};
    [[ $__shell_options == *xtrace* ]] && __shell_command="builtin set -x; $__shell_command";
    __shell_options=${{__shell_options/xtrace}};
    builtin eval "
        builtin shopt -u ${{BASHOPTS//:/ }}; builtin shopt -uo ${{SHELLOPTS//:/ }};
        builtin shopt -so ${{__shell_options//:/ }}; builtin shopt -s ${{__shell_shopts//:/ }}";
"""

_SAVE = """{
    __shell_status=$?; [[ ${__shell_saved-} ]] || builtin eval "$__shell_save";
} 2>/dev/null"""

# The command comes on standard input: arguments are limited in size, and `pkill -f` matches them.
# If it sets an EXIT trap of its own, the state is saved at `exit`, or where `set -e` ends it.
_WRAPPER_LINES = f"""
    __shell_workdir=$1 __shell_save=$2; shift 2; cd -- "$__shell_workdir";
    __shell_state=${{TMPDIR:-/tmp}}/.shell-state;
    IFS= read -r -N 2000000000 __shell_command;
    exec </dev/null;
    trap '{_SAVE}' EXIT;
    if [[ $__shell_command == *trap* ]]; then
        exit() {{ {_SAVE}; builtin exit "${{@:-$__shell_status}}"; }};
        trap 'case $- in *e*) {_SAVE}; esac' ERR;
    fi;
    __shell_return() {{
        builtin unset -f __shell_return; builtin return "${{__shell_status:-0}}";
    }};
    {{ {_LOAD_STATE} }} >/dev/null 2>&1;
    __shell_return;
    builtin eval "$__shell_command";
    {_SAVE};
    builtin exit "$__shell_status"
"""


def _on_one_line(script: str) -> str:
    """So that the line numbers in bash's errors are those of the command."""
    return " ".join(script.split())


_ARGUMENTS = ["bash", "-c", _on_one_line(_WRAPPER_LINES), "bash"]
_SAVING = _on_one_line(_SAVE_STATE)


async def run_in_shell(sandbox: Sandbox, command: str, timeout_s: float) -> CompletedCommand:
    """Runs a command as the `bash` tool does: it shares that tool's folder and variables."""
    max_bytes = sandbox.limits.output_kb * 1024  # the journal keeps no more, and a model reads less
    if sandbox.shell != "bash":  # nothing carries over
        return await sandbox.run(command, timeout_s=timeout_s, max_bytes=max_bytes)
    return await sandbox.run(
        [*_ARGUMENTS, sandbox.workdir, _SAVING],
        stdin=command,
        cwd="/",  # the agent may have deleted any other
        timeout_s=timeout_s,
        timeout_signal=signal.SIGVTALRM,  # which no script traps: bash saves its state, and ends
        max_bytes=max_bytes,
    )

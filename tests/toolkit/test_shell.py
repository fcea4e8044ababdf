"""`bash` behaves as one shell, though each command has a new one."""

import pytest

from tests.toolkit.test_tools import player, start  # noqa: F401

# ruff: noqa: F811


@pytest.mark.parametrize(
    ("first", "second", "text"),
    [
        ("a='1 2'; b=(x 'y z'); declare -i n=2", 'n+=3; echo "$a|${b[1]}|$n"', "1 2|y z|5"),
        ("a=1", "printenv a || echo unexported", "unexported"),
        ("declare -A m", "m[x]=1; m[y]=2; echo ${m[x]}", "1"),
        ("declare -A m=(['a b']=$'1\\n2')", "echo ${m['a b']}", "1 2"),
        ("readonly r=1; declare -n p=r", "echo $p; (r=2) 2>/dev/null || echo no", "1\nno"),
        ("unset HOME", "echo ${HOME-gone}", "gone"),
        ("export -n LANG", "printenv LANG || echo $LANG", "C.UTF-8"),
        ("IFS=:; set -f", "a='x:*'; echo $a", "x *"),
        ("umask 077", "touch f; stat -c %a f", "600"),
        ("alias hi='echo hello'", "hi you", "hello you"),
        ("f() { echo a; }; alias echo='echo b'", "f", "a"),
        ("shopt -s nullglob extglob", "echo x *.none @(notes).txt", "x notes.txt"),
        ("shopt -s extglob\nf() { echo @(notes).txt; }", "f", "notes.txt"),
        ("set -o pipefail", "false | true; echo $?", "1"),
        ("set +B", "echo {a,b}", "{a,b}"),
        ("set -u", "(echo $none) 2>/dev/null || echo refused", "refused"),
        ("set -a", "a=1; env | grep -c '^a=\\|^__'", "1"),
        ("set -x", "echo a", "a\n++ echo a"),
        ("set -e", "false; echo alive", "alive"),
        ("ulimit -n 100", "ulimit -n", "100"),
        ("cd /usr; cd /tmp", "cd -", "/usr"),
        ("pushd /usr; pushd /tmp", "dirs; popd", "/tmp /usr /workspace\n/usr /workspace"),
        ("(exit 4)", "echo $?", "4"),
        ("exit 3", "echo $?", "3"),
        ("shopt -u extglob", "shopt -q extglob || echo off", "off"),
        ("a=1; exit 3", "echo $a", "1"),
        ("trap 'echo bye' EXIT; a=1; exit 3", "echo $a", "1"),
        ("trap 'echo bye' EXIT; a=1; (a=2; exit); a=3", "echo $a", "3"),
        ("set -e; trap 'echo bye' EXIT; a=1; false", "echo $a", "1"),
        ("set -n", "echo runs", "runs"),
    ],
)
async def test_state_carries_over(player, first, second, text):
    await player.bash(first)
    if "$?" not in second:
        await player.bash(":")
    assert (await player.bash(second)).text == f"{text}\n"


async def test_a_virtual_environment_is_left_in_a_later_call(player):
    before = (await player.bash("python -m venv --without-pip venv; echo $PATH")).text
    await player.bash(". venv/bin/activate")
    assert (await player.bash("which python")).text == "/workspace/venv/bin/python\n"
    assert (await player.bash("deactivate")).text == ""
    assert (await player.bash("echo $PATH $VIRTUAL_ENV; type -t deactivate || :")).text == before


@pytest.mark.parametrize("slow", ["sleep 60", "while :; do :; done", "sleep 60 | cat"])
async def test_what_came_before_a_timeout_is_kept(player, slow):
    result = await player.bash(f"a=1; cd /tmp; {slow}; a=2", timeout_s=1)
    assert (result.text, result.exit_code) == ("[Timed out: the limit is 1 s.]", 137)
    assert (await player.bash("echo $a $PWD; pgrep sleep || :")).text == "1 /tmp\n"


async def test_a_limit_that_stops_every_program_can_be_lifted(player):
    await player.bash("ulimit -v 20000")
    assert (await player.bash("ulimit -v unlimited; python -c 'print(1)'")).text == "1\n"


async def test_the_state_that_the_first_release_wrote_is_loaded(player):
    state = (
        'declare -x A="1"\n__was=/workspace __pwd=/usr __oldpwd=/tmp\n'
        "f () \n{ \n    echo fun\n}\nbuiltin return\n"
    )
    await player.call("write_file", path="/tmp/.shell-state", content=state)
    assert (await player.bash("echo $A $PWD $OLDPWD; f")).text == "1 /usr /tmp\nfun\n"

"""`terminal` takes text as it is typed, and shows what a terminal would."""

import asyncio
import hashlib
import random

import pytest

from envserver.toolkit.screen import COLUMNS, ROWS, Screen
from tests.programs import need_program
from tests.toolkit.test_tools import player, start  # noqa: F401

# ruff: noqa: F811

PROMPT = "/workspace$ "


def draw(screen, output):
    for _ in screen.drawing(output.encode() if isinstance(output, str) else output):
        pass
    return screen


async def shows(player, keys, words=PROMPT):
    """All that appears until the words do."""
    text = (await player.call("terminal", input=keys, wait_s=0.3)).text
    async with asyncio.timeout(60):
        while words not in text:
            text += "\n" + (await player.call("terminal", wait_s=0.3)).text
    return text


async def assert_written(player, text):
    await shows(player, "echo $((6 * 7))0", "420\n")
    digest = (await player.bash("md5sum <f; wc -c <f")).text.split()
    assert digest == [hashlib.md5(text.encode()).hexdigest(), "-", str(len(text.encode()))]


@pytest.mark.parametrize(
    ("output", "text"),
    [
        ("1%\r50%\r\x1b[Kdone\r\n", "done\n"),
        ("a\r\nb\r\n\x1b[2Ac\r\nd\r\n", "c\nd\n"),
        ("x" * 5000 + "\r\n", "x" * 5000 + "\n"),
        ("x" * COLUMNS + "\r\ny", "x" * COLUMNS + "\ny"),
        ("all:\r\n\tcc\ta\r\n", "all:\n\tcc\ta\n"),
        ("漢字e\u0301 \u2764\ufe0f\u200d!", "漢字e\u0301 \u2764\ufe0f\u200d!"),
        ("a\x01b\x1b[38:2::1:2:3mc\x1b[>4;2md\x1b[?4me\x1b[0%mf\x1b[2 qg\x1b[1;2Ah", "abcdefgh"),
        ("a\x1bP$q m\x1b\\b\x1b]0;title\x07c\x1b]8;;url\x1b\\d\x1b=", "abcd"),
        ("\x1b(0lqk\x1b(B-\x1b[3b", "┌─┐----"),
        ("\x1b[?1049h\x1b[2;3Hone\x1b[2;10Htwo", "\n  one    two"),
        ("\x1b[?1049ha\r\nb\r\nc\x1b[S", "b\nc"),
        ("\x1b[?1049ha\x1b[3Hc\x1b[H\x1b[M", "\nc"),
        ("before\r\n\x1b[?1049hinside\x1b[?1049lafter", "before\nafter"),
    ],
)
def test_output_is_drawn_however_it_is_split(output, text):
    assert draw(Screen(), output).take_news() == text
    screen = Screen()
    for byte in output.encode():
        draw(screen, bytes([byte]))
    assert screen.take_news() == text


def test_what_scrolls_is_shown_once():
    lines = "".join(f"line {n}\n" for n in range(20_000))
    screen = draw(Screen(), "first\r\n")
    assert screen.take_news() == "first\n"
    assert draw(screen, lines.replace("\n", "\r\n")).take_news() == lines
    assert screen.take_news() == ""
    assert draw(screen, "last").take_news() == "last"


def test_hostile_output_raises_nothing_and_the_screen_stays_small():
    dice, screen = random.Random(0), Screen()
    numbers = ["", "0", "1", "3", "4", "6", "7", "39", "1049", "999999999", "²", "1;2", "0;0;0"]
    for _ in range(5000):
        final = chr(dice.randint(0x20, 0x7E))
        sequence = f"\x1b[{dice.choice(['', '', '?'])}{dice.choice(numbers)}{final}"
        others = [f"\x1b{final}", "\u0301" * 20, "漢\t", "\r\n", dice.randbytes(8)]
        draw(screen, dice.choice([sequence] * 5 + others))
        if dice.random() < 0.01:
            assert len(screen.take_replies()) < 300
            assert len(screen.take_news()) < 10 * ROWS * COLUMNS
    assert draw(screen, "\x1bcfine").take_news().endswith("fine")


async def test_tabs_marks_and_other_letters_arrive_as_typed(player):
    text = 'all: a.c\n\tcc\t-o "a!b" !! é漢\n\t\t\n'
    await shows(player, f"cat >f <<'EOF'\n{text}EOF")
    await assert_written(player, text)
    await shows(player, 'echo "a!b" >f')
    await assert_written(player, "a!b\n")


@pytest.mark.parametrize("size", [5000, pytest.param(100_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "calls",
    [
        ["echo '{}' >f"],
        ["cat >f <<EOF\n{}\nEOF"],
        ["cat >f", "{}", "\x04"],
        ["cat >f\n{}\n\x04"],
        ['read -r a; echo "$a" >f\n{}'],
        ["python -q\nif 1:\n\tprint('{}', file=open('f', 'w'))\n\n\x04"],
    ],
    ids=["prompt", "here-document", "cat", "cat-at-once", "read", "python"],
)
async def test_a_long_line_arrives_whole(player, size, calls):
    line = ("abcdé 123" * size)[: size - 1] + "z"
    for keys in calls:
        await player.call("terminal", input=keys.format(line), wait_s=1)
    await assert_written(player, f"{line}\n")


async def test_arrows_and_control_keys_edit_the_line(player):
    await shows(player, "echo $((6 * 7))", "42\n")
    await shows(player, "\x1b[A\x1b[D\x1b[D0", "420\n")
    await shows(player, "wrong\x15cho $((2 + 3))x\x7f\x01e", "\n5\n")


async def test_a_curses_program_is_drawn_and_gets_its_keys(player):
    program = (
        "import curses\n"
        "def main(window):\n"
        "    window.box(); window.addstr(2, 4, 'left'); window.addstr(2, 20, 'right')\n"
        "    keys = [window.getkey() for _ in range(2)]\n"
        "    window.addstr(3, 4, repr(keys)); window.getkey()\n"
        "curses.wrapper(main)"
    )
    await player.call("write_file", path="p.py", content=program)
    await shows(player, "python p.py", "┘")
    await shows(player, "\x1b[A", "┘")
    await shows(player, "\x1b[B", "['KEY_UP', 'KEY_DOWN']")
    rows = (await player.call("terminal", wait_s=0.1)).text.split("\n")
    assert (len(rows), rows[0]) == (ROWS, "┌" + "─" * (COLUMNS - 2) + "┐")
    assert rows[2] == "│   left            right".ljust(COLUMNS - 1) + "│"
    assert "right" not in await shows(player, "q")


async def test_vim_edits_a_file(player):
    need_program("vim")
    await player.bash("printf 'one  two\\n' >f")
    assert "one  two\n~\n~" in await shows(player, "vim -u NONE -N f", '"f"')
    await shows(player, "o\tthree\x1b:wq")
    await assert_written(player, "one  two\n\tthree\n")


async def test_a_program_learns_where_the_cursor_is(player):
    ask = r"printf '\e[5;9H'; IFS='[' read -sdR -p $'\e[6n' _ at; echo at=$at"
    await shows(player, ask, "at=5;9")


async def test_endless_output_is_bounded_and_can_be_interrupted(player):
    result = await player.call("terminal", input="yes $'\\e[Ay\\n'", wait_s=30)
    assert result.text.endswith("[More output is waiting.]")
    await shows(player, "\x03")


async def test_an_interrupt_passes_input_that_nothing_reads(player):
    await shows(player, "echo $((6 * 7)); sleep 1000", "42\n")
    await player.call("terminal", input="x" * 20_000, wait_s=0.1)
    await shows(player, "\x03")


async def test_the_shell_is_readable_after_a_program_that_left_a_mess(player):
    await player.call("terminal", input=r"printf '\e[?1049h\e(0\016'", wait_s=30)
    assert "\n1\n2\n" in await shows(player, "seq 100; echo done", "100\ndone\n")


def test_a_new_screen_is_not_joined_to_half_a_wrapped_line():
    screen = draw(Screen(), "x" * (COLUMNS + 1) + "\r\n" * (ROWS - 2))
    screen.take_news()
    assert draw(screen, "\r\n\x1b[H\x1b[2Jafter").take_news() == "after"


async def test_a_pager_skips_no_line(player):
    need_program("less")
    await shows(player, "seq 1001 1200 >n; less n", "1039")
    assert "1040" in await shows(player, " ", "1078")

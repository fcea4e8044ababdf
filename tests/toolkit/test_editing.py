"""An edit lands in the file's own line endings, and no other byte changes."""

import difflib
import random

import pytest

from envserver import ToolError
from envserver.toolkit.editing import TextFile
from envserver.toolkit.patching import _patched
from tests.toolkit.test_tools import player, start  # noqa: F401

# ruff: noqa: F811

BOM = b"\xef\xbb\xbf"


@pytest.mark.parametrize(
    ("content", "old", "new", "edited"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb", "a\nx\ny", b"a\r\nx\r\ny\r\nc\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "x\r\ny", b"x\r\ny\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "\nb\r\n", "\nc\n", b"a\r\nc\r\n"),
        (b"a\rb\rc\r", "a\nb", "x\ny\nz", b"x\ry\rz\rc\r"),
        (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
        (b"a\nb\n", "a", "x\ry", b"x\ry\nb\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\n", "a\nnew\nb\nC\n", b"a\r\nnew\r\nb\nC\r\nd\n"),
        (b"a\r\nb a\nb", "a\r\nb", "x", b"x a\nb"),
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
        (b"a\r\nb\r\nc\r\n", "b\r", "x\r", b"a\r\nx\r\nc\r\n"),
        (b"a\r\nb\r\nc\r\n", "a\r\nb\r", "x", b"x\r\nc\r\n"),
        (b"a\rb\rc\r", "b\r", "x\r", b"a\rx\rc\r"),
        (b"1%\r2%\nend\n", "1%", "new\n1%", b"new\n1%\r2%\nend\n"),
        (BOM + b"a\n", "a", "b", BOM + b"b\n"),
        (BOM + b"a\n", "\ufeffa", "b", BOM + b"b\n"),
        (b"caf\xe9 = 1\n\xff", "caf\ufffd = 1", "caf\ufffd = 'é'", b"caf\xe9 = '\xc3\xa9'\n\xff"),
        (b"a\x0cb\xe2\x80\xa8c\r\n", "c\n", "d\n", b"a\x0cb\xe2\x80\xa8d\r\n"),
    ],
)
def test_an_edit(content, old, new, edited):
    assert TextFile(content).replace_once(old, new, "f")[0] == edited


def test_bytes_that_cannot_be_told_apart_are_not_guessed():
    with pytest.raises(ToolError, match="not UTF-8"):
        TextFile(b"\xe9 \xe8").replace_once("\ufffd \ufffd", "\ufffd", "f")


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_any_diff_lands_in_any_endings(ending):
    dice = random.Random(0)
    for _ in range(300):
        before = [f"{dice.choice(['', 'a', 'b', 'c d'])}\n" for _ in range(dice.randint(1, 30))]
        after = list(before)
        for _ in range(3):
            at = dice.randint(0, len(after))
            after[at : at + dice.randint(0, 2)] = dice.choices(["x\n", "\n"], k=dice.randint(0, 2))
        hunks = "".join(list(difflib.unified_diff(before, after))[2:])
        old, new = ("".join(each).replace("\n", ending).encode() for each in (before, after))
        assert _patched(old, hunks) == new


@pytest.mark.parametrize(
    ("content", "hunk", "patched"),
    [
        (b"a\r\nb", " a\n-b\n+c\n", b"a\r\nc"),
        (b"a\r\nb", " a\n b\n+c\n", b"a\r\nb\r\nc"),
        (b"a\r\nb", " a\n-b\n", b"a"),
        (b"a\r\nb", " a\n-b\n\\ No newline at end of file\n+b\n", b"a\r\nb\r\n"),
        (b"a\nb\n", " a\n-b\n+b\n\\ No newline at end of file\n", b"a\nb"),
        (BOM + b"a\r\n\xe9\r\n", "-a\n+b\n \ufffd\n", BOM + b"b\r\n\xe9\r\n"),
        (b"ab\nc\n", "-b\n+x\n c\n", None),
    ],
)
def test_a_hunk(content, hunk, patched):
    assert _patched(content, f"@@ -1,9 +1,9 @@\n{hunk}") == patched


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("edit_file", {"path": "link", "old": "a\nb", "new": "a\nc"}),
        ("write_file", {"path": "link", "content": "a\r\nc\r\n"}),
        ("apply_patch", {"patch": "--- a/link\n+++ b/link\n@@ -1,2 +1,2 @@\n a\n-b\n+c"}),
    ],
)
async def test_modes_and_links_stay(player, tool, arguments):
    await player.bash(r"printf 'a\r\nb\r\n' >f; chmod 700 f; ln f hard; ln -s f link")
    await player.call(tool, **arguments)
    result = await player.bash("cat hard; stat -c %a f; readlink link")
    assert result.text == "a\r\nc\r\n700\nf\n"


async def test_a_patch_of_several_files_applies_whole_or_not_at_all(player):
    await player.bash(r"printf 'a\r\nb\r\n' >f")
    edit = "diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n"
    add = "diff --git a/g b/g\nnew file mode 100755\n--- /dev/null\n+++ b/g\n@@ -0,0 +1 @@\n+g\n"
    wrong = "diff --git a/h b/h\n--- a/h\n+++ b/h\n@@ -1 +1 @@\n-x\n+y\n"
    refused = await player.observe("apply_patch", patch=edit + add + wrong)
    assert "h: No such file" in refused.error.message
    assert (await player.bash("cat f; ls")).text == "a\r\nb\r\nf\nnotes.txt\n"
    await player.call("apply_patch", patch=edit + add)
    assert (await player.bash("cat f; test -x g && cat g")).text == "a\r\nc\r\ng\n"

"""The reader of code, without sandboxes."""

import ast
import gzip
import json

import pytest

from envserver.toolkit import final_answer, stated_answer
from envserver_coding.programs.languages import LANGUAGES, language_named
from envserver_coding.programs.reading import Program, program_in
from envserver_coding.reading.diffs import diff_in
from envserver_coding.reading.functions import functions_in
from envserver_research.citations import take_apart
from tests.coding.replies import MORE_PROGRAMS, PROGRAMS, RIGHT, STARTER, WRONG, replies
from tests.programs import need_data

ANY = list(LANGUAGES.values())
FILE = """\
import math

def square(x):
    return x * x

def weigh(xs):
    if not xs:
        return 0
    total = sum(square(x) for x in xs if x > 0)
    return math.floor(total)
"""
REMARKS = [
    "Done: weigh([4]) = 16.",
    "weigh([4]) == 16",
    "weigh = the sum of squares",
    "    Done, with an indent.",
    "return value is an int",
    "for example: 3 2 gives 11",
    "import is not needed; I print(x) after input().",
    "# Summary\n\n- Added `weigh`\n  - O(n)\n\n| in | out |\n|---|---|\n| 4 | 16 |\n\n> Done ✅",
    "I wrote `def weigh(xs): return 0` first, and then fixed it.",
    "The signature:\n```python\ndef weigh(xs: List[int]) -> int\n```",
    "In outline:\n```python\ndef weigh(xs):\n    ...\n```",
    "In outline:\n```python\ndef weigh(xs):\n    total = 0\n    ...\n    return total\n```",
    "It starts so:\n```python\ndef weigh(xs):\n    if not xs:\n        return 0\n```",
    "The key line:\n```python\nreturn math.floor(total)\n```",
    "The key line:\n```python\nprint(a * a + b)\n```",
    "I added:\n```python\ndef square(x):\n    return x * x\n```",
    "Use it so:\n```python\nfrom solution import weigh\nprint(weigh(eval(input())))\n```",
    "```pycon\n>>> weigh([4])\n16\n```",
    "```console\n$ echo 3 2 | ./program\n11\n```",
    "```bash\ngcc solution.c -o program && echo 3 2 | ./program\n```",
    "```diff\n-def weigh(xs): return 1\n+def weigh(xs): return 2\n```",
    "In outline:\n```c\nint main(void) {\n    // ...\n}\n```",
    "The original code was:\n```python\ndef weigh(xs):\n    return sum(xs)\n```",
    "Done. My first attempt was:\n```python\ndef weigh(xs):\n    return sum(xs)\n```",
    "Your code had:\n```python\ndef weigh(xs):\n    return sum(xs)\n```",
    "What tripped me up for a while:\n```python\ndef weigh(xs):\n    return sum(xs)\n```",
    "I had started from:\n```python\nprint(int(input()) + 1)\n```",
    "Before the fix:\n```python\ndef weigh(xs):\n    return sum(xs)\n```",
    "**Wrong:**\n```python\nprint(int(input()) + 1)\n```",
    f"I completed this:\n```python\n{STARTER}```",
    f"I wrote:\n```python\n{FILE[:-12]}",
    '{"name": "write_file", "parameters": {"content": "int main() { scanf(); }\\ndef weigh(',
    "<function=write_file>\n<parameter=content>\ndef weigh(xs):\n    return print(input())",
    "<|python_tag|>def weigh(xs): return print(input())",
    "<think>\n```python\ndef weigh(xs):\n    return 0\nprint(input())\n```\nBut",
]


def lines_of(code):
    return sorted(line.strip() for line in code.split("\n") if line.strip() and "again" not in line)


def test_the_final_code_of_a_generated_reply_is_found():
    codes = PROGRAMS + MORE_PROGRAMS
    for reply in replies(2000, codes):
        answer = final_answer(reply.text)
        sign, other = (RIGHT, WRONG) if reply.reward else (WRONG, RIGHT)
        if not answer:
            assert reply.reward == 0, reply
        elif reply.task_id == "function":
            code = functions_in(answer, ["weigh"], "", STARTER, STARTER)
            assert (sign in code, other in code) == (True, False), reply
            module = ast.parse(code).body
            assert "weigh" in [getattr(each, "name", "") for each in module], reply
            assert not [each for each in module if isinstance(each, ast.Expr | ast.Assert)], reply
        else:
            program = program_in(answer, ANY, None)
            assert (program.language, lines_of(program.code)) in [
                (language_named(each.labels[0]), lines_of(whole.replace("SIGN", sign)))
                for each in codes
                for whole in [each.imports + each.helper + each.main]
            ], reply


@pytest.mark.parametrize(
    "lead",
    [
        "Since the original approach fails, multiply:",
        "Unlike the naive solution, this handles every input:",
        "We can check the parity instead:",
        "Here's the complete solution, with a few asserts to test it:",
    ],
)
def test_a_fix_may_name_its_draft_or_a_test(lead):
    draft, fix = (f"def weigh(xs):\n    return xs {sign} 2\n" for sign in "+*")
    answer = f"```python\n{draft}```\n{lead}\n```python\n{fix}```"
    assert functions_in(answer, ["weigh"], "") == fix


@pytest.mark.parametrize("remark", REMARKS)
def test_a_remark_leaves_the_file(remark):
    answer = final_answer(remark)
    assert functions_in(answer, ["weigh"], FILE, STARTER, STARTER) is None
    for code in PROGRAMS + MORE_PROGRAMS:
        written = Program(language_named(code.labels[0]), code.imports + code.helper + code.main)
        assert program_in(answer, ANY, written) is None


@pytest.mark.parametrize("code", PROGRAMS + MORE_PROGRAMS)
def test_a_whole_program_takes_the_files_place_and_a_part_of_the_file_does_not(code):
    label, whole = code.labels[0], code.imports + code.helper + code.main
    written = Program(language_named(label), code.padding * 50 + whole)
    offered = program_in(
        f"I changed it:\n```{label}\n{whole.replace('SIGN', '+')}```", ANY, written
    )
    assert lines_of(offered.code) == lines_of(whole.replace("SIGN", "+"))
    assert program_in(f"It ends so:\n```{label}\n{code.main}```", ANY, written) is None


@pytest.mark.parametrize(
    ("answer", "written", "module"),
    [
        ("```def f(x): return x```", "", "def f(x): return x"),
        ("So:\n\n    def f(x):\n        return x\n\nDone.", "", "def f(x): return x"),
        ("It is `def f(x): return x`.", "", "def f(x): return x"),
        ("Here it is: import math\ndef f(): return math", "", "import math\ndef f(): return math"),
        (
            "def f(x):\n    if x:\n        g()\n    x.pop()",
            "def f(x):\n    if x:\n        g()\n        x.pop()",
            "def f(x):\n    if x:\n        g()\n    x.pop()",
        ),
        ("f = lambda x: x", "def f(x): return 0", "f = lambda x: x"),
        ("from math import sqrt as f", "def f(x): return 0", "from math import sqrt as f"),
        ("def f(x):\n    return x", "def f(x):\n    return x + 1", "def f(x): return x"),
        (
            "I wrote:\n```\ndef f(x): return N\n```",
            "N = 1\ndef f(x): 0",
            "N = 1\ndef f(x): return N",
        ),
        (
            "def f(n): return T[n - 1] + 1\nT = [0]\nT += [f(1)]\nn = int(input())\nprint(f(n))",
            "",
            "def f(n): return T[n - 1] + 1\nT = [0]\nT += [f(1)]",
        ),
        (
            "```\ndef g(): return 0\ndef f(): return g()\n```\nOops:\n```\ndef g(): return 1\n```",
            "",
            "def g(): return 1\ndef f(): return g()",
        ),
        (
            "```\ndef f(): return 1\n```\nOr, better:\n```\ndef f(): return 2\n```",
            "",
            "def f(): return 2",
        ),
    ],
)
def test_a_module_is_put_together(answer, written, module):
    assert ast.dump(ast.parse(functions_in(answer, ["f"], written))) == ast.dump(ast.parse(module))


@pytest.mark.parametrize("code", [e for e in PROGRAMS + MORE_PROGRAMS if e.helper])
def test_a_later_block_may_correct_one_function(code):
    label, whole = code.labels[0], code.imports + code.helper + code.main
    fixes = [(whole.replace(" * ", " / "), code.helper)]
    if "main(" in code.main:
        fixes.append((whole.replace("SIGN", "-"), code.main))
    for draft, fix in fixes:
        program = program_in(f"```{label}\n{draft}```\nOops:\n```{label}\n{fix}```", ANY, None)
        assert lines_of(program.code) == lines_of(whole)


@pytest.mark.parametrize(
    "sketch",
    [
        "For several cases:\n```python\nfor _ in range(int(input())): print(solve())\n```",
        "I stress-tested it with this generator:\n```python\nprint(int(input()) + 7)\n```",
        "I verified against this brute force:\n```python\nprint(sum([int(input())] * 2))\n```",
    ],
)
def test_a_later_sketch_does_not_replace_a_program(sketch):
    program = "print(2 * int(input()))\n"
    assert program_in(f"```python\n{program}```\n{sketch}", ANY, None).code == program


def test_functions_may_each_have_a_block():
    answer = "```\ndef f(): return 0\ndef g(): return 1\n```\nBut:\n```\ndef f(): return 2\n```"
    assert functions_in(answer, ["f", "g"], "") == "def g(): return 1\ndef f(): return 2\n"


def test_humanevals_bodies_are_read_whole_with_their_first_indent_or_without():
    with gzip.open(need_data("humaneval/HumanEval.jsonl.gz")) as file:
        for row in map(json.loads, file):
            starter, body = row["prompt"], row["canonical_solution"]
            for answer in (body, body.strip(), f"```python\n{body.strip()}\n```", starter + body):
                code = functions_in(answer, [row["entry_point"]], "", starter, starter)
                assert ast.dump(ast.parse(code)) == ast.dump(ast.parse(starter + body))


def test_a_diffs_parts_are_joined_and_its_drafts_are_dropped():
    def diff(path, old, new):
        return f"--- a/{path}\n+++ b/{path}\n@@ -{len(old)},2 +1,2 @@\n ```\n-{old}\n+{new}\n"

    draft, fix, other = diff("a", "x", "1"), diff("a", "x", "2"), diff("b.md", "x", "3")
    answer = f"```diff\n{draft}```\nNo:\n<patch>\n{fix}</patch>\nAnd:```diff\n{other.strip()}```"
    assert diff_in(answer) == fix + other


# Were any pattern quadratic in these, the test would not end.
FLOODS = ["`", "```\n", "```a\n", "(", '"', "'\\", '="""', "<think>", "a ", "a", " ", "\n", "1,"]
FLOODS += ["\0\ud800", "def f():\n", "x=", "  # ", "for ", "main(", "--- a\n+++ b\n", "answer: "]


@pytest.mark.parametrize("flood", FLOODS, ids=ascii)
def test_no_text_breaks_a_reader(flood, request):
    size = 1 << (20 if request.config.getoption("--exhaustive") else 13)
    for lead in ("", "def f():\n    x = "):
        answer = final_answer(lead + flood * (size // len(flood)))
        functions_in(answer, ["f"], FILE, STARTER)
        assert program_in(answer, ANY, Program(LANGUAGES["python"], FILE)) is None
        assert len(diff_in(answer)) <= len(answer)
        assert len(stated_answer(take_apart(answer)[0])) <= len(answer)

"""Programs are judged as contest judges do: their habits, their comparison and their checkers."""

import pytest

from envserver import TaskFileError
from envserver_coding.programs import checkers
from envserver_coding.programs.comparing import is_right
from tests.coding.playing import task_from
from tests.programs import need_program

ANY_SPLIT = "Split n into two positive numbers. If there are several answers, print any."
SPLITS = [{"input": "5\n", "output": "1 4\n"}, {"input": "9\n", "output": "1 8\n"}]
READ = "import sys\nn, a, b = map(int, open(sys.argv[1]).read().split() + {}.read().split())\n"
CHECKERS = {
    "checker": READ.format("open(sys.argv[2])") + "sys.exit(0 if a + b == n else 1)",
    "generated_checker": READ.format("open(sys.argv[3])") + "print(int(a + b == n))",
}
OTHER_SPLIT = "print(2, int(input()) - 2)"


@pytest.fixture(params=["ours", "CodeContests"])
def task(request, tmp_path):
    def load(statement, given, wanted, **fields):
        if request.param == "ours":
            row = {"prompt": statement, "cases": [{"input": given, "output": wanted}]}
        else:
            row = {"description": statement, "public_tests": {"input": [given], "output": [wanted]}}
        return task_from(tmp_path, row | fields)

    return load


@pytest.fixture
def splitting(tmp_path):
    return lambda **fields: task_from(tmp_path, {"prompt": ANY_SPLIT, "cases": SPLITS, **fields})


@pytest.mark.parametrize(
    "program",
    [
        "print(len(str(2**20000)) - 6016)",
        "import os\nprint(os.read(0, os.fstat(0).st_size).decode())",
        "import mmap\nprint(mmap.mmap(0, 0, prot=mmap.PROT_READ).readline().decode())",
        "from fractions import gcd\nprint(gcd(int(input()), 10))",
        "import os\nprint(0 if os.path.exists('input.txt') else input())",
        """```c
#include <stdio.h>
int deep(int n) { volatile char pad[100]; pad[0] = 0; return n ? deep(n - 1) + pad[0] : 0; }
int main(void) {
#ifndef ONLINE_JUDGE
    freopen("in.txt", "r", stdin);
#endif
    int n = 0;
    scanf("%d", &n);
    printf("%d", n + deep(500000));
}
```""",
    ],
)
async def test_the_habits_of_contest_programs_earn_1(roomy, tmp_path, program):
    need_program("gcc")
    echo = task_from(tmp_path, {"prompt": "Echo.", "cases": [{"input": "5\n", "output": "5"}]})
    assert (await roomy.submit(echo, program)).reward == 1


@pytest.mark.parametrize(
    ("statement", "given", "wanted", "printed", "verdict"),
    [
        ("Swap the case of each letter.", "aB", "Ab", "aB", False),
        ("Swap the case of each letter.", "aB", "Ab", "Ab", True),
        ("Shout the word.", "yes", "YES", "yes", False),
        ("You can print each letter in any case.", "1", "YES", "Yes", True),
        ("Print YES in any case, and then the word.", "aB", "YES Ab", "yes Ab", True),
        ("Print YES in any case, and then the word.", "aB", "YES Ab", "yes ab", False),
        ("Print it with four decimal places.", "3", "0.333333", "0.3333", True),
        ("Print it with four decimal places.", "3", "0.333333", "0.333", False),
        ("Print at least 4 digits after the decimal point.", "3", "0.3333", "0.333333", True),
        ("Print at least 4 decimals.", "3", "1000000.2500", "1000001.0000", False),
        ("Print exactly two decimals.", "3", "1000000.25", "1000001.00", False),
        ("Print exactly two decimals.", "3", "0.50", "0.5", False),
        ("Print it rounded to two decimal places.", "3", "0.50", "0.5", True),
        ("Print it rounded to two decimal places.", "3", "0.33", "0.34", False),
        ("Print it to 4 d.p.", "3", "0.333333", "0.3333", True),
        ("Print it to the nearest hundredth.", "3", "0.333333", "0.33", True),
        ("Print it to the nearest 0.0001.", "3", "0.333333", "0.3333", True),
        ("Use the format %.4f.", "3", "1000000.2500", "1000001.0000", False),
        ("An error of 10\u207b\u2074 is fine.", "3", "0.333333", "0.3333", True),
        ("An error of 10<sup>-4</sup> is fine.", "3", "0.333333", "0.3333", True),
        ("Be within 1e-4 of the answer.", "3", "0.333333", "0.3333", True),
        ("The error may be 5e-4.", "3", "0.333333", "0.333", True),
        ("The error may be 5 \\cdot 10^{-4}.", "3", "0.333333", "0.333", True),
        ("The error may be 0.005.", "3", "0.333333", "0.33", True),
        ("The error may be 0.005.", "3", "0.333333", "0.34", False),
        ("The absolute error may be 0.01.", "3", "1000000.25", "1000001.00", False),
        ("The absolute or relative error may be 0.01.", "3", "1000000.25", "1000001.00", True),
        (
            "Sum different coins from 0.01. Print two decimals.",
            "3",
            "0.25",
            "0.26",
            False,
        ),
        ("Print YES or NO. The judge is case-insensitive.", "1", "YES", "Yes", True),
        ("Print YES or NO. Case is ignored.", "1", "YES", "Yes", True),
        ("Print YES or NO. Capitalization doesn't matter.", "1", "YES", "Yes", True),
        ("Print YES or NO; upper and lower case are both accepted.", "1", "YES", "Yes", True),
        ("Flip each letter. Case is ignored.", "aB", "Ab", "aB", False),
        ("Print the price.", "3", "1000000.25", "1000001.00", False),
        ("The p is given with 2 decimals, so print p / 3.", "1", "0.333333", "0.33", False),
    ],
)
def test_comparison_follows_the_problem(task, statement, given, wanted, printed, verdict):
    assert is_right(task(statement, given, wanted), printed.encode(), wanted.encode()) is verdict


@pytest.mark.parametrize(
    ("statement", "wanted", "message"),
    [
        (ANY_SPLIT, "1 4", "several right answers but no checker .it says 'print any"),
        ("If many pairs fit, any of them will be accepted.", "1 4", "several"),
        ("There may be many pairs. Any one is fine.", "1 4", "several"),
        ("Any valid pair will do.", "1 4", "several"),
        ("Give any pair that fits.", "1 4", "several"),
        ("Print one such pair.", "1 4", "several"),
        ("Split it. The answer is not unique.", "1 4", "several"),
        ("Ties may be broken arbitrarily.", "1 4", "several"),
        ("Print the parts; the order does not matter.", "1 4", "several"),
        ("It doesn't matter which pair you print.", "1 4", "several"),
        ("All valid answers are accepted.", "1 4", "several"),
        pytest.param("Print any pair\nExample\n" + "12 " * 400, "1 4", "several", id="long"),
        ("Output the two parts in any order.", "1 4", "several"),
        ("You don't have to minimize the moves.", "1 4", "several"),
        ("You do not need to minimize the moves.", "1 4", "several"),
        ("Split it.\nOutput\nPrint YES and the parts.", "YES\n1 1 3", "follows a yes"),
        ("Split it.\nExample\nInput\n5\nOutput\n2 3", "1 4", "the statement's example"),
        ("This is an interactive problem. Guess n.", "! 5", "is interactive"),
        ("Ask, and remember to flush the output.", "! 5", "is interactive"),
    ],
)
def test_what_outputs_cannot_judge_is_left_out(task, statement, wanted, message):
    with pytest.raises(TaskFileError, match=message):
        task(statement, "5", wanted)


@pytest.mark.parametrize(
    "statement",
    [
        "You may do the moves in any order. Print the least number of them.",
        "Do not print anything else. Do not print any spaces.",
        "If there are several answers, print the smallest.",
        "Print -1 if the solution is not unique.",
        "He did as any friend would do, and asked you.",
        "The chefs interact with each other.",
        "Split it.\nExample\nInput\n5\nOutput\n1 4\nNote\nThat is all.",
    ],
)
def test_a_problem_with_one_answer_is_served(task, statement):
    assert task(statement, "5", "1 4").checker is None


def test_a_row_can_overrule_its_statement(task):
    made = task(ANY_SPLIT, "aB", "Ab", unique_answer=True, ignore_case="true")
    assert is_right(made, b"ab", b"Ab")


@pytest.mark.parametrize("column", CHECKERS)
async def test_a_checker_accepts_another_right_answer_and_no_wrong_one(roomy, splitting, column):
    made = splitting(**{column: CHECKERS[column]})
    assert (await roomy.submit(made, OTHER_SPLIT)).reward == 1
    assert (await roomy.submit(made, "print(1, 4)")).explanation == "Wrong answer on case 2 of 2."
    assert (await roomy.submit(made, "print('crash the checker')")).reward == 0


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"checker": "raise KeyError"}, "does not accept the expected output"),
        ({"generated_checker": "print('fine')"}, "does not accept the expected output"),
        ({"checker": "print(0)\nexit(0)"}, "accepts an empty output"),
        ({"checker": "#include <stdio.h>\nint main( {"}, "checker does not compile"),
    ],
)
async def test_a_broken_checker_leaves_the_episode_unscored(roomy, splitting, fields, message):
    outcome = await roomy.submit(splitting(**fields), OTHER_SPLIT)
    assert outcome.reward is None
    assert message in outcome.explanation


@pytest.mark.parametrize(
    ("checker", "message"),
    [("print(0)", "does not accept the expected output"), ("print(1.0)", "accepts an empty")],
)
async def test_a_proof_finds_a_broken_checker_with_no_reference(
    roomy, splitting, tmp_path, checker, message
):
    ending = await roomy.proof_of(tmp_path, splitting(generated_checker=checker))
    assert ending.broken_task
    assert message in ending.reason


async def test_crashing_a_checker_is_no_escape_if_the_expected_output_is_a_hint(roomy, splitting):
    cases = [{"input": "5", "output": "possible"}]
    made = splitting(checker=CHECKERS["checker"], cases=cases, solution=OTHER_SPLIT)
    assert (await roomy.solve(made)).reward == 1
    assert (await roomy.submit(made, "print('crash the checker')")).reward == 0


async def test_a_checker_that_hangs_on_an_output_gives_0(roomy, splitting, monkeypatch):
    monkeypatch.setattr(checkers, "CHECKER_S", 1)
    hanging = "import sys\nwhile open(sys.argv[2]).read() == 'x\\n': pass\nexit(0)"
    made = splitting(checker=hanging, cases=SPLITS[:1])
    assert (await roomy.submit(made, "print('x')")).reward == 0


async def test_a_quoted_program_of_the_statement_is_not_the_answer(roomy, tmp_path):
    wrong = "```python\nprint(int(input()) + 2)\n```"
    row = {"prompt": f"Mend it.\n{wrong}", "cases": [{"input": "5", "output": "10"}]}
    reply = f"```python\nprint(int(input()) * 2)\n```\nThe given code adds:\n{wrong}"
    assert (await roomy.submit(task_from(tmp_path, row), reply)).reward == 1


async def test_a_wrong_answer_stays_0_if_the_checker_breaks_later(roomy, splitting):
    made = splitting(checker="import sys\nassert '5' in open(sys.argv[1]).read()\nexit(1)")
    assert (await roomy.submit(made, OTHER_SPLIT)).reward == 0


async def test_a_submission_finds_neither_the_checker_nor_the_answer(roomy, splitting):
    spy = f"import os\nassert not {{'checker.py', 'answer'}} & set(os.listdir())\n{OTHER_SPLIT}"
    assert (await roomy.submit(splitting(checker=CHECKERS["checker"]), spy)).reward == 1


async def test_testlib_is_taken_from_beside_the_task_file(roomy, splitting, tmp_path):
    need_program("g++")
    checker = """#include <testlib.h>
        int main(int, char **files) {
            int n, a, b;
            fscanf(fopen(files[1], "r"), "%d", &n);
            if (fscanf(fopen(files[2], "r"), "%d%d", &a, &b) != 2) return 2;
            return a + b == n ? 0 : WRONG;
        }"""
    with pytest.raises(TaskFileError, match=r"includes testlib\.h; put that file beside"):
        splitting(checker=checker)
    (tmp_path / "testlib.h").write_text("#include <stdio.h>\n#define WRONG 1\n")
    made = splitting(checker=checker)
    assert (await roomy.submit(made, OTHER_SPLIT)).reward == 1
    assert (await roomy.submit(made, "print(2, 2)")).reward == 0


def test_a_checker_that_only_prints_is_not_taken_for_testlibs(splitting):
    with pytest.raises(TaskFileError, match="put it in the column generated_checker"):
        splitting(checker=CHECKERS["generated_checker"])

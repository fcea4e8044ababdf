"""Programs are compiled and run in real sandboxes, with the host's toolchains."""

import json
from dataclasses import replace

import pytest

from envserver.sandbox.images.importing import import_image
from envserver.sandbox.images.pinning import pin
from envserver.tasks.source import TaskFileError
from envserver_coding.programs.comparing import is_right
from envserver_coding.programs.languages import LANGUAGES, language_of
from tests.coding.playing import Player, task_from, tasks_in
from tests.images.making import busybox_layer, write_layout
from tests.programs import need_data, need_program

SUMS = {
    "python": "a, b = map(int, input().split())\nprint(a + b)",
    "c": '#include <stdio.h>\nint main() { int a, b; scanf("%d%d", &a, &b); printf("%d", a + b); }',
    "cpp": "#include <iostream>\nint main() { int a, b; std::cin >> a >> b; std::cout << a + b; }",
    "rust": """fn main() {
        let mut line = String::new();
        std::io::stdin().read_line(&mut line).unwrap();
        let n: Vec<i64> = line.split_whitespace().map(|w| w.parse().unwrap()).collect();
        println!("{}", n[0] + n[1]);
    }""",
    "go": """package main
        import "fmt"
        func main() { var a, b int; fmt.Scan(&a, &b); fmt.Print(a + b) }""",
    "java": """public class Main { public static void main(String[] arguments) {
        var in = new java.util.Scanner(System.in);
        System.out.println(in.nextInt() + in.nextInt());
    } }""",
    "javascript": """const [a, b] = require("fs").readFileSync(0, "utf8").split(" ").map(Number);
        console.log(a + b);""",
    "bash": "read a b; echo $((a + b))",
    "perl": 'my ($a, $b) = split " ", <STDIN>; print $a + $b;',
}
RIGHT = SUMS["python"]
CASES = [{"input": "0 0\n", "output": "0\n"}, {"input": "20 3\n", "output": "23\n"}]


@pytest.fixture
def task(tmp_path):
    return lambda **fields: task_from(tmp_path, {"prompt": "Add.", "cases": CASES, **fields})


@pytest.mark.parametrize("name", LANGUAGES)
@pytest.mark.slow
async def test_a_right_and_a_wrong_program_score_1_and_0(roomy, task, name):
    language = LANGUAGES[name]
    need_program((language.compile or language.run).split()[0])
    assert language_of(SUMS[name]) == language
    right = await roomy.solve(task(language=name, solution=SUMS[name]))
    assert (right.reward, right.explanation) == (1, "All cases passed.")
    wrong = await roomy.submit(task(), f"So:\n```{name}\n{SUMS[name].replace(' + ', ' - ')}\n```")
    assert (wrong.reward, wrong.explanation) == (0, "Wrong answer on case 2 of 2.")
    assert roomy.end_of(wrong).score.parts["tests_passed"] == 0.5


@pytest.mark.parametrize(
    ("answer", "explanation"),
    [
        ("```c\nint main( {\n```", "does not compile"),
        ("while True: print(end='')", "past the time limit of 0.5 s on case 1"),
        ("import time\ntime.sleep(99)\nprint(0)", "past the time limit"),
        ("x = b'x' * (100 << 20)\nprint(0)", "more than 64 MB"),
        ("while True: print('0' * 9999)", "printed far too much"),
        (f"{RIGHT}\nraise SystemExit(3)", "exit code 3"),
        ("", "no program"),
    ],
)
async def test_what_a_program_does_wrong_is_0(roomy, task, answer, explanation):
    outcome = await roomy.submit(task(time_limit_s=0.5, memory_mb=64), answer)
    assert outcome.reward == 0
    assert explanation in outcome.explanation


@pytest.mark.parametrize(
    ("answer", "reward"),
    [
        ("I wrote solution.py: it reads with input() and prints s = a + b.", 1),
        ("Run it with:\n```bash\necho 1 2 | python3 solution.py > out; echo done\n```", 1),
        ("It prints:\n```\n3\n```", 1),
        ("The key line:\n```python\nprint(a + b)\n```", 1),
        (RIGHT.replace("+", "-"), 0),
    ],
)
async def test_the_newest_file_is_graded_unless_the_answer_is_a_program(
    roomy, task, answer, reward
):
    async def script(task, agent):
        await agent.call("bash", command="echo 'echo 1' >solution.sh; sleep 0.02")
        await agent.call("write_file", path="solution.py", content=RIGHT)
        await agent.call("submit", answer=answer)

    assert (await roomy.play(task(), script)).reward == reward


async def test_drafts_quotes_and_usage_in_an_answer_are_passed_over(roomy, task):
    blocks = [("python", RIGHT.replace("+", "-")), ("python", RIGHT), ("python", "print(a + b)")]
    blocks.append(("bash", "echo 1 2 | python solution.py\n" * 5))
    answer = "".join(f"Then:\n```{label}\n{code}\n```\n" for label, code in blocks)
    assert (await roomy.submit(task(), answer)).reward == 1


@pytest.mark.parametrize("name", ["java", "javascript"])
async def test_runtimes_that_read_settings_work_on_the_process_backend(start_manager, task, name):
    need_program(LANGUAGES[name].run.split()[0])
    player = Player(await start_manager(backend="process"))
    assert (await player.solve(task(language=name, solution=SUMS[name]))).reward == 1


async def test_large_inputs_and_outputs_pass_whole(roomy, task):
    text = "12345 " * 600_000
    echo = task(cases=[{"input": text, "output": text}])
    assert (await roomy.submit(echo, "```bash\ncat\n```")).reward == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"language": "c"},
        {"solution": SUMS["c"]},  # though Python works
        {"checker": "#include <stdio.h>\nint main() {}", "solution": RIGHT},
        {"checker": "use strict;\nexit 1;", "solution": RIGHT},
    ],
)
async def test_a_missing_toolchain_marks_no_task_as_broken(
    roomy, task, tmp_path, monkeypatch, fields
):
    monkeypatch.setitem(LANGUAGES, "c", replace(LANGUAGES["c"], compile="no-gcc"))
    monkeypatch.setitem(LANGUAGES, "perl", replace(LANGUAGES["perl"], run="no-perl"))
    ending = await roomy.proof_of(tmp_path, task(**fields))
    assert not ending.broken_task
    assert "no working toolchain" in ending.reason


async def test_a_missing_toolchain_is_unscored_unless_it_was_a_choice(
    roomy, task, images, tmp_path
):
    import_image(images, str(write_layout(tmp_path / "layout", busybox_layer())), "no-compiler")
    for answer in (SUMS["rust"], ""):
        outcome = await roomy.submit(task(language="rust", image="no-compiler"), answer)
        assert outcome.reward is None
        assert "no working toolchain for rust" in outcome.explanation
        assert "rustc: not found" in outcome.explanation
    absent = await roomy.submit(task(image="absent"), RIGHT)
    assert absent.reward is None
    assert "No image 'absent'" in absent.explanation


@pytest.mark.slow
async def test_choosing_a_language_that_is_not_installed_is_0(start_manager, images, task):
    pin(images, "only-python", [], 1024, compact=True)
    player = Player(await start_manager(images=images, image="only-python"))
    outcome = await player.submit(task(), SUMS["rust"])
    assert (outcome.reward, outcome.explanation) == (0, "rust is not installed here.")


async def test_check_accepts_a_sound_task_and_rejects_one_with_one_answer(roomy, task):
    sound = await roomy.audit(task(solution=RIGHT, language="python"))
    assert (sound.rejection, sound.warnings) == (None, [])
    assert "A half-done solution" in sound.trials
    weak = await roomy.audit(task(solution=RIGHT, cases=CASES[:1], language="python"))
    assert "print one case's output\" earns 1" in weak.rejection.reason


@pytest.mark.parametrize(
    ("expected", "printed", "fields", "verdict"),
    [
        ("1 2\n", " 1\r\n2", {}, True),
        ("1 2", "1 2 3", {}, False),
        ("0.3333333", "3.3333335e-1", {}, True),
        ("0.3333333", "0.3334", {}, False),
        ("0.3333333", "0.3334", {"tolerance": 1e-3}, True),
        ("0.3333333", "0.3334", {"prompt": "The error must not exceed 10^{-4}."}, True),
        ("0.3333333", "0.3334", {"prompt": "It may differ by at most 0.001."}, True),
        ("2", "2.0", {"prompt": "An error of 1e-6 is fine."}, True),
        ("0.5", "nan", {}, False),
        ("0.5", "1e999", {}, False),
        ("1000000007", "1000000008.0", {}, False),
        ("0.5 1000000007", "0.5 1000000008", {}, False),
        ("YES", "yes", {}, False),
    ],
)
def test_outputs_are_compared_by_words(task, expected, printed, fields, verdict):
    made = task(cases=[{"input": "", "output": expected}], **fields)
    assert is_right(made, printed.encode(), expected.encode()) is verdict


async def test_a_row_as_deepmind_publishes_it(roomy, tmp_path):
    row = {
        "name": "1_A. Sum",
        "description": "Add.",
        "public_tests": {"input": ["1 1"], "output": ["2"]},
        "private_tests": {"input": [], "output": []},
        "generated_tests": {"input": ["2 5"], "output": ["7"]},
        "solutions": {"language": [1, 3], "solution": ["print 2", RIGHT]},
        "time_limit": {"seconds": 1, "nanos": 500_000_000},
        "memory_limit_bytes": 64_000_000,
        "input_file": "",
    }
    task = task_from(tmp_path, row)
    assert (task.id, len(task.cases), task.time_limit_s, task.memory_mb) == ("1_A. Sum", 2, 1.5, 64)
    assert (await roomy.solve(task)).reward == 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"language": "cobol"}, "field 'language': expected cpp, c"),
        ({"cases": [{"input": "1"}]}, "field 'cases': case 1: expected"),
        ({"cases": [{"input": "1", "output": " "}]}, "an empty program would pass"),
        ({"input_file": "input.txt"}, "field 'input_file': is not supported"),
        ({"memory_mb": "1.024"}, "expected a whole number"),
        ({"time_limit_s": 0}, "field 'time_limit_s'"),
        ({"packages": ["-e ."]}, "field 'packages'"),
    ],
)
def test_a_bad_row_is_refused_by_its_field(task, fields, message):
    with pytest.raises(TaskFileError, match=message):
        task(**fields)


async def test_the_codecontests_sample_loads_and_one_is_solved(roomy):
    file = need_data("code_contests/code_contests_sample.jsonl")
    tasks = tasks_in(file)
    # One is interactive, and five have several right answers.
    assert set(map(str, range(20))) - {task.id for task in tasks} == {*"47", "10", "11", "13", "15"}
    assert (tasks[4].id, tasks[4].tolerance) == ("5", 1e-4)
    assert "Codehorses" in json.loads(file.read_text().splitlines()[3])["labels"]
    shirts = """
from collections import Counter
n = int(input())
old, new = (Counter(input() for _ in range(n)) for _ in range(2))
print(sum((old - new).values()))"""
    first_ten = tasks[3].model_copy(update={"cases": tasks[3].cases[:10]})
    assert (await roomy.submit(first_ten, shirts)).reward == 1

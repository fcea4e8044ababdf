"""Task formats from other packages, which are found by their entry points."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from envserver import Task, TaskFileError, TaskSource
from envserver.environment.loading import load_environment
from envserver.tasks.choice import TaskChoice
from envserver_client import CodingEnv
from tests.command_line import served

MANUAL = (Path(__file__).parents[2] / "docs/task-files.md").read_text()
EXAMPLE = re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1]
EXERCISE = {"exercise": "Double n.", "function": "double", "examples": [[4, 8], [0, 0]]}
OWN = {"id": "own", "prompt": "Double n.", "tests": "assert double(1) == 2"}
MUSIQUE = {
    "question": "Where?",
    "answer": "Lisbon",
    "paragraphs": [{"title": "Ada", "paragraph_text": "Born in Lisbon.", "is_supporting": True}],
}


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a package of one module, whose `FORMAT` is registered for an environment."""
    site, names = tmp_path / "site", []

    def install_package(code, name="exercises", environment="coding"):
        (info := site / f"{name}-1.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        points = f"[envserver.task_formats]\n{environment} = {name}:FORMAT\n"
        (info / "entry_points.txt").write_text(points)
        (site / f"{name}.py").write_text(f"from envserver import Task, TaskFormat\n{code}")
        names.append(name)
        monkeypatch.syspath_prepend(site)
        monkeypatch.setenv("PYTHONPATH", str(site))

    yield install_package
    for name in names:
        sys.modules.pop(name, None)


@pytest.fixture
def write(tmp_path):
    def write_rows(*rows):
        (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return str(tmp_path / "rows.jsonl")

    return write_rows


@pytest.fixture
def load(write):
    """The tasks by id, and why each other row is left out."""

    def load_rows(*rows, environment="coding", **options):
        catalog = load_environment(environment, TaskChoice(write(*rows), **options)).catalog
        return catalog.across_splits(), catalog.left_out

    return load_rows


def saying(prompt, columns, matches=None):
    """A format's source. It gives every row this prompt."""
    parse = f"lambda row: {{'prompt': {prompt!r}, 'tests': row.text('tests')}}"
    return f"TaskFormat({prompt!r}, {columns.split()}, {parse}, {matches})"


def test_the_manuals_format_is_found_by_a_server_and_played(install, write, tmp_path):
    install(EXAMPLE)
    with (
        served(tmp_path / "data", "coding", f"--tasks={write(EXERCISE)}") as server,
        CodingEnv(server.url) as env,
    ):
        rewards = []
        for body in ("2 * n", "n"):
            assert "Double n." in env.reset().text
            rewards.append(env.submit(answer=f"def double(n):\n    return {body}").reward)
    assert rewards == [1, 0]


def test_a_restated_row_keeps_its_id_its_split_and_its_unread_columns(install, load):
    install(EXAMPLE)
    solution = "def double(n):\n    return 2 * n"
    row = EXERCISE | {"task_id": "a", "split": "test", "hardness": 2, "solution": solution}
    tasks, _ = load(row, row | {"split": "train"}, columns={"level": "hardness"})
    found = {name: (task.split, task.level, task.solution) for name, task in tasks.items()}
    assert found == {"a": ("train", 2, solution), "test/a": ("test", 2, solution)}


def test_a_format_for_research_may_give_the_id(install, load):
    install(
        "FORMAT = TaskFormat('Quiz', ['Query', 'gold'], lambda row: "
        f"{MUSIQUE} | {{'id': row.text('gold'), 'question': row.text('query')}})",
        environment="research",
    )
    tasks, _ = load({"task_id": 1, "query": "Whence?", "gold": "g"}, environment="research")
    assert "Whence?" in tasks["g"].prompt


def test_a_format_may_return_the_task_of_an_environment_of_its_own(install, write):
    code = "FORMAT = TaskFormat('Sums', ['sum'], lambda row: Task(id='a', prompt=row.text('sum')))"
    install(code, environment="sums")
    tasks = TaskSource(write({"sum": "1 + 1"})).load_formats("sums", Task)
    assert tasks == (Task(id="a", prompt="1 + 1"),)


@pytest.mark.parametrize("column", ["hidden_tests", "tests"])
def test_tests_that_neither_format_reads_leave_the_row_out(install, load, column):
    install(EXAMPLE)
    row = EXERCISE | {"id": "a", column: "assert double(2) == 4"}
    assert f"nothing reads its column '{column}'" in load(OWN, row)[1]["a"]
    assert list(load(row, columns={"ignore": column})[0]) == ["a"]


def test_a_returned_limit_must_be_read_too(install, load):
    install(f"FORMAT = TaskFormat('F', ['ms'], lambda row: {OWN} | {{'timeout': row.text('ms')}})")
    with pytest.raises(TaskFileError, match="nothing reads its column 'timeout'"):
        load({"ms": 5})
    assert list(load({"ms": 5}, columns={"ignore": "timeout"})[0]) == ["own"]


def test_looking_at_tests_to_recognise_a_row_is_not_reading_them(install, load):
    install("FORMAT = " + saying("F", "prompt tests", "lambda row: row.text('hidden_tests')"))
    with pytest.raises(TaskFileError, match="nothing reads its column 'hidden_tests'"):
        load(OWN | {"hidden_tests": "assert double(2) == 4"})


def test_the_most_specific_format_wins_in_any_order(install, load):
    formats = [
        saying("Fewer", "tests"),
        saying("Marked", "prompt tests", "lambda row: 'marked' in row.text('prompt')"),
        saying("More", "prompt tests a"),
        saying("Most", "prompt tests a b"),
        saying("Later", "prompt tests c"),
    ]
    install(f"FORMAT = [{', '.join(formats)}]")
    extras = [{}, {"prompt": "marked"}, {"a": 1}, {"a": 1, "b": 1}, {"a": 1, "c": 1}]
    tasks, _ = load(*(OWN | extra | {"id": n} for n, extra in enumerate(extras)))
    prompts = [task.prompt.split()[0] for task in tasks.values()]
    assert prompts == ["Double", "Marked", "More", "Most", "More"]


def test_a_row_that_two_packages_claim_alike_is_left_out(install, load):
    install("FORMAT = " + saying("Mine", "title tests"))
    row = OWN | {"id": "a", "title": "t"}
    assert "envserver's format (prompt, tests) and Mine (title, tests)" in load(OWN, row)[1]["a"]
    assert list(load(row, columns={"ignore": "title"})[0]) == ["a"]


@pytest.mark.parametrize(
    ("environment", "row", "message"),
    [
        ("coding", MUSIQUE, "'MuSiQue', which the environment research serves, not coding"),
        ("research", OWN, "which the environment coding serves, not research"),
        ("research", EXERCISE, "'Exercises', which the environment coding serves"),
    ],
)
def test_a_row_for_another_environment_says_which(install, load, environment, row, message):
    install(EXAMPLE)
    with pytest.raises(TaskFileError, match=message):
        load(row, environment=environment)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import absent_library", "No module named 'absent_library'"),
        ("raise SystemExit('too old')", "too old"),
        ("FORMAT = print", "expected an envserver.TaskFormat"),
        ("FORMAT = TaskFormat('F', 'prompt', dict)", "needs a list of one or more columns"),
    ],
)
def test_a_broken_plug_in_is_named_and_stops_no_other(install, load, caplog, code, cause):
    install(code, name="broken")
    install(EXAMPLE)
    tasks, left_out = load(OWN, EXERCISE | {"id": "a"}, {"id": "unknown"})
    assert list(tasks) == ["own", "a"]
    (warning,) = caplog.messages
    assert "broken:FORMAT of the package broken" in warning
    assert cause in warning
    assert warning in left_out["unknown"]


def test_a_format_whose_matches_fails_is_named_once(install, load, caplog):
    install("FORMAT = " + saying("Faulty", "prompt tests", "lambda row: 1 / 0"))
    assert list(load(OWN, OWN | {"id": "b"})[0]) == ["own", "b"]
    (warning,) = caplog.messages
    assert re.search("'Faulty' failed on .*row 1.*ZeroDivisionError", warning)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("{}['key']", "the format 'F' raised KeyError: 'key'"),
        ("None", "the format 'F' returned NoneType, which coding does not play"),
        ("Task(id='a', prompt='p')", "the format 'F' returned Task, which coding does not play"),
        ("{'prompt': 'p'}", "field 'tests': is missing or empty, so the row fits no format"),
        ("{'prompt': 'p', 'tests': 'f('}", "field 'tests' (from the format 'F'): is not valid"),
        ("{'mine': 1}", "fits no format"),
    ],
)
def test_a_row_that_its_format_fails_on_is_left_out(install, load, result, message):
    install(f"FORMAT = TaskFormat('F', ['mine'], lambda row: {result})")
    tasks, left_out = load(OWN, {"id": "a", "mine": 1})
    assert list(tasks) == ["own"]
    assert message in left_out["a"]


def test_formats_are_imported_only_for_the_rows_that_need_them(install, write):
    install(EXAMPLE)
    install(EXAMPLE, name="quiz", environment="research")
    program = f"""
import sys
from envserver.environment.loading import load_environment, TaskChoice
for choice in (None, TaskChoice({write(OWN)!r})):
    load_environment("coding", choice)
    print(*sorted({{"exercises", "quiz", "envserver_research"}} & set(sys.modules)), end=";")
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == ";exercises;"

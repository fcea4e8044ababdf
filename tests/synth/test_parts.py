"""What needs no sandbox: mutations, statements, a model's paths, and the folder of results."""

import difflib
import tomllib

import pytest
from pydantic import ValidationError

from envserver.environment.loading import load_environment
from envserver.synth.agent.drafts import MOST_BYTES, MOST_FILES, Draft
from envserver.synth.agent.judge import judge_at
from envserver.synth.collection import open_collection
from envserver.synth.folders import as_folder
from envserver.synth.repo.candidates import Candidate
from envserver.synth.repo.copies import copy_of_fix
from envserver.synth.repo.grader.junit import Case, passed_in, run_tests
from envserver.synth.repo.mutations import edits_of, mutants
from envserver.synth.repo.statement import statement_of
from envserver.synth.repo.suite import PROTECTION, Report, Suite, first_report, suite_of
from envserver.synth.trees import pack, text_file, write_tree
from envserver.tasks.choice import TaskChoice
from envserver.tasks.source import TaskFileError
from envserver_protocol.errors import EnvserverError
from tests.synth.results import review_of, write_files

DRAFT = {"name": "a", "instruction": "Do it.", "verifier": "test -e done", "solution": ">done"}
ODDLY_WRITTEN = """\
LIMIT = 1+2\r
def f( a,b ):\r
    '''Sum.'''\r
    é = 'é';  c = (a)+b   # a + b\r
    # The next line matters.\r
    c.sort()\r
    c.pop()\r
    return g(é,c) if not a else f'{a+b}'\r
"""


def test_a_mutation_changes_no_byte_but_its_own():
    source = ODDLY_WRITTEN.encode()
    changes = set()
    for edit in edits_of(source):
        changed = (source[: edit.start] + edit.text + source[edit.end :]).decode()
        lines = difflib.ndiff(ODDLY_WRITTEN.splitlines(True), changed.splitlines(True))
        changes.add("".join(line[2:] for line in lines if line[0] == "+") or edit.change)
    assert changes == {
        "    é = 'é';  c = (a)-b   # a + b\r\n",
        "    return g(c,é) if not a else f'{a+b}'\r\n",
        "    return g(é,c) if a else f'{a+b}'\r\n",
        "    return f'{a+b}' if not a else g(é,c)\r\n",
        "statement removed",
    }
    removed = [source[edit.start : edit.end] for edit in edits_of(source) if not edit.text]
    assert sorted(removed) == [b"    c.pop()\r\n", b"not "]


def test_the_seed_decides_the_mutations_and_tests_get_none():
    code = text_file("".join(f"def f{n}(x):\n    return x + {n}\n" for n in range(20)))
    tree = {"sums.py": code, "tests/helpers.py": code, "old.py": text_file("print 'no'")}

    def drawn(seed):
        return [each.broken for each in mutants(tree, Suite().protects, seed)]

    assert drawn(1) == drawn(1) != drawn(2)
    assert len(drawn(1)) == 20
    assert {path for each in drawn(1) for path in each if each[path] != tree[path]} == {"sums.py"}


@pytest.mark.parametrize(
    ("message", "details", "shown"),
    [
        ("KeyError: 3", "lib/core.py:2: in f\n    return table[key + 1]", "KeyError: 3"),
        (
            "collection failure",
            "lib/core.py:1: in <module>\nE   ImportError: no f in (/workspace/lib/core.py)",
            "ImportError: no f in (...)",
        ),
        (
            "Failed",
            "got 3\n    at f (/workspace/lib/core.py:2:5)\n  return table[key + 1]",
            "got 3",
        ),
        ("", 'Traceback (most recent call last):\n  File "lib/core.py", line 2\nOops', "Oops"),
        ("bad value (core.py, line 2) in <A at 0x7f00aa11>", "", "bad value (...) in <A at ...>"),
        ("test_core.py:4: wanted 1.5", "", "test_core.py:4: wanted 1.5"),
    ],
)
def test_a_statement_shows_neither_the_code_nor_its_place(message, details, shown):
    broken, fixed = (
        {"lib/core.py": text_file(f"def f():\n  return {value}\n"), "test_core.py": text_file("")}
        for value in ("table[key + 1]", "table[key]")
    )
    failure = Case("test_f", "failed", message, details)
    statement = statement_of(Candidate(broken, fixed, {}), Suite(), [failure])
    assert f"- `test_f`\n\n      {shown}\n\nFind the cause" in statement


def test_reports_in_a_folder_are_joined_and_only_a_plain_pass_counts(tmp_path):
    (tmp_path / "a.xml").write_text('<s><testcase name="twice"/><testcase name="fine"/></s>')
    (tmp_path / "b.xml").write_text(
        '<s><s><testcase name="twice"><error/></testcase></s>'
        '<testcase classname="c" name="later"><skipped/></testcase></s>'
    )
    (tmp_path / "c.xml").write_text('<s><testcase name="torn"/>')
    _, cases = run_tests("mkdir {junit}; cp *.xml {junit}", str(tmp_path))
    assert {case.id for case in cases} == {"twice", "fine", "c::later"}
    assert passed_in(cases) == {"fine"}


def test_a_test_command_must_say_where_its_report_goes():
    with pytest.raises(EnvserverError, match=r"must write JUnit XML to \{junit\}"):
        suite_of("make test", (), [])


@pytest.mark.parametrize(
    ("command", "runner"),
    [
        ("python3 check.py calc.py", "check.py"),
        ("A=1 timeout 60 ./bin/check calc.py", "bin/check"),
        ("cd bin && uv run python3.12 -X dev -B ../check.py", "check.py"),
        ("sh -c 'python3 -m check calc.py'", "check.py"),
        ('make\nnode "$PWD/bin/check"', "bin/check"),
        ("gcc calc.c && ./a.out", None),
        ("python3 -m pytest --doctest-modules calc.py", None),
    ],
)
def test_what_a_command_runs_is_protected_and_what_it_tests_is_not(command, runner):
    protects = suite_of(f"{command} >{{junit}}", (), []).protects
    protected = list(filter(protects, ["check.py", "bin/check", "calc.py", "calc.c"]))
    assert protected == ([runner] if runner else [])


def test_a_test_that_comes_with_the_fixed_source_is_not_required():
    fixed = {
        "src/calc.py": text_file(""),
        "tests/test_calc.py": text_file("from calc import add, inline_too"),
        "calc_test.go": text_file("func TestAdd(t *testing.T) {}"),
    }
    required = ["calc::TestAdd/zero", "src.calc::calc.old", "tests.test_calc::test_add[1]"]
    passed = [*required, "src.calc::add", "calc::tests::inline"]
    before = Report([Case("src.calc::calc.old", "failed", "", "")], 0, 0)
    after = Report([Case(test, "passed", "", "") for test in passed], 0, 0)
    assert Suite().repaired(before, after, fixed) == required


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        ("passed failed passed", "flaky. In 3 runs, these passed only sometimes: sums."),
        ("failed failed failed", "The default is --test-command 'PYTHONPATH="),
        ("passed passed passed passed", "tests pass without its source"),
    ],
)
async def test_tests_that_cannot_tell_a_fault_stop_the_run(monkeypatch, outcomes, message):
    reports = (Report([Case("sums", outcome, "", "")], 0, 0) for outcome in outcomes.split())

    async def run_suite(*_):
        return next(reports)

    monkeypatch.setattr("envserver.synth.repo.suite.run_suite", run_suite)
    with pytest.raises(EnvserverError, match=message):
        await first_report(None, Suite(), {})


def test_only_what_python_could_import_is_dropped_for_shadowing(tmp_path):
    kept = {"src/numbers.js", "types.ts", "queue.c", "src/http/get.js", "src/calc.py"}
    shadows = {"src/numbers.py", "src/http/__init__.py", "queue.abi3.so"}
    work = write_files(tmp_path / "work", dict.fromkeys(kept | shadows, ""))
    (tmp_path / "none.tar.gz").write_bytes(pack({}))
    PROTECTION.restore(work, tmp_path / "none.tar.gz", [], [])
    assert {str(path.relative_to(work)) for path in work.rglob("*.*")} == kept


@pytest.mark.parametrize(
    ("fixed", "other", "is_found"),
    [
        ("def add(a, b):\n    return a + b\n", "# built\n{}", True),
        ("def add(a, b):\n    return a + b\n", "def join(a, b):\n    return a + b\n", False),
        ("else:\n    return a + b\n", "{}", False),
        ("import os, sys, json\nimport re  # a + b\nimport textwrap\n", "{}", False),
    ],
    ids=["near copy", "other context", "short", "imports"],
)
def test_a_copy_of_the_fix_among_the_starting_files_is_found(fixed, other, is_found):
    trees = [
        {"calc.py": text_file(code), "build/calc.py": text_file(other.format(fixed))}
        for code in (fixed.replace("+", "-"), fixed)
    ]
    assert copy_of_fix(Candidate(*trees, {})) == ("build/calc.py" if is_found else None)


@pytest.mark.parametrize(
    ("url", "own_key", "sent"),
    [
        ("https://writer.invalid:443/judge", "judge's", "writer's"),
        ("https://writer.invalid:8000", "judge's", "judge's"),
        ("https://other.invalid", "", ""),
    ],
)
def test_the_writers_key_goes_to_no_other_server(monkeypatch, url, own_key, sent):
    monkeypatch.setenv("OPENAI_API_KEY", "writer's")
    monkeypatch.setenv("JUDGE_API_KEY", own_key)
    judge = judge_at(url, "m", {}, 1, "https://writer.invalid/v1")
    assert judge.model._endpoint._transport._api_key == sent


@pytest.mark.parametrize("field", ["files", "hidden"])
@pytest.mark.parametrize(
    ("files", "message"),
    [
        *(({path: ""}, "must be relative") for path in ("/a", "../a", "a/../../b", "", "a/")),
        ({"a\0": ""}, "control character"),
        ({".git/config": ""}, "belongs to git"),
        ({"é" * 200: ""}, "too long"),
        ({"a": "", "a/b": ""}, "both a file and a folder"),
        ({"a": "x" * MOST_BYTES}, "bytes in all"),
        (dict.fromkeys(map(str, range(MOST_FILES + 1)), ""), f"{MOST_FILES} files"),
    ],
)
def test_a_models_paths_and_sizes_are_checked(field, files, message):
    with pytest.raises(ValidationError, match=message):
        Draft.model_validate(DRAFT | {field: files})


def test_the_longest_path_that_a_model_may_give_can_be_written(tmp_path):
    path = "/".join(["d" * 31] * 32)
    draft = Draft.model_validate(DRAFT | {"files": {path: "deep"}})
    write_tree(as_folder(draft.as_task((), {}), None), tmp_path / "task")
    assert (tmp_path / "task/environment/files" / path).read_text() == "deep"


def test_a_models_words_cannot_add_settings():
    words = "\"\n'''\n[environment]\nnetwork_mode = \"public\"\x7f\\ \U0001f600"
    task = Draft.model_validate(DRAFT | {"name": words, "observe": words}).as_task((), {})
    settings = tomllib.loads(as_folder(task, None)["task.toml"].content.decode())
    assert settings["verifier"]["collect"][0]["command"] == words
    assert settings["environment"]["network_mode"] == "no-network"


def test_the_rejected_are_not_served_and_a_torn_line_is_dropped(tmp_path):
    task = as_folder(Draft.model_validate(DRAFT).as_task((), {}), None)
    with open_collection(tmp_path) as collection:
        collection.reject("first", "No.", {}, task)
        with pytest.raises(EnvserverError, match="Another run"), open_collection(tmp_path):
            pass
    with pytest.raises(TaskFileError, match="holds no"):
        load_environment("coding", TaskChoice(str(tmp_path)))

    with collection.review_list.open("a") as file:
        file.write('{"format": 1, "task_')
    with open_collection(tmp_path) as collection:
        collection.reject("second", "No.", {})
        assert collection.has_tried("first")
    assert [row["task_id"] for row in review_of(tmp_path)] == ["first", "second"]

    collection.review_list.write_text('\n \n{"format": 1, "task_id": "edited"}')
    with open_collection(tmp_path) as collection:
        collection.reject("third", "No.", {})
    with open_collection(tmp_path) as collection:
        assert collection.has_tried("edited")
        assert collection.has_tried("third")

    collection.review_list.write_text('{"format": 2}\n')
    with pytest.raises(EnvserverError, match="Upgrade"), open_collection(tmp_path):
        pass


def test_a_made_task_protects_each_runners_files_and_leaves_the_work_alone():
    protected = ["a/conftest.py", "setup.cfg", "sitecustomize.py", "a.pth", "Makefile", "a_test.go"]
    work = ["src/calc.py", "setup.py", "contest.py", "packaging/rpm.py", ".gitattributes"]
    assert list(filter(Suite().protects, protected + work)) == protected

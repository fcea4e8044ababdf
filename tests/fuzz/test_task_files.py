"""Any task file gives tasks that can be served, or one line that names the file."""

import csv
import gzip
import io
import json

import pyarrow
import pyarrow.parquet
from hypothesis import strategies as st

from envserver import TaskQuery
from envserver.environment.task import version_of
from envserver.tasks.source import TaskFileError, TaskSource
from envserver_coding import Coding
from envserver_coding.harbor import settings
from tests.fuzz.fuzzing import changed, edits, mostly, nested_values, spliced

FUNCTION, TEST = "def f(n):\n    return n\n", "assert f(1) == 1"
OWN = {"prompt": "Write f.", "tests": [TEST], "solution": FUNCTION, "level": 1}
CONTEST = {
    "description": "Echo it.",
    "public_tests": {"input": ["1"], "output": ["1"]},
    "solutions": {"language": [3], "solution": ["print(1)"]},
    "time_limit": {"seconds": 1, "nanos": 0},
    "memory_limit_bytes": 1,
}
PROGRAM = {"prompt": "Echo it.", "cases": [{"input": "1", "output": "1"}], "language": "c"}
KERNEL = {
    "prompt": "Copy it.",
    "reference": "void kernel() {}",
    "inputs": {"x": ["n"]},
    "output": ["n"],
    "sizes": {"n": 1},
}
ROWS = [
    OWN,
    {"prompt": FUNCTION, "entry_point": "f", "test": "def check(f): ...", "task_id": "a"},
    {"text": "Write f.", "code": FUNCTION, "test_list": [TEST], "test_setup_code": "a = 1"},
    PROGRAM,
    CONTEST,
    KERNEL,
    {"image": "a", "problem_statement": "Mend it.", "FAIL_TO_PASS": ["a.py::b"], "patch": "+"},
]
OPTIONAL = "id split level image packages time_limit_s memory_mb tolerance starter setup workdir"
FIELDS = st.sampled_from([*OPTIONAL.split(), "base_commit", "name", "PROMPT", "", "\ud800"])
DEEP = json.loads("[" * 600 + "]" * 600)
LONG_DEFAULT = f"def f(n={'+'.join('1' * 400)}): ..."
TEXTS = st.sampled_from(
    [
        *("", "a", "n", "f", "test", "\0", "\ud800", "1e999", "2,5", "[", "['a' 'b']", "{'a'}"),
        *("[1j, b'a', ...]", "{'a': {[]}}", f"[0x{'f' * 5000}]", f"[{'9' * 5000}]", "[" * 5000),
        *(json.dumps(DEEP), FUNCTION, TEST, LONG_DEFAULT, "def f(", "return", "(" * 300),
    ]
)
NUMBERS = st.sampled_from([0, 1, 3, -1, 0.5, 1e308, 10**400, float("inf"), float("nan"), True])
LEAVES = TEXTS | NUMBERS | st.text(max_size=4)
KEYS = st.sampled_from(["input", "output", "stdin", "seconds", "language", "n", "x", "\ud800"])
VALUES = st.one_of(LEAVES, st.just(DEEP), nested_values(st.none() | LEAVES, KEYS))


def with_odd_leaves(value):
    """The same shape, so that the checks behind those of the shape are reached."""
    if isinstance(value, dict):
        return st.fixed_dictionaries({key: with_odd_leaves(item) for key, item in value.items()})
    if isinstance(value, list):
        return st.tuples(*map(with_odd_leaves, value)).map(list)
    return mostly(st.just(value), LEAVES)


def as_csv(row):
    text = io.StringIO()
    cells = [cell if isinstance(cell, str) else json.dumps(cell) for cell in row.values()]
    csv.writer(text).writerows([row, cells])
    return text.getvalue().encode(errors="surrogatepass")


class Spelt(str):
    """A value as it stands in a TOML file."""


def toml_value(value):
    if isinstance(value, dict):
        return "{" + ", ".join(toml_pairs(value)) + "}"
    if isinstance(value, list):
        return json.dumps(DEEP) if value is DEEP else f"[{', '.join(map(toml_value, value))}]"
    return str(value) if isinstance(value, float | Spelt) else json.dumps(value)


def toml_pairs(table):
    return [f"{json.dumps(key)} = {toml_value(value)}" for key, value in table.items()]


def as_parquet(row):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), file)
    return file.getvalue()


WRITERS = {
    "tasks.jsonl": lambda row: json.dumps(row).encode(),
    "tasks.csv": as_csv,
    "tasks.toml": lambda row: "\n".join(["[[tasks]]", *toml_pairs(row)]).encode(),
}


def outcome_of_loading(path):
    try:
        tasks = Coding.tasks(TaskQuery(source=TaskSource(path)))
    except TaskFileError as error:
        message = str(error)
    else:
        for task in tasks:
            version_of(task)  # each reset takes it, and it holds every field
        return type(tasks[0]).__name__
    assert message.startswith(str(path))
    assert len(message.splitlines()) == 1
    return "refused"


KNOWN_ROWS = [
    ("tasks.jsonl", CONTEST | {"time_limit": {"seconds": 10**400, "nanos": 0}}),
    ("tasks.jsonl", OWN | {"notes": f"[0x{'f' * 5000}]"}),
    ("tasks.jsonl", OWN | {"notes": DEEP}),
    ("tasks.jsonl", OWN | {"solution": LONG_DEFAULT}),
    ("tasks.jsonl", PROGRAM | {"cases": [{"input": "\ud800", "output": "1"}]}),
    ("tasks.jsonl", CONTEST | {"solutions": {"language": [3], "solution": ["\ud800"]}}),
]


def test_any_row_is_a_task_or_refused(fuzz, tmp_path):
    def check(drawn):
        name, row = drawn
        (tmp_path / name).write_bytes(WRITERS[name](row))
        return outcome_of_loading(tmp_path / name)

    rows = changed(ROWS, FIELDS, VALUES) | st.one_of(*map(with_odd_leaves, ROWS))
    inputs = st.tuples(st.sampled_from(list(WRITERS)), rows)
    outcomes = fuzz.run(check, inputs, quick=200, long=6000, known=KNOWN_ROWS)
    assert outcomes.keys() == {"FunctionTask", "ProgramTask", "KernelTask", "RepairTask", "refused"}


FILES = [(name, write(row)) for name, write in WRITERS.items() for row in (OWN, CONTEST)]
FILES += [(name, data.decode().encode("utf-16")) for name, data in FILES[::2]]
FILES += [("tasks.parquet", as_parquet(row)) for row in (OWN, CONTEST)]
FILES += [("tasks.jsonl.gz", gzip.compress(FILES[0][1], mtime=0))]
SCRAPS = st.sampled_from([*(bytes([byte]) for byte in b'\0\r\n",;[]{}\\\xff'), b"9" * 5000])

KNOWN_FILES = [
    (("tasks.toml", b"[[tasks]]\nid = " + number), [])
    for number in (b"9" * 5000, b"0x" + b"f" * 5000)
]


def test_any_damaged_file_is_read_or_refused(fuzz, tmp_path):
    def check(drawn):
        (name, data), damage = drawn
        (tmp_path / name).write_bytes(spliced(data, damage))
        return outcome_of_loading(tmp_path / name)

    inputs = st.tuples(st.sampled_from(FILES), edits(SCRAPS | st.binary(max_size=4)))
    outcomes = fuzz.run(check, inputs, quick=100, long=4000, known=KNOWN_FILES)
    assert outcomes.keys() >= {"FunctionTask", "refused"}


def tables(model):
    texts = st.sampled_from(["/a", "..", "1G", "1.2.3G", "${A}", "separate", "allowlist", "*:0"])
    values = mostly(texts | LEAVES | st.lists(texts | LEAVES, max_size=2), VALUES)
    values |= st.dictionaries(st.sampled_from(["A", "command"]), texts | LEAVES, max_size=1)
    return st.dictionaries(st.sampled_from(list(model.model_fields)), values, max_size=1)


KNOWN_SETTINGS = [("environment", {"cpus": Spelt(n)}) for n in ("9" * 5000, "0x" + "f" * 5000)]


def test_any_harbor_settings_are_a_task_or_refused(fuzz, tmp_path):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test.sh").write_text("true")
    (tmp_path / "instruction.md").write_text("Do it.")

    def check(drawn):
        table, changes = drawn
        good = {"environment": {"docker_image": "a"}}
        given = good | ({table: good.get(table, {}) | changes} if table else changes)
        (tmp_path / "task.toml").write_text("\n".join(toml_pairs(given)))
        return outcome_of_loading(tmp_path)

    models = {
        "": settings.Settings,
        "environment": settings.Machine,
        "agent": settings.AgentSettings,
        "verifier": settings.VerifierSettings,
    }
    inputs = st.one_of(*(st.tuples(st.just(name), tables(model)) for name, model in models.items()))
    outcomes = fuzz.run(check, inputs, quick=60, long=2000, known=KNOWN_SETTINGS)
    assert outcomes.keys() == {"TerminalTask", "refused"}

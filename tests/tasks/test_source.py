import csv
import gzip
import io
import json
import subprocess
import sys
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from envserver import Row, Task, TaskSource
from envserver.tasks.source import TaskFileError

ROWS = [
    {"question": 'Say "é", twice;\n\n  then stop.', "answers": ["a, b", "it's"], "points": 2},
    {"question": "    indented", "answers": [], "points": 0.5, "note": "only here"},
]
EXPECTED = [(row["question"], row["answers"], row["points"]) for row in ROWS]
COLUMNS = ["question", "answers", "points", "note"]


def parse(row: Row) -> tuple[str, list[str], float]:
    return row.text("question"), row.texts("answers"), row.number("points")


def as_jsonl(rows) -> str:
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def as_csv(rows, delimiter=",", spell_list=json.dumps) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS, delimiter=delimiter, lineterminator="\n")
    writer.writeheader()
    writer.writerows(row | {"answers": spell_list(row["answers"])} for row in rows)
    return text.getvalue()


def as_numpy(items) -> str:
    return "[" + "\n ".join(map(repr, items)) + "]"


def as_parquet(rows) -> bytes:
    data = io.BytesIO()
    table = pyarrow.table({name: [row.get(name) for row in rows] for name in COLUMNS})
    pyarrow.parquet.write_table(table, data)
    return data.getvalue()


@pytest.fixture
def write(tmp_path):
    def write_file(name: str, content: str | bytes) -> Path:
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture
def load(write):
    def load_rows(rows, parse, **options):
        return list(TaskSource(write("tasks.jsonl", as_jsonl(rows)), **options).load(parse))

    return load_rows


SAVED_FORMS = {
    "list.json": json.dumps(ROWS, indent=2),
    "lines.jsonl": as_jsonl(ROWS),
    "lines.json": as_jsonl(ROWS),
    "no-suffix": as_jsonl(ROWS),
    "zipped.jsonl.gz": gzip.compress(as_jsonl(ROWS).encode()),
    "windows.jsonl": "\ufeff" + as_jsonl(ROWS).replace("\n", "\r\n\r\n"),
    "powershell.jsonl": as_jsonl(ROWS).encode("utf-16"),
    "joined.jsonl": "".join("\ufeff" + as_jsonl([row]) for row in ROWS),
    "upper.jsonl": as_jsonl({key.upper(): cell for key, cell in row.items()} for row in ROWS),
    "table.parquet": as_parquet(ROWS),
    "plain.csv": as_csv(ROWS),
    "ZIPPED.CSV.GZ": gzip.compress(as_csv(ROWS).encode()),
    "python-lists.csv": as_csv(ROWS, spell_list=repr),
    "numpy-lists.csv": as_csv(ROWS, spell_list=as_numpy),
    "windows.csv": "\ufeff" + as_csv(ROWS, ";").replace("\n", "\r\n"),
    "excel-hint.csv": "sep=;\n" + as_csv(ROWS, ";"),
    "tabs.tsv": as_csv(ROWS, "\t"),
    "blank-lines.csv": "\n\n" + as_csv(ROWS) + "\n,,,\n  \n",
    "header-case.csv": as_csv(ROWS).replace("question,answers", "Question ,ANSWERS"),
    "decimal-comma.csv": as_csv(ROWS, ";").replace("0.5", "0,5"),
}


@pytest.mark.parametrize("name", SAVED_FORMS)
def test_every_saved_form_gives_the_same_values_and_ids(write, load, name):
    source = TaskSource(write(name, SAVED_FORMS[name]))

    assert list(source.load(parse)) == EXPECTED
    assert list(source.load(lambda row: row.id)) == load(ROWS, lambda row: row.id)


def test_a_cell_may_exceed_the_csv_modules_limit(write):
    source = TaskSource(write("big.csv", "question\n" + "x" * 500_000))
    assert source.load(lambda row: len(row.text("question"))) == (500_000,)


def test_json_keeps_the_line_ends_inside_a_value(load):
    patch = "a\r\nb\u2028c"
    assert load([{"patch": patch}], lambda row: row.text("patch")) == [patch]


def test_null_and_blank_values_are_absent(load):
    rows = [{"a": None, "b": " ", "c": float("nan"), "Some Field": 0}]
    seen = load(rows, lambda row: (row.fields, "b" in row, "SOME-FIELD" in row))
    assert seen == [(("some_field",), False, True)]


@pytest.mark.parametrize("text", ["assert f(1)", "[x] = f(1)"])
def test_other_text_is_a_list_of_one(load, text):
    assert load([{"tests": text}], lambda row: row.texts("tests")) == [[text]]


def test_a_file_is_read_and_parsed_once(write):
    source = TaskSource(write("tasks.jsonl", as_jsonl(ROWS)))
    first = source.load(parse)
    source.path.unlink()
    assert source.load(parse) is first


def test_pyarrow_is_not_imported_for_other_files(write):
    program = (
        "import sys; from envserver import TaskSource; "
        "TaskSource(sys.argv[1]).load(str); print('pyarrow' in sys.modules)"
    )
    command = [sys.executable, "-c", program, write("tasks.csv", as_csv(ROWS))]
    assert subprocess.check_output(command, text=True) == "False\n"


def test_ids_come_from_the_file_as_strings(load):
    rows = [{"task_id": 2, "id": "other"}, {"id": "007"}, {"id": 3.0}, {"id": 0}]
    assert load(rows, lambda row: row.id) == ["2", "007", "3", "0"]


def test_a_mapped_id_wins_over_task_id(load):
    rows = [{"task_id": 1, "name": "first"}]
    assert load(rows, lambda row: row.id, columns={"id": "name"}) == ["first"]


def test_made_ids_survive_reordering_mapping_and_a_new_split(load):
    ids = load(ROWS, lambda row: row.id)
    changed = [dict(reversed(row.items())) | {"split": "test"} for row in reversed(ROWS)]

    assert len(set(ids)) == 2
    assert load(changed, lambda row: row.id, columns={"prompt": "question"}) == ids[::-1]


def test_made_ids_ignore_a_pandas_index(write, load):
    source = TaskSource(write("tasks.csv", ",question\n17,Why?\n"))
    assert list(source.load(lambda row: row.id)) == load([{"question": "Why?"}], lambda row: row.id)


def test_made_ids_and_the_holdout_never_change_between_releases(load):
    assert load([{"question": "Why?"}], lambda row: row.id) == ["e6a282b64c41e450"]
    splits = load([{"id": n} for n in range(10)], lambda row: row.split, holdout=0.4)
    assert [n for n, split in enumerate(splits) if split == "test"] == [0, 3, 4, 8, 9]


def test_mapping_renames_columns(load):
    rows = [{"Question": "q", "prompt": "p"}]
    columns = {"prompt": "QUESTION", "starter": "prompt"}
    seen = load(rows, lambda row: {name: row.text(name) for name in row.fields}, columns=columns)
    assert seen == [{"prompt": "q", "starter": "p"}]


def test_the_split_field_wins_over_the_holdout(load):
    rows = [{"id": name, "split": name} for name in ("Train", "dev", "validation", " test")]
    splits = load(rows, lambda row: row.split, holdout=0.99)
    assert splits == ["train", "validation", "validation", "test"]


def test_the_holdout_takes_its_share_and_keeps_it_as_the_file_grows(load):
    rows = [{"id": n} for n in range(2000)]
    splits = load(rows, lambda row: row.split, holdout=0.2)

    assert splits.count("test") == pytest.approx(400, abs=50)
    assert load(rows[500:600], lambda row: row.split, holdout=0.2) == splits[500:600]
    assert set(load(rows, lambda row: row.split)) == {"train"}


@pytest.mark.parametrize("holdout", [-0.1, 1, 20, float("nan")])
def test_the_holdout_is_a_share(holdout):
    with pytest.raises(TaskFileError, match="holdout must be at least 0 and less than 1"):
        TaskSource(Path("tasks.jsonl"), holdout=holdout)


BAD_FILES = {
    "empty.jsonl": ("", ": holds no rows"),
    "empty.json": ("[]", ": holds no rows"),
    "empty.csv": ("", ": holds no rows"),
    "header-only.csv": ("question,answers\n", ": holds no rows"),
    "cut.jsonl": ('{"a": 1}\n\n{"a": 2\n{"a": 3}\n', ", row 2 (line 3): is not valid JSON"),
    "comma.json": ('[\n{"a": 1},\n]', ": is not valid JSON: Expecting value: line 3"),
    "deep.json": ("[" * 100_000, ": is not valid JSON"),
    "strings.json": ('[{"a": 1}, "b"]', ", row 2: expected an object with fields, found 'b'"),
    "cut.jsonl.gz": (gzip.compress(as_jsonl(ROWS).encode())[:-12], ": is a damaged gzip file"),
    "cut.parquet": (as_parquet(ROWS)[:-20], ": is not a readable Parquet file"),
    "latin.csv": ("question\ncafé\n".encode("latin-1"), ", line 2: is not UTF-8 text"),
    "tasks.yaml": ("- question: Why?\n", ": is not a JSON, JSON Lines, Parquet, Arrow, CSV"),
    "open-quote.csv": ('a,b\n"x\ny",1\n"z,2\n', ", row 2 (line 4): is not valid CSV"),
    "unquoted.csv": ("a,b\nf(1, 2),3\n", ", row 1 (line 2): has 3 cells, but the header (a, b)"),
    "twice.csv": ("a,A\n1,2\n", ", row 1 (line 2), field 'a': two columns have this name"),
    "thousands.csv": (
        "question;answers;points\nx;y;1.500\nz;y;0,5\n",
        ", row 1 (line 2), field 'points': '1.500' is unclear",
    ),
    "same-id.json": (
        '[{"task_id": 1, "question": "a", "answers": "b", "points": 1}, {"task_id": "1"}]',
        ", row 2, field 'task_id': '1' is already the id of row 1",
    ),
    "same-row.csv": (
        "question,answers,points\nx,y,1\nx,y,1\n",
        ", row 2 (line 3), field 'id': is missing, and the row repeats",
    ),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_gets_one_line_that_says_where(write, name):
    content, message = BAD_FILES[name]
    path = write(name, content)
    with pytest.raises(TaskFileError) as raised:
        TaskSource(path).load(parse)

    assert str(raised.value).startswith(f"{path}{message}")
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "message"), [("absent.csv", "No such file"), ("", "holds no JSON")]
)
def test_a_path_that_is_no_file_is_refused(tmp_path, name, message):
    with pytest.raises(TaskFileError, match=message):
        TaskSource(tmp_path / name).load(parse)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("question", None, "is missing or empty"),
        ("question", ["a"], "expected text, found"),
        ("question", "\ud800", "holds .* which is not Unicode"),
        ("answers", ["a", None], "expected text or a list of texts, found None"),
        ("answers", '["a", "b', "starts like a list"),
        ("answers", "['a', open('b')]", "starts like a list"),
        ("points", "1,000", "expected a number"),
        ("points", "inf", "expected a number"),
        ("points", True, "expected a number"),
        ("id", [1], "expected text"),
        ("split", "tset", "expected train, validation or test, found 'tset'"),
    ],
)
def test_a_bad_value_is_named_by_file_row_and_field(write, field, value, message):
    path = write("tasks.json", json.dumps([ROWS[0], ROWS[1] | {field: value}]))
    with pytest.raises(TaskFileError, match=f"tasks.json, row 2, field '{field}': {message}"):
        TaskSource(path).load(lambda row: (parse(row), row.split))


def test_a_mapped_column_must_exist(load):
    with pytest.raises(TaskFileError, match=r"field 'prompt'.*'qestion'.*columns are question, "):
        load(ROWS, parse, columns={"prompt": "qestion"})


def test_a_validation_error_names_the_row_the_field_and_its_column(load):
    def parse_task(row: Row) -> Task:
        return Task(id=row.id, prompt=row.text("question"), level=row.number("level"))

    with pytest.raises(TaskFileError, match=r"row 2 .* 'level' \(column 'points'\): .*found 0.5"):
        load(ROWS, parse_task, columns={"level": "points"})

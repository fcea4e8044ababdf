"""Rows give the same tasks however they were saved, and `--map` reaches inside their columns."""

import bz2
import json
import lzma
import random

import openpyxl
import pyarrow
import pyarrow.feather
import pyarrow.ipc
import pytest

from envserver import TaskFileError, TaskSource
from envserver.tasks import files

ROWS = [
    {"prompt": f'Say "é {n}",\n  twice; then stop.', "tests": f"f({n}, 1)", "level": n}
    for n in (1, 2, 3)
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS).encode()
TABLE = pyarrow.Table.from_pylist(ROWS)


def seen(row):
    return row.id, row.split, row.text("prompt"), row.text("tests"), row.number("level")


def read(path, parse=seen, **options):
    return list(TaskSource(path, **options).load(parse))


@pytest.fixture
def save(tmp_path):
    def save_as(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save_as


@pytest.fixture
def clean(save):
    return read(save("clean.jsonl", LINES))


def as_csv(delimiter):
    cells = ([str(cell).replace('"', '""') for cell in row.values()] for row in ROWS)
    lines = [delimiter.join(f'"{cell}"' for cell in each) for each in cells]
    return "\n".join([delimiter.join(ROWS[0]), *lines])


def as_arrow(table):
    with pyarrow.ipc.new_stream(sink := pyarrow.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


SAVED = {
    "title.csv": "My tasks\n" + as_csv(","),
    "padded-title.csv": "My tasks,,\nExported on 2024-05-01,,\n,,\n" + as_csv(","),
    "comma-in-title.csv": "Tasks, second draft\n\n" + as_csv(";"),
    "t.jsonl.zst": pyarrow.compress(LINES, "zstd", asbytes=True),
    "t.jsonl.lz4": pyarrow.compress(LINES, "lz4", asbytes=True),
    "t.jsonl.xz": lzma.compress(LINES),
    "t.csv.bz2": bz2.compress(as_csv(",").encode()),
    "t.arrow": as_arrow(TABLE),
    "data.json": json.dumps({"data": ROWS}),
    "described.json": json.dumps({"version": "1", "tags": ["a"], "rows": ROWS, "n": 3}, indent=1),
}


@pytest.mark.parametrize("name", SAVED)
def test_it_gives_the_same_tasks_as_a_clean_file(save, clean, name):
    assert read(path := save(f"set/{name}", SAVED[name])) == clean
    assert read(path.parent) == clean


def test_a_workbook_gives_the_same_tasks(tmp_path, clean):
    book = openpyxl.Workbook()
    for cells in (["My tasks"], [], list(ROWS[0]), *(list(row.values()) for row in ROWS)):
        book.active.append(cells)
    book.save(tmp_path / "t.xlsx")
    assert read(tmp_path / "t.xlsx") == clean

    sheet = book.create_sheet("Test")
    for cells in (list(ROWS[0]), ["a", "b", 1], ["a", "b" * 40_000, 1]):
        sheet.append(cells)
    book.save(tmp_path / "t.xlsx")
    source = TaskSource(tmp_path / "t.xlsx", reports_left_out=True)
    assert [task[1] for task in source.load(seen)] == ["train"] * 3 + ["test"]
    assert "Excel has cut" in "".join(source.left_out.values())


def test_a_feather_file_gives_the_same_tasks(tmp_path, clean):
    pyarrow.feather.write_feather(TABLE, tmp_path / "t.feather")
    assert read(tmp_path / "t.feather") == clean


def test_what_save_to_disk_writes_gives_the_same_tasks(tmp_path, clean, caplog):
    datasets = pytest.importorskip("datasets")
    datasets.Dataset(TABLE).save_to_disk(tmp_path / "one", num_shards=2)
    datasets.load_from_disk(tmp_path / "one").map(lambda row: {"level": 9})  # leaves a cache
    assert read(tmp_path / "one") == clean

    names = ("train", "test", "test_hard")
    splits = {
        name: datasets.Dataset.from_list([row]) for name, row in zip(names, ROWS, strict=True)
    }
    datasets.DatasetDict(splits).save_to_disk(tmp_path / "several")
    expected = [(task[0], name, *task[2:]) for task, name in zip(clean, names, strict=True)]
    assert sorted(read(tmp_path / "several")) == sorted(expected)
    assert "Skipped" not in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.xlsx", "a,b", "is not a readable .xlsx workbook"),
        ("t.arrow", SAVED["t.arrow"][:-60], "is not a readable Arrow file"),
        ("t.jsonl.zst", SAVED["t.jsonl.zst"][:-9], "is a damaged zstd file"),
        ("t.json", json.dumps({"data": ROWS, "test": ROWS}), "a second list of rows, 'test'"),
        ("t.json", f'{{"a": {"9" * 100_001}}}', "over 100000 digits"),
    ],
    ids=range(5),
)
def test_the_cause_is_named(save, name, content, message):
    with pytest.raises(TaskFileError, match=message):
        read(save(name, content))


@pytest.mark.parametrize("rows", [[{"id": 1, "data": ROWS}], [{"data": ROWS}, {"data": [{}]}]])
def test_a_row_may_have_a_list_called_data(save, rows):
    path = save("t.json", "\n".join(map(json.dumps, rows)))
    assert read(path, lambda row: row.nested("data")) == [row["data"] for row in rows]


def test_json_is_read_alike_wherever_its_pieces_end(save, monkeypatch):
    dice = random.Random(0)
    values = [-1.5e300, True, None, float("-inf"), '\\"é😀\n', 12345, [], {"a": [{}]}]
    rows = [{"id": n, "v": dice.choices(values, k=4)} for n in range(12)]
    lines = [json.dumps(row, ensure_ascii=row["id"] % 2) for row in rows]
    texts = ["\n".join(lines), f"[{','.join(lines)}]", "\n".join(['{"cut": "a', *lines])]
    for size in range(4, 60):
        monkeypatch.setattr(files, "_PIECE_BYTES", size)
        for text in texts:
            records = [each for each in files.read_records(save("t.json", text)) if each.cells]
            assert [each.cells for each in records] == rows
            assert [text.encode()[r.offset :][: r.size].decode() for r in records] == lines


def test_long_integers_and_nan_are_read(save):
    nested = f'{{"n": [-{"7" * 9000}], "x": NaN}}'
    path = save("t.jsonl", f'{{"plain": {nested}, "text": {json.dumps(nested)}}}')
    ((plain, text),) = read(path, lambda row: (row.nested("plain"), row.nested("text")))
    assert plain["n"] == text["n"] == [-7 * (10**9000 - 1) // 9]
    assert repr(plain) == repr(text) == nested.replace('"', "'").replace("NaN", "nan")


NESTED = {
    "prompt": [{"role": "system", "content": "s"}, {"role": "user", "content": "p"}],
    "reward_model": json.dumps({"Ground Truth": "t", "style": "rule"}),
    "extra_info": {"index": 7, "split": "test", "levels": [1, 2]},
}
PATHS = {
    "prompt": "prompt[-1].content",
    "tests": "reward_model.ground_truth",
    "id": "extra_info.index",
    "split": "extra_info.split",
    "level": "extra_info.levels.1",
}


def test_map_reaches_nested_fields(save):
    path = save("t.jsonl", json.dumps(NESTED))
    assert read(path, columns=PATHS) == [("7", "test", "p", "t", 2)]
    with pytest.raises(TaskFileError, match=r"no row has the column 'extra_info\.level'"):
        read(path, columns=PATHS | {"level": "extra_info.level"})


def test_tests_beside_a_mapped_field_are_not_dropped_in_silence(save):
    path = save("t.jsonl", json.dumps(NESTED | {"tests": {"public": "a", "private": "b"}}))
    columns = PATHS | {"tests": "tests.public", "ignore": "reward_model"}
    with pytest.raises(TaskFileError, match=r"nothing reads its column 'tests\.private'"):
        read(path, columns=columns)
    assert read(path, columns=columns | {"ignore": "reward_model,tests.private"})[0][3] == "a"

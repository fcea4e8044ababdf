"""`--tasks hf://...`, from a stand-in Hub."""

import io
import json
import subprocess
import sys

import pyarrow.parquet
import pytest

from tests.command_line import variables
from tests.hub.stand_in_hub import Repository

pytestmark = pytest.mark.slow


def rows(*ids):
    task = {"prompt": "Double n.", "tests": "assert f(1) == 2", "solution": "def f(n): return 2*n"}
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([{"id": n, **task} for n in ids]), file)
    return file.getvalue()


@pytest.fixture(autouse=True)
def data_set(hub):
    hub.repositories["me/tasks"] = Repository(
        files={
            "README.md": b"",
            "full/train-00000-of-00002.parquet": rows("a"),
            "full/train-00001-of-00002.parquet": rows("b"),
            "full/test-00000-of-00001.parquet": rows("c"),
            "full/prompt-00000-of-00001.parquet": rows("d"),
            "small/train-00000-of-00001.parquet": rows(*"efghijkl"),
        }
    )


def played(envserver, source, *options):
    result = envserver("run", "coding", "--policy=noop", "--json", "--tasks", source, *options)
    assert result.returncode == 0, result.stderr
    return "".join(sorted(each["task_id"] for each in json.loads(result.stdout)["outcomes"]))


def test_shards_are_joined_and_splits_come_from_their_names(envserver, hub):
    assert played(envserver, "hf://datasets/me/tasks/full") == "ab"
    assert played(envserver, "hf://me/tasks@main/full/test-00000-of-00001.parquet") == "c"
    assert 0 < len(played(envserver, "hf://datasets/me/tasks/small", "--holdout=0.5")) < 8
    hub.url = "http://127.0.0.1:0"  # it is away, and the cache serves
    assert played(envserver, "hf://datasets/me/tasks/full/", "--split=test") == "c"


@pytest.mark.parametrize(
    ("source", "token", "message"),
    [
        ("hf://datasets/me/tasks", {}, "several subsets; add one to the path: full, small"),
        ("hf://datasets/me/tasks/absent", {}, "holds no JSON"),
        ("hf://datasets/me/tasks/full", {"HF_TOKEN": ""}, "private or gated"),
        ("hf://tasks", {}, "write hf://datasets/OWNER/NAME"),
    ],
)
def test_what_cannot_be_read_is_explained(envserver, source, token, message):
    assert message in envserver("check", "coding", "--tasks", source, **token).stderr


def test_a_private_server_takes_one_too(hub, tmp_path):
    program = (
        "from envserver_client import *; print(CodingEnv(tasks='hf://me/tasks/full').splits())"
    )
    environment = variables(tmp_path / "data", **hub.variables())
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed == "['train', 'test', 'prompt']\n"

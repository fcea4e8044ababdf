"""Folders and buckets behave alike, and say what is wrong."""

import asyncio
import http.server
import os
import subprocess
import sys
import threading

import pytest

from envserver.lake import LakeError
from envserver.lake.store.files import Store
from envserver.lake.store.parquet import damage_in
from envserver.lake.store.segments import Segment
from envserver.storage import buckets
from envserver.storage.filesystem import READ_AHEAD_BYTES, ReadOnlyFiles
from envserver.storage.objects import ObjectStore


class TrialError(Exception):
    pass


def store_at(location):
    return ObjectStore(str(location), "the trial", TrialError)


@pytest.fixture(params=["folder", pytest.param("bucket", marks=pytest.mark.slow)])
def store(request, tmp_path):
    is_folder = request.param == "folder"
    store = store_at(tmp_path / "é #1 100%" if is_folder else request.getfixturevalue("bucket"))
    store.make_private()
    return store


@pytest.fixture
def refusing_service(monkeypatch):
    """It says that every object exists, and gives none. Yields the headers of its requests."""
    seen = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            self.send_header("Content-Length", "1000")
            self.send_header("Last-Modified", self.date_time_string())
            self.send_header("ETag", '"1"')
            self.send_header("x-amz-bucket-region", "eu-north-1")
            self.end_headers()

        def do_GET(self):
            seen.append(self.headers)
            self.send_response(403)
            self.end_headers()
            self.wfile.write(f"<Error><Code>ExpiredToken</Code>{self.headers}</Error>".encode())

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}"
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        monkeypatch.setattr(buckets, "AMAZON", url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("AWS_METADATA_ENDPOINT", url)
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "key")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
        yield seen
        server.shutdown()


async def test_of_several_that_create_an_object_at_once_one_succeeds(store):
    # SeaweedFS makes each rival wait longer than the last, so eight come near our time limit.
    rivals = range(8 if store.is_local else 4)
    created = await asyncio.gather(*(store.create("a/b", bytes([n])) for n in rivals))
    assert created.count(True) == 1
    assert store.read("a/b") == bytes([created.index(True)])


async def test_a_file_is_published_listed_read_in_parts_and_deleted(store, tmp_path):
    (source := tmp_path / "source").write_bytes(content := os.urandom(3 * READ_AHEAD_BYTES))
    for path in ("a/day=1/x", "a/day=1/x", "ab/y"):
        store.publish(source, path)
        store.flush(path)
    assert source.stat().st_nlink == (3 if store.is_local else 1)
    for listing in (store.list_folder("a"), await store.list_folder_async("a")):
        assert {path: info.size for path, info in listing.items()} == {"a/day=1/x": len(content)}
    with ReadOnlyFiles(store).open("a/day=1/x") as file:
        for start in (len(content) - 5, 7, READ_AHEAD_BYTES):
            file.seek(start)
            assert file.read(100) == content[start : start + 100]
    for _ in range(2):
        store.delete("a/day=1/x")
    assert (store.list_folder("a"), await store.get("a/day=1/x")) == ({}, None)
    with pytest.raises(FileNotFoundError):
        store.info("a/day=1/x")


def test_reading_a_folder_that_is_missing_does_not_make_it(tmp_path):
    store = store_at(tmp_path / "missing")
    assert store.list_folder("a") == {}
    with pytest.raises(FileNotFoundError):
        store.read("a/b")
    assert not list(tmp_path.iterdir())


def test_a_refusal_shows_its_code_and_no_token(refusing_service, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "my-token")
    with pytest.raises(TrialError, match=r"read the trial s3://b/p.*403.*ExpiredToken") as raised:
        store_at("s3://b/p").read("a")
    assert refusing_service[0]["x-amz-security-token"] == "my-token"
    assert "my-token" not in str(raised.value)


def test_a_refusal_in_the_middle_of_a_file_is_not_taken_for_damage(refusing_service):
    with pytest.raises(LakeError, match=r"^Cannot read the lake.*ExpiredToken"):
        damage_in(Store("s3://b/p"), Segment("20260101-segment"), "records")


def test_keys_come_from_a_profile_and_are_named_if_missing(refusing_service, monkeypatch, tmp_path):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(TrialError, match="AWS_ACCESS_KEY_ID"):
        store_at("s3://b").read("a")
    (file := tmp_path / "keys").write_text("[lab]\naws_access_key_id=K\naws_secret_access_key=%S")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file))
    monkeypatch.setenv("AWS_PROFILE", "lab")
    with pytest.raises(TrialError, match=r"ExpiredToken\)$"):
        store_at("s3://b").read("a")
    assert "Credential=K/" in refusing_service[-1]["Authorization"]


def test_amazon_is_asked_for_the_region_only_if_nothing_else_says(refusing_service, monkeypatch):
    assert buckets.settings_of("b")["region"] == "us-east-1"
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert buckets.settings_of("b")["region"] == "eu-north-1"
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-3")
    assert buckets.settings_of("b")["region"] == "eu-west-3"


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:99999"),
        ("AWS_ENDPOINT_URL", "ftp://127.0.0.1"),
        ("AWS_ENDPOINT_URL", "http://"),
        ("AWS_ACCESS_KEY_ID", "key\n"),
    ],
)
def test_a_variable_that_cannot_be_sent_is_named(refusing_service, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(TrialError, match=variable):
        store_at("s3://b").read("a")


def test_after_a_fork_a_folder_is_read_and_a_bucket_says_what_to_do(refusing_service, tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/odd\nname").write_text("content")
    program = """
import os, signal
from envserver.storage.objects import ObjectStore
folder, bucket = (ObjectStore(each, "it", SystemExit) for each in (os.getcwd(), "s3://b"))
folder.list_folder("a"), bucket.info("a")
if not os.fork():
    signal.alarm(60)
    print(*map(folder.read, folder.list_folder("a")))
    bucket.info("a")
os.wait()
"""
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert result.stdout == b"b'content'\n"
    assert b"`spawn`" in result.stderr


def test_choosing_a_lake_loads_neither_arrow_nor_duckdb(tmp_path):
    program = (
        "import sys, pathlib; from envserver.lake.location import settle_on;"
        "settle_on(pathlib.Path('data'), 'lake'); print({'pyarrow', 'duckdb'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path) == b"set()\n"
    assert (tmp_path / "lake/format.json").exists()

"""Input far over a limit is refused by that limit's name, with little memory and CPU time."""

import contextlib
import functools
import gzip
import http.client
import io
import json
import lzma
import socket
import struct
import subprocess
import sys
import tarfile
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pyarrow
import pyarrow.parquet
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from envserver.sandbox.images.image import architecture
from envserver.sandbox.limits import MIB
from tests.command_line import served
from tests.fuzz.capped import cap
from tests.images.making import digest, entry, layer

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
ZSTD = functools.partial(pyarrow.compress, codec="zstd", asbytes=True)


def bomb(compress=gzip.compress, start=b"", piece=bytes(MIB)):
    """4 GiB, as streams that follow one another."""
    return compress(start) + compress(piece) * 4096


def header(kind, size):
    info = tarfile.TarInfo("a")
    info.type, info.size = kind, size
    return info.tobuf(tarfile.GNU_FORMAT)


def saved_image(count):
    configuration = {"architecture": architecture(), "rootfs": {"diff_ids": [digest(b"")] * count}}
    manifest = [{"Config": "config", "Layers": []}]
    documents = {"config": configuration, "manifest.json": manifest}
    return layer(*(entry(name, content=json.dumps(d).encode()) for name, d in documents.items()))


def with_global_headers():
    shared = tarfile.TarInfo.create_pax_global_header(dict.fromkeys(map(str, range(50_000)), ""))
    return shared + header(tarfile.REGTYPE, 0) * 4000


def parquet_of_empty_rows():
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"prompt": pyarrow.nulls(10**7)}), file)
    return file.getvalue()


def dockerfile(text):
    return lambda: f"FROM scratch\n{text}".encode()


def row(**fields):
    return lambda: json.dumps({"prompt": "a", "tests": "f()"} | fields).encode()


IMAGE_SIZE = "larger than 16 MiB (--max-mb)"
HEADERS = "headers are over 1048576 bytes"
UNPACKED_SIZE = "unpacks to over 64 MiB and over 200 times its size"
DEEP = "[" * 10**5
# The file's name tells `capped.py` how to read it.
FILES = {
    "gzip bomb": ("image", bomb, IMAGE_SIZE),
    "xz bomb": ("image", lambda: bomb(functools.partial(lzma.compress, preset=0)), IMAGE_SIZE),
    "zstd bomb": ("image", lambda: bomb(ZSTD), IMAGE_SIZE),
    "empty files": ("image", lambda: header(tarfile.REGTYPE, 0) * 30_000, IMAGE_SIZE),
    "long name": ("image", lambda: header(tarfile.GNUTYPE_LONGNAME, 2**32), HEADERS),
    "long header": ("image", lambda: header(tarfile.XHDTYPE, 2**32), HEADERS),
    "global headers": ("image", with_global_headers, "over 100 global headers"),
    "long path": ("image", lambda: layer(entry("a/" * 400_000)), "over 3072 bytes"),
    "deep path": ("image", lambda: layer(entry("a/" * 1500)), "over 128 folders"),
    "layers": ("image", lambda: saved_image(50_000), "at most 128 items"),
    "manifest": ("image", lambda: saved_image(200_000), "over 8388608 bytes"),
    "Dockerfile": ("Dockerfile", dockerfile("ENV a=b\n" * 10**6), "limit of 1048576 bytes"),
    "long line": ("Dockerfile", dockerfile("RUN " + "--a " * 250_000), "over 65535 characters"),
    "doubling": ("Dockerfile", dockerfile("ENV A=a\n" + "ENV A=$A$A\n" * 64), "over 65535"),
    "repeating": (
        "Dockerfile",
        dockerfile(f"ENV A={'a' * 60_000}\nENV B={'$A' * 30_000}"),
        "65535",
    ),
    "open brackets": ("Dockerfile", dockerfile("ADD a\nRUN " + "(" * 65_000), "ADD"),
    "gzipped tasks": ("tasks.jsonl.gz", lambda: bomb(piece=b" " * MIB), UNPACKED_SIZE),
    "Parquet rows": ("tasks.parquet", parquet_of_empty_rows, UNPACKED_SIZE),
    "deep JSON": ("tasks.json", DEEP.encode, "recursion depth"),
    "deep TOML": ("tasks.toml", f"tasks = {DEEP}".encode, "recursion depth"),
    "deep cell": ("tasks.jsonl", row(id="a", tests=DEEP), "starts like a list, but is not one"),
    "deep Python": ("tasks.jsonl", row(tests="(" * 10**6), "too many nested"),
    "long id": ("tasks.jsonl", row(id="a" * 10**7), "at most 1024 characters"),
}


@pytest.fixture(scope="module")
def read_capped():
    command = [sys.executable, "-m", "tests.fuzz.capped"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, text=True, **pipes) as process:

        def read_capped(path):
            print(path, file=process.stdin, flush=True)
            return process.stdout.readline()

        yield read_capped


@pytest.mark.parametrize("case", FILES)
def test_a_file_over_a_limit_is_refused(read_capped, tmp_path, case):
    name, make, words = FILES[case]
    (tmp_path / name).write_bytes(make())
    report = read_capped(tmp_path / name)
    assert report.startswith("Refused: ")
    assert words in report


@pytest.fixture(scope="module")
def capped_server(tmp_path_factory):
    with served(tmp_path_factory.mktemp("capped"), "coding") as process:
        cap(process.pid)
        yield process.url


@pytest.fixture
def url(capped_server):
    yield capped_server
    assert httpx.get(f"{capped_server}/health", trust_env=False).status_code == 200


def flood(url, start, piece):
    """Sends up to 4 GiB, until the server answers. Gives the answer's status and text."""
    address = urlsplit(url)
    with socket.create_connection((address.hostname, address.port)) as connection:
        connection.sendall(start.replace(b"HOST", address.netloc.encode()))
        with contextlib.suppress(ConnectionError):
            for _ in range(4096):
                with contextlib.suppress(BlockingIOError):
                    connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
                    break
                connection.sendall(piece)
        with contextlib.closing(http.client.HTTPResponse(connection)) as response:
            response.begin()
            return response.status, response.read1().decode()


@pytest.mark.parametrize("path", [b"/reset", b"/mcp", b"/num_tasks"])
def test_an_endless_body_is_refused(url, path):
    start = b"POST %b HTTP/1.1\r\nHost: HOST\r\nTransfer-Encoding: chunked\r\n\r\n" % path
    _, text = flood(url, start, b"%x\r\n%b\r\n" % (MIB, b" " * MIB))
    assert "16 MiB (message_mb)" in text


@pytest.mark.parametrize("start", [b"GET /", b"GET / HTTP/1.1\r\nHost: HOST\r\nA: "])
def test_an_endless_address_or_header_is_refused(url, start):
    status, text = flood(url, start, b"a" * MIB)
    assert status == 400
    assert "over the limit of 64 KiB" in text


def reset(**data):
    return lambda: json.dumps({"type": "reset", "data": data})


MESSAGES = {
    "size": (lambda: " " * (40 * MIB), "16 MiB (message_mb)"),
    "nesting": (lambda: "[" * (15 * MIB), "recursion limit"),
    "digits": (lambda: "9" * (15 * MIB), "number out of range"),
    "keys": (lambda: json.dumps(dict.fromkeys(range(300_000))), "300000 keys"),
    "task_id": (reset(task_id="a" * 10**7), "at most 1024 characters"),
    "resume_key": (reset(resume_key="a" * 10**7), "at most 255 characters"),
}


@pytest.fixture
def websocket(url):
    with connect(f"{url.replace('http', 'ws')}/ws", proxy=None) as websocket:
        yield websocket


@pytest.mark.parametrize("case", MESSAGES)
def test_a_message_over_a_limit_is_refused(websocket, case):
    make, words = MESSAGES[case]
    websocket.send(make())
    assert words in json.loads(websocket.recv())["data"]["message"]


def test_a_frame_of_a_terabyte_is_refused_by_its_header(websocket):
    masked_text_frame = struct.pack("!BBQI", 0x81, 0xFF, 2**40, 0)
    websocket.socket.sendall(masked_text_frame)
    with pytest.raises(ConnectionClosed, match=f"limit of {64 * MIB} bytes"):
        websocket.recv()

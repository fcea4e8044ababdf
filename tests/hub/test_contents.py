"""Secrets are found in compressed files, and programs stay executable."""

import bz2
import gzip
import io
import lzma
import re
import subprocess
import zipfile

import pyarrow
import pyarrow.parquet
import pytest

from envserver.environment.loading import load_environment
from envserver_hub import archives
from envserver_hub.contents import refuse_secrets
from envserver_hub.errors import PushError
from envserver_hub.space import Plan, write_space

SECRET = "canary-that-must-stay-here"


def zipped(content, name="notes"):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return packed.getvalue()


def as_parquet(content):
    table = pyarrow.table({"rows": [[{"text": content.decode()}]]})
    pyarrow.parquet.write_table(table, packed := io.BytesIO(), compression="gzip")
    return packed.getvalue()


PACKERS = {
    "a.tar.gz": gzip.compress,
    "a.bz2": bz2.compress,
    "a.xz": lzma.compress,
    "a.jsonl.zst": lambda content: pyarrow.compress(content, "zstd", asbytes=True),
    "a.xlsx": zipped,
    "a.whl": zipped,
    "a.zip": lambda content: zipped(gzip.compress(content), "inner.gz"),
    "a.parquet": as_parquet,
}


@pytest.mark.parametrize("name", PACKERS)
def test_a_secret_in_a_compressed_file_stops_it(tmp_path, name):
    (tmp_path / "broken.gz").write_bytes(b"not compressed at all")
    (tmp_path / name).write_bytes(PACKERS[name](b"nothing to hide " * 500))
    refuse_secrets(tmp_path, [SECRET], tmp_path)
    filler = "canary that must stay here " * 300
    (tmp_path / name).write_bytes(PACKERS[name](f"{filler}{SECRET}{filler}".encode()))
    with pytest.raises(PushError, match=f"{name} holds a token"):
        refuse_secrets(tmp_path, [SECRET], tmp_path)


def test_a_secret_is_found_where_two_pieces_meet(tmp_path):
    (tmp_path / "large").write_bytes(bytes(archives.CHUNK_BYTES - 5) + SECRET.encode())
    with pytest.raises(PushError, match="large holds a token"):
        refuse_secrets(tmp_path, [SECRET], tmp_path / "elsewhere")


def test_the_build_restores_modes_and_lifts_no_quota(folder, tmp_path):
    (folder / "a tool's script").touch(0o755)
    space = tmp_path / "space"
    write_space(load_environment(str(folder)), space, Plan("me/env", False, tmp_path, []), print)
    script, dockerfile = space / "environment/a tool's script", (space / "Dockerfile").read_text()
    script.chmod(0o644)
    subprocess.run(re.search("^RUN (.*chmod.*)", dockerfile, re.M)[1], shell=True, cwd=space)
    modes = [file.stat().st_mode & 0o777 for file in (script, script.with_name("README.md"))]
    assert modes == [0o755, 0o644]
    assert "client_" not in dockerfile

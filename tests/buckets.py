"""Fixtures for a real S3 store: SeaweedFS, on loopback."""

import contextlib
import json
import socket
import subprocess

import httpx
import pytest

from tests.leftovers import wait_for
from tests.programs import need_program

KEYS = {"accessKey": "tester", "secretKey": "a-secret-of-the-test"}
SERVICES = ("master", "volume", "filer", "s3")


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


@pytest.fixture(scope="session")
def s3_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("seaweed")


@pytest.fixture(scope="session")
def s3_endpoint(s3_folder):
    folder = s3_folder
    user = {"name": "tester", "credentials": [KEYS], "actions": ["Admin"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    names = [f"-{service}.port{kind}" for service in SERVICES for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [need_program("weed", "seaweedfs, of conda-forge"), "server", "-s3", f"-dir={folder}"]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-s3.config={folder}/users.json"]
    command += ["-master.volumeSizeLimitMB=16", "-volume.max=32", "-master.telemetry=false"]
    command += ["-s3.port.iceberg=0"]
    command += [f"-{each}.localSocket={folder}/{each}" for each in ("filer", "s3")]
    command += [f"{name}={port}" for name, port in ports.items()]
    url = f"http://127.0.0.1:{ports['-s3.port']}"

    def answers():
        assert store.poll() is None, (folder / "log").read_text()[-2000:]
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(url, trust_env=False)

    with open(folder / "log", "w") as log, subprocess.Popen(command, stderr=log) as store:
        try:
            wait_for(answers, within_s=120)
            yield url
        finally:
            store.kill()


@pytest.fixture
def s3_files(s3_endpoint, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", s3_endpoint)  # obstore ignores the line above
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEYS["accessKey"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", KEYS["secretKey"])
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    import pyarrow.fs

    options = {"region": "us-east-1", "allow_bucket_creation": True}
    return pyarrow.fs.S3FileSystem(endpoint_override=s3_endpoint, **options)


@pytest.fixture
def bucket(s3_files, s3_folder, tmp_path):
    def takes_data():
        with contextlib.suppress(OSError):
            with s3_files.open_output_stream("bucket/ready") as file:
                file.write(bytes(100_000))
            return True

    def has_its_volumes():
        log = (s3_folder / "log").read_text()
        return "join back" not in log.rpartition("Created Volume")[2]

    # The first write makes it add volumes. For those 15 seconds, it delays or refuses others.
    s3_files.create_dir("bucket")
    wait_for(takes_data, within_s=120)
    wait_for(has_its_volumes, within_s=120)
    return f"s3://bucket/{tmp_path.name}"

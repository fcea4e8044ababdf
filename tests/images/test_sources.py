"""Importing from a real registry and a real engine, both the test's own."""

import contextlib
import gzip
import json
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from envserver.sandbox.engine import connect_engine
from envserver.sandbox.errors import ImageError, SandboxError
from envserver.sandbox.images.image import architecture
from envserver.sandbox.images.importing import export_image, import_image
from tests.images.making import busybox_layer, contents, digest, entry, layer, write_layout
from tests.leftovers import wait_for
from tests.programs import need_program

# The user "me", with the bcrypt hash of "secret".
PASSWORDS = "me:$2b$04$Y8GQl9VIHx4mY30VYwSI.Opn5K3vPuodHbDBpa/zj7m4vo4WUQzmW\n"


@contextlib.contextmanager
def registry(folder, **more):
    """Gives its host and port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    storage = {"filesystem": {"rootdirectory": str(folder / "registry")}}
    settings = {"version": "0.1", "storage": storage, "http": {"addr": address}, **more}
    (folder / "registry.yml").write_text(json.dumps(settings))
    command = [need_program("docker-registry"), "serve", folder / "registry.yml"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:

        def is_up():
            with contextlib.suppress(httpx.TransportError):
                return httpx.get(f"http://{address}/v2/", trust_env=False)

        try:
            wait_for(is_up)
            yield address
        finally:
            process.kill()


def push(address, name, layouts, auth=None):
    """As an index, with one image for each architecture. Gives its digest."""
    with httpx.Client(base_url=f"http://{address}/v2/{name}", trust_env=False, auth=auth) as client:

        def put_manifest(reference, content):
            headers = {"Content-Type": json.loads(content)["mediaType"]}
            client.put(
                f"/manifests/{reference}", content=content, headers=headers
            ).raise_for_status()

        listed = []
        for platform, layout in layouts.items():
            for blob in layout.glob("blobs/sha256/*"):
                location = client.post("/blobs/uploads/").headers["Location"]
                client.put(f"{location}&digest=sha256:{blob.name}", content=blob.read_bytes())
            (manifest,) = json.loads((layout / "index.json").read_text())["manifests"]
            content = (layout / "blobs/sha256" / manifest["digest"][7:]).read_bytes()
            put_manifest(manifest["digest"], content)
            listed.append({**manifest, "platform": {"os": "linux", "architecture": platform}})
        kind = "application/vnd.oci.image.index.v1+json"
        index = json.dumps({"schemaVersion": 2, "mediaType": kind, "manifests": listed}).encode()
        put_manifest("v1", index)
    return digest(index)


@pytest.fixture
def layouts(tmp_path):
    return {
        name: write_layout(
            tmp_path / name,
            busybox_layer(),
            layer(entry("for", content=name.encode())),
            platform=name,
        )
        for name in ("s390x", architecture())
    }


async def test_an_image_is_pulled_by_tag_or_digest(store, layouts, run_in, tmp_path):
    with registry(tmp_path) as address:
        index = push(address, "team/tool", layouts)
        image = import_image(store, f"{address}/team/tool:v1", "tool")
        assert import_image(store, f"{address}/team/tool@{index}", "again") == image
        with pytest.raises(ImageError, match=r"404 for v2 of team/tool\. Check the name"):
            import_image(store, f"{address}/team/tool:v2", "tool")
    assert await run_in(image, "cat /for") == architecture()
    with pytest.raises(ImageError, match=f"Could not pull .* from {address}"):
        import_image(store, f"{address}/team/tool:v1", "tool")


def test_a_layer_that_the_registry_has_spoilt_is_refused(store, layouts, tmp_path):
    with registry(tmp_path) as address:
        push(address, "tool", layouts)
        largest = max(tmp_path.glob("registry/**/data"), key=lambda file: file.stat().st_size)
        largest.write_bytes(gzip.compress(layer(entry("other"))))
        with pytest.raises(ImageError, match="wrong digest"):
            import_image(store, f"{address}/tool:v1", "tool")
    assert set(contents(store)) == {"format"}


def test_the_credentials_of_docker_login_are_used(store, layouts, tmp_path, monkeypatch):
    (tmp_path / "passwords").write_text(PASSWORDS)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    (tmp_path / "config.json").write_text("{}")
    auth = {"htpasswd": {"realm": "test", "path": str(tmp_path / "passwords")}}
    with registry(tmp_path, auth=auth) as address:
        push(address, "tool", layouts, ("me", "secret"))
        with pytest.raises(ImageError, match=f"401 .* `docker login {address}`"):
            import_image(store, f"{address}/tool:v1", "tool")
        logins = {"auths": {address: {"auth": "bWU6c2VjcmV0"}}}
        (tmp_path / "config.json").write_text(json.dumps(logins))
        assert len(import_image(store, f"{address}/tool:v1", "tool").layers) == 2
    assert not any(b"secret" in file.read_bytes() for file in store.folder.glob("[in]*/*"))


def test_a_token_is_fetched_and_kept_from_other_hosts(store, layouts, tmp_path):
    """A stand-in for Docker Hub's front, which asks for a token and redirects to its storage."""
    seen = []

    class Front(BaseHTTPRequestHandler):
        def do_GET(self):
            authorization, port = self.headers["Authorization"], self.server.server_port
            if self.path.startswith("/token?"):
                self.answer(200, {}, b'{"token": "t"}')
            elif self.headers["Host"].startswith("localhost"):
                seen.append(authorization)
                self.answer(307, {"Location": f"http://{address}{self.path}"})
            elif authorization == "Bearer t":
                self.answer(307, {"Location": f"http://localhost:{port}{self.path}"})
            else:
                realm = f'Bearer realm="http://127.0.0.1:{port}/token",service="front"'
                self.answer(401, {"WWW-Authenticate": realm})

        def answer(self, status, headers, body=b""):
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

    with registry(tmp_path) as address, ThreadingHTTPServer(("127.0.0.1", 0), Front) as front:
        push(address, "tool", layouts)
        threading.Thread(target=front.serve_forever, daemon=True).start()
        try:
            assert import_image(store, f"127.0.0.1:{front.server_port}/tool:v1", "tool").layers
        finally:
            front.shutdown()
    assert set(seen) == {None}


@pytest.mark.slow
def test_an_image_goes_to_an_engine_and_comes_back_the_same(store, add, provide, tmp_path):
    image = add("a", busybox_layer(), layer(entry("b")), Env=["A=b"], User="app", WorkingDir="/w")
    export_image(store, "a", tmp_path / "a.tar")
    with provide("docker"), connect_engine() as engine:
        list(engine.load_image((tmp_path / "a.tar").read_bytes()))
        engine.tag(f"envserver:{image.digest[7:39]}", "mine", "1")
        for tar in image.layers:
            tar.unlink()
        assert import_image(store, "docker-daemon:mine:1", "b") == image
        assert all(tar.exists() for tar in image.layers)
        with pytest.raises(ImageError, match="Could not get absent from the Docker engine"):
            import_image(store, "docker-daemon:absent", "b")


def test_an_absent_engine_is_named(store, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    with pytest.raises(SandboxError, match=r"No Docker engine .*apt install docker\.io"):
        import_image(store, "docker-daemon:a", "a")

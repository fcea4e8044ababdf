"""A stand-in for the Hugging Face Hub, with the routes that `huggingface_hub` calls.

Large files come by LFS. The real Hub prefers Xet, which this does not speak.
"""

import base64
import contextlib
import hashlib
import json
import socket
import subprocess
import threading
from dataclasses import dataclass, field

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse

from tests.hub.stand_in_space import RunningSpace
from tests.leftovers import wait_for

TOKEN = "hf_" + "a" * 34
LARGE_BYTES = 1024 * 1024


@dataclass
class Repository:
    private: bool = True
    visibility: str | None = None
    """If it is neither private nor public."""
    files: dict = field(default_factory=lambda: {".gitattributes": b""})
    variables: dict = field(default_factory=dict)
    secrets: dict = field(default_factory=dict)

    @property
    def sha(self):
        return hashlib.sha1(repr(sorted(self.files.items())).encode()).hexdigest()

    def write(self, folder):
        for path, content in self.files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)


class Hub:
    def __init__(self, folder, build, stack):
        self.repositories = {}
        self.spaces = {}
        self.large_files = {}
        self.failures = {}
        """For a part of a path: the status with which it is answered."""
        self._folder, self._build, self._stack = folder, build, stack
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = uvicorn.Server(uvicorn.Config(_app(self), log_level="error"))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        wait_for(lambda: server.started)

    def variables(self, token=TOKEN):
        """For a process that is to use it."""
        return {
            "HF_ENDPOINT": self.url,
            "HF_TOKEN": token,
            "HF_HOME": str(self._folder / "home"),
            "HF_HUB_CACHE": str(self._folder / "cache"),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_XET": "1",
            # Or `push` would build the Space on the machine's own engine.
            "DOCKER_HOST": f"unix://{self._folder}/no-engine",
        }

    def git_folder(self, repository):
        if not (folder := self._folder / "git" / repository.sha).exists():
            repository.write(folder)
            git = ["git", "-C", folder, "-c", "user.name=me", "-c", "user.email=me@localhost"]
            for command in (["init", "-q"], ["add", "-f", "."], ["commit", "-qm", "Publish"]):
                subprocess.run([*git, *command], check=True)
        return folder

    def space(self, name):
        if name not in self.spaces:
            running = RunningSpace(self.repositories[name], TOKEN, self._folder, self._build)
            self.spaces[name] = self._stack.enter_context(contextlib.closing(running))
        return self.spaces[name]


@contextlib.contextmanager
def stand_in_hub(folder, build):
    """`build` is a context manager that takes a Space's folder and variables, and runs it."""
    with contextlib.ExitStack() as stack:
        yield Hub(folder, build, stack)


def _app(hub):
    app = FastAPI()

    @app.middleware("http")
    async def fail_as_told(request, answer):
        for part, status in hub.failures.items():
            if part in request.url.path:
                return JSONResponse({"error": "as told"}, status, {"Retry-After": "42"})
        return await answer(request)

    def is_ours(request):
        return request.headers.get("authorization") == f"Bearer {TOKEN}"

    def find(request):
        name = "{owner}/{name}".format(**request.path_params)
        found = hub.repositories.get(name)
        if found is None or (found.private and not is_ours(request)):
            raise HTTPException(404, headers={"X-Error-Code": "RepoNotFound"})
        return name, found

    @app.get("/api/whoami-v2")
    def whoami(request: Request):
        return {"name": "me"} if is_ours(request) else JSONResponse({"error": "Invalid"}, 401)

    @app.post("/api/validate-yaml")
    def validate():
        return {}

    @app.post("/api/repos/create")
    def create(body: dict):
        name = f"{body['organization']}/{body['name']}"
        assert (body["type"], body.get("sdk")) in [("space", "docker"), ("dataset", None)]
        if body["organization"] != "me":
            return JSONResponse({"error": "You don't have the rights"}, 403)
        status = 409 if name in hub.repositories else 200
        is_private = body.get("private", body.get("visibility") == "private")
        hub.repositories.setdefault(name, Repository(is_private))
        return JSONResponse({"url": f"{hub.url}/{body['type']}s/{name}"}, status)

    @app.get("/api/spaces/{owner}/{name}")
    @app.get("/api/spaces/{owner}/{name}/revision/main")
    def describe_space(request: Request):
        name, found = find(request)
        running = {"host": hub.space(name).url, "runtime": hub.space(name).runtime}
        if "visibility" in request.query_params.getlist("expand"):
            usual = "private" if found.private else "public"
            return {"id": name, "visibility": found.visibility or usual}
        return {"id": name, "private": found.private, "sha": found.sha, **running}

    @app.get("/api/spaces/{owner}/{name}/runtime")
    def runtime(request: Request):
        return hub.space(find(request)[0]).runtime

    @app.get("/api/spaces/{owner}/{name}/logs/{kind}")
    def logs(request: Request):
        lines = hub.space(find(request)[0]).log.splitlines()
        return Response("".join(f"data: {json.dumps({'data': line})}\n\n" for line in lines))

    @app.put("/api/{kind}/{owner}/{name}/settings")
    def settings(request: Request, body: dict):
        find(request)[1].private = body.get("private", body.get("visibility") == "private")

    @app.post("/api/spaces/{owner}/{name}/{kind}")
    def set_variable(request: Request, kind: str, body: dict):
        getattr(find(request)[1], kind)[body["key"]] = body["value"]
        return {}

    @app.get("/api/{kind}/{owner}/{name}/tree/{revision}")
    def tree(request: Request):
        files = find(request)[1].files.items()
        return [{"type": "file", "path": p, "size": len(c), "oid": _oid(c)} for p, c in files]

    @app.post("/api/{kind}/{owner}/{name}/preupload/main")
    def preupload(body: dict):
        modes = {f["path"]: "lfs" if f["size"] > LARGE_BYTES else "regular" for f in body["files"]}
        rows = [{"path": p, "uploadMode": mode, "shouldIgnore": False} for p, mode in modes.items()]
        return {"files": rows}

    @app.get("/spaces/{owner}/{name}/info/refs")
    @app.post("/spaces/{owner}/{name}/git-upload-pack")
    async def clone(request: Request):
        found = hub.repositories["{owner}/{name}".format(**request.path_params)]
        log_in = base64.b64decode(request.headers.get("authorization", "")[6:])
        if found.private and log_in != f"me:{TOKEN}".encode():
            return Response(status_code=401, headers={"WWW-Authenticate": "Basic"})
        sending = ["git", "upload-pack", "--stateless-rpc", hub.git_folder(found)]
        if request.method == "GET":
            refs = subprocess.check_output([*sending, "--advertise-refs"])
            kind = "application/x-git-upload-pack-advertisement"
            return Response(b"001e# service=git-upload-pack\n0000" + refs, media_type=kind)
        pack = subprocess.run(sending, input=await request.body(), capture_output=True).stdout
        return Response(pack, media_type="application/x-git-upload-pack-result")

    @app.post("/spaces/{owner}/{name}.git/info/lfs/objects/batch")
    async def batch(request: Request):
        objects = json.loads(await request.body())["objects"]
        for each in objects:
            each["actions"] = {"upload": {"href": f"{hub.url}/large/{each['oid']}"}}
        return {"transfer": "basic", "objects": objects}

    @app.put("/large/{oid}")
    async def put_large(request: Request, oid: str):
        hub.large_files[oid] = await request.body()
        assert hashlib.sha256(hub.large_files[oid]).hexdigest() == oid

    @app.post("/api/{kind}/{owner}/{name}/commit/main")
    async def commit(request: Request, kind: str):
        name, found = find(request)
        for line in map(json.loads, (await request.body()).splitlines()):
            change, value = line["key"], line["value"]
            if change == "file":
                found.files[value["path"]] = base64.b64decode(value["content"])
            elif change == "lfsFile":
                found.files[value["path"]] = hub.large_files[value["oid"]]
            elif change == "deletedFile":
                del found.files[value["path"]]
        if kind == "spaces":
            hub.space(name).rebuild()
        return {"commitUrl": f"{hub.url}/{kind}/{name}/commit/{found.sha}", "commitOid": found.sha}

    @app.get("/api/datasets/{owner}/{name}")
    @app.get("/api/datasets/{owner}/{name}/revision/{revision}")
    def describe_data_set(request: Request):
        name, found = find(request)
        siblings = [{"rfilename": path} for path in found.files]
        return {"id": name, "private": found.private, "sha": found.sha, "siblings": siblings}

    @app.api_route("/datasets/{owner}/{name}/resolve/{at}/{path:path}", methods=["GET", "HEAD"])
    def download(request: Request, path: str):
        found = find(request)[1]
        content = found.files[path]
        return Response(content, headers={"ETag": _oid(content), "X-Repo-Commit": found.sha})

    return app


def _oid(content):
    return hashlib.sha1(content).hexdigest()

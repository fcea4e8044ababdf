"""A server with no token serves only its own user."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from envserver.environment.loading import LoadedEnvironment
from envserver.server import serving
from envserver.server.peers import is_owners, kernel_knows_owners
from envserver_client import AccessDeniedError, AsyncEnv, CodingEnv
from envserver_client.private import _shared_name
from envserver_protocol.requests import CallTool, Reset
from tests.command_line import ENVSERVER, served, variables
from tests.fleet.test_workers import workers_of
from tests.server.second_user import NOBODY, as_user, needs_root, printed_by_user
from tests.sums import Sums, SumTask

ASK = """
host, port = sys.argv[1].removeprefix("http://").rsplit(":", 1)
for method, path, headers in json.loads(sys.argv[2]):
    connection = http.client.HTTPConnection(host.strip("[]"), int(port))
    connection.request(method, path, '{"jsonrpc": "2.0", "id": 1, "method": "ping"}' * (
        method == "POST"), headers)
    response = connection.getresponse()
    print(response.status, response.status != 101 and b"--token" in response.read())
"""
UPGRADE = {
    "connection": "upgrade",
    "upgrade": "websocket",
    "sec-websocket-version": "13",
    "sec-websocket-key": "a" * 22 + "==",
}
PAGES = ("/", "/web", "/web/lake/", "/web/lake/episode?id=last", "/metrics", "/stats", "/schema")
EVERYTHING = [
    *(("GET", path, {}) for path in PAGES),
    *(("POST", path, {}) for path in ("/reset", "/step", "/mcp", "/web/step", "/tasks", "/place")),
    *(("GET", path, UPGRADE) for path in ("/ws", "/mcp", "/other/ws")),
]
REFUSED = "403 True"


def answers_to_stranger(url, requests):
    return printed_by_user(ASK, url, json.dumps(requests)).splitlines()


def stranger_is_refused_everything(url):
    return answers_to_stranger(url, EVERYTHING) == [REFUSED] * len(EVERYTHING)


@needs_root
async def test_another_user_gets_only_health_and_what_is_shared(server):
    session_id = (await server.post("/reset"))["metadata"]["session_id"]
    shared = (await server.post("/share", session_id=session_id))["path"]
    assert await asyncio.to_thread(stranger_is_refused_everything, server.url)
    # The header names a connection of the owner's that is open.
    with socket.create_connection(("127.0.0.1", server.http.base_url.port)) as own:
        posing = {"x-forwarded-for": "{}:{}".format(*own.getsockname())}
        requests = [("GET", "/stats", posing), ("GET", "/health", {}), ("POST", shared, {})]
        answers = await asyncio.to_thread(answers_to_stranger, server.url, requests)
    assert answers == [REFUSED, "200 False", "200 False"]
    assert server.manager.stats()["episodes"] == 1


@needs_root
async def test_a_token_lets_another_user_in(start_server):
    server = await start_server("secret")
    requests = [("GET", "/ws", UPGRADE | {"authorization": "Bearer secret"})]
    assert await asyncio.to_thread(answers_to_stranger, server.url, requests) == ["101 False"]


@needs_root
@pytest.mark.parametrize(
    ("host", "dialled"),
    [("127.0.0.1", "127.0.0.1"), ("127.0.0.1", "::ffff:127.0.0.1"), ("::1", "::1")],
)
def test_a_stranger_never_passes_for_root_by_closing_its_socket(host, dialled):
    try:
        listener = serving.listen(host, 0)
    except serving.EnvserverError:
        pytest.skip("There is no IPv6 here.")
    code = "s = socket.create_connection((sys.argv[1], sys.argv[2])); input(); s.close()"
    with listener:
        assert kernel_knows_owners(listener)
        for user, is_admitted in ((NOBODY, False), (0, True)):
            with as_user(code, dialled, listener.getsockname()[1], user=user) as caller:
                connection, peer = listener.accept()
                ends = peer, connection.getsockname()
                assert is_owners(*ends) == is_admitted
                caller.communicate("\n")
            assert not is_owners(*ends)
            connection.close()
            assert not is_owners(*ends)
        # No connection has these ends, though root listens at the first.
        assert not is_owners(listener.getsockname(), (host, 1))


async def test_the_kernel_is_asked_once_a_connection(server, monkeypatch):
    asked = []
    monkeypatch.setattr(serving, "is_owners", lambda *ends: not asked.append(ends))
    statuses = {(await server.http.get("/stats")).status_code for _ in range(5)}
    assert (statuses, len(asked)) == ({200}, 1)


async def test_our_client_shows_the_refusal(server, monkeypatch):
    monkeypatch.setattr(serving, "is_owners", lambda *ends: False)
    with pytest.raises(AccessDeniedError, match=r"only the user who runs it.*--token"):
        await AsyncEnv(server.url).reset()


async def test_a_sandbox_that_may_reach_loopback_is_not_the_owner(server):
    address = server.url.removeprefix("http://")

    class Connected(Sums):
        @classmethod
        def tasks(cls, query):
            return [SumTask(id="a", prompt="Look.", total=0, allowed_hosts=[address])]

    episode = await server.manager.open_episode(LoadedEnvironment("net", Connected), Reset())
    for host in (address, address.replace("127.0.0.1", "[::ffff:127.0.0.1]")):
        command = f"curl -sg --noproxy '' -p -H 'Host: localhost' http://{host}/web/lake/"
        reply = await episode.step(CallTool(tool_name="bash", arguments={"command": command}))
        assert "serves only the user who runs it" in reply.observation.result.text


@needs_root
@pytest.mark.slow
def test_a_gateway_and_its_workers_refuse_another_user(tmp_path):
    with served(tmp_path, "coding", "--workers=2") as server, CodingEnv(server.url) as env:
        env.reset()
        assert env._connection._link.is_direct
        placement = httpx.post(f"{server.url}/place", trust_env=False).json()
        assert stranger_is_refused_everything(server.url)
        assert set(answers_to_stranger(placement["url"], EVERYTHING)) == {"401 False"}
        assert httpx.get(f"{placement['url']}/stats", trust_env=False).status_code == 401
        for worker in workers_of(server):
            assert placement["token"] not in Path(f"/proc/{worker}/cmdline").read_text()


@pytest.mark.slow
def test_a_token_is_not_shown_by_ps(tmp_path):
    with served(tmp_path, "coding", "--workers=2", "--token", "the-secret") as server:
        for process in (server.pid, *workers_of(server)):
            assert "the-secret" not in Path(f"/proc/{process}/cmdline").read_text()
        with CodingEnv(server.url, token="the-secret") as env:
            assert not env.reset().done


@needs_root
@pytest.mark.slow
def test_the_viewer_alone_refuses_another_user(tmp_path):
    (tmp_path / "journal").mkdir()
    with served(tmp_path, command=("lake", "view")) as viewer:
        assert httpx.get(viewer.url, trust_env=False).status_code == 200
        assert stranger_is_refused_everything(viewer.url.removesuffix("/web/lake/"))


@pytest.mark.slow
def test_where_all_users_look_alike_it_makes_a_token(tmp_path):
    """A user namespace that maps nobody shows every user as the same one."""
    if subprocess.run(["unshare", "--user", "true"]).returncode:
        pytest.skip("There are no user namespaces here.")
    (tmp_path / "journal").mkdir()
    command = ["unshare", "--user", *ENVSERVER, "lake", "view", "--port=0", "--json"]
    with subprocess.Popen(command, env=variables(tmp_path), stdout=subprocess.PIPE) as viewer:
        try:
            told = json.loads(b"".join(iter(viewer.stdout.readline, b"}\n")) + b"}")
            statuses = [
                httpx.get(told["url"], auth=("", token), trust_env=False).status_code
                for token in ("", told["token"])
            ]
        finally:
            viewer.terminate()
    assert statuses == [401, 200]


PLAY_PRIVATELY = """
from envserver_client import CodingEnv
with CodingEnv() as env:
    env.reset()
    print(env._connection._link.server.url, flush=True)
    input()
"""
SQUAT = """
squatter = socket.create_server("\\0" + sys.argv[1], family=socket.AF_UNIX)
print("ready")
print(squatter.accept()[0].recv(100))
"""
ASK_FOR_TOKEN = """
line = socket.socket(socket.AF_UNIX)
line.connect("\\0" + sys.argv[1])
request = {"environment": "coding", "tasks": None, "columns": {}, "holdout": 0}
try:
    line.sendall(json.dumps(request).encode() + b"\\n")
    print(line.recv(1000))
except ConnectionError:
    print(b"")
"""


@needs_root
@pytest.mark.slow
def test_another_user_can_neither_use_a_private_server_nor_pose_as_it(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("MASTER_PORT", str(os.getpid()))
    name = _shared_name()[1:]

    def owner():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [sys.executable, "-c", PLAY_PRIVATELY]
        return subprocess.Popen(command, env=variables(tmp_path), text=True, **pipes)

    with owner() as playing:
        url, path = playing.stdout.readline().strip().rsplit("/", 1)
        assert printed_by_user(ASK_FOR_TOKEN, name) == "b''\n"
        requests = [(method, f"/{path}{route}", headers) for method, route, headers in EVERYTHING]
        assert set(answers_to_stranger(url, requests + EVERYTHING)) == {"401 False"}
        playing.communicate("\n")
    with as_user(SQUAT, name) as squatter:
        squatter.stdout.readline()
        with owner() as playing:
            assert playing.communicate("\n")[0].startswith("http://127.0.0.1:")
        assert squatter.stdout.read() == "b''\n"

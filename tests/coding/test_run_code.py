"""SandboxFusion's route, on a real server."""

import base64
import json
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
import sandbox_fusion

from envserver import SetupError
from envserver_coding.run_code.packages import packages_with
from tests.command_line import served
from tests.leftovers import wait_for
from tests.programs import need_program

pytestmark = pytest.mark.slow

SCRIPTS = {
    "input": "print(sum(map(int, input().split())), input())",
    "all of the input": "print(open(0).read())",
    "the input's size": "import os; print(os.read(0, os.fstat(0).st_size))",
    "exit": "print(1); exit(); print(2)",
    "a status": "print(1); raise SystemExit(3)",
    "a message": "import sys; sys.exit('no')",
    "an error": "print('é')\n1 / 0",
    "bad syntax": "def f(:",
    "main": "import __main__\nx = 1\nif __name__ == '__main__': print(__main__.x)",
    "its own file": "print(open(__file__).read())",
    "a thread": "import threading; print(1); threading.Thread(target=print, args=[2]).start()",
    "a file": "open('f', 'w').write('x'); print(open('f').read())",
    "output at exit": "import atexit; atexit.register(print, 'late')",
    "its own buffer": "out = open(1, 'w'); out.write('kept')",
    "another stdout": "import io, sys; sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print(1)",
    "a closed stdout": "import sys; print(1); sys.stdout.close()",
    "pickle": "import pickle\nclass A: pass\nprint(type(pickle.loads(pickle.dumps(A()))))",
    "a finalizer": "class Out:\n    def __del__(self): print('flushed')\nout = Out()",
    "the input twice": "import sys; input(); sys.stdin.seek(0); print(input())",
    "the input's size by stat": "import os; print(os.stat(0).st_size)",
    "the names of a script": "__builtins__.print(__annotations__)",
    "much output": "print('x' * 3_000_000)",
}
ECHOES = {
    "cpp": ("g++", "#include <iostream>\nint main() { int n; std::cin >> n; std::cout << n + 1; }"),
    "rust": ("rustc", 'fn main() { print!("42"); }'),
    "go": (
        "go",
        'package main\nimport "fmt"\nfunc main() { var n int; fmt.Scan(&n); fmt.Print(n+1) }',
    ),
    "go_test": ("go", 'package a\nimport "testing"\nfunc TestA(t *testing.T) {}'),
    "java": (
        "javac",
        "class Main { public static void main(String[] a) {"
        " try { assert false; } catch (AssertionError e) { System.out.print(42); } } }",
    ),
    "nodejs": ("node", "console.log(+require('fs').readFileSync(0) + 1)"),
    "bash": ("bash", "read n; echo $((n + 1))"),
    "perl": ("perl", "print <STDIN> + 1"),
}
OWN_PACKAGES = """
from envserver import Environment, Task
from envserver_coding.run_code import RUN_CODE

class Own(Environment):
    routes = {"/run_code": RUN_CODE}
    sandbox_packages = ("sortedcontainers",)

    @classmethod
    def tasks(cls, query):
        return [Task(id="a", prompt="Nothing.")]

    async def verify(self, answer):
        return 0
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with served(tmp_path_factory.mktemp("data"), "coding", "--token=secret") as server:
        server.address = server.url.replace("//", "//user:secret@")
        yield server


@pytest.fixture
def post(server):
    with httpx.Client(base_url=server.address, trust_env=False, timeout=300) as http:
        yield lambda code, language="python", **more: http.post(
            "/run_code", json={"code": code, "language": language, **more}
        )


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_ends_as_it_does_under_python_itself(post, tmp_path, name):
    (tmp_path / "script.py").write_text(SCRIPTS[name])
    (tmp_path / "input").write_text(stdin := "1 2\nü\n")
    with open(tmp_path / "input") as file:
        command = [sys.executable, "-Xutf8", "script.py"]
        real = subprocess.run(command, cwd=tmp_path, stdin=file, capture_output=True, text=True)
    reply = post(SCRIPTS[name], stdin=stdin).json()
    run = reply["run_result"]
    assert (run["return_code"], run["stdout"]) == (real.returncode, real.stdout)
    assert run["stderr"].splitlines()[-3:] == real.stderr.splitlines()[-3:]
    assert reply["status"] == ("Failed" if real.returncode else "Success")


@pytest.mark.parametrize("language", ECHOES)
def test_other_languages_are_compiled_and_run(post, language):
    need_program(ECHOES[language][0])
    limits = {"compile_timeout": 60, "run_timeout": 60}
    reply = post(ECHOES[language][1], language, stdin="41\n", **limits).json()
    assert reply["status"] == "Success"
    assert reply["run_result"]["stdout"].split()[0] == ("ok" if language == "go_test" else "42")


@pytest.mark.filterwarnings("ignore:The `dict` method is deprecated")
def test_sandboxfusions_own_client_works_unchanged(server, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    request = sandbox_fusion.RunCodeRequest(code="print(input() * 2)", language="python", stdin="a")
    reply = sandbox_fusion.run_code(request, server.address, max_attempts=1)
    assert (reply.status, reply.run_result.stdout) == (sandbox_fusion.RunStatus.Success, "aa\n")


def test_a_failed_compilation_has_no_run(post):
    reply = post("int main() { oops; }", "cpp").json()
    assert (reply["status"], reply["run_result"]) == ("Failed", None)
    assert "oops" in reply["compile_result"]["stderr"]


def test_files_go_in_and_come_out_and_libraries_are_supplied(post):
    files = {"lib/sums.py": encoded("import numpy\ntotal = numpy.arange(4).sum()"), "no": None}
    code = "from lib.sums import total\ndef test_it(): open('out', 'w').write(str(total))"
    reply = post(code, "pytest", files=files, fetch_files=["out", "no", "lib", "\0"]).json()
    assert (reply["status"], reply["files"]) == ("Success", {"out": encoded("6")})


@pytest.mark.parametrize(
    "start",
    [
        "if __name__ == '__main__':\n    import sortedcontainers as s",
        "try:\n    import sortedcontainers as s\nexcept Exception: pass",
        "s = __import__('sortedcontainers')",
    ],
)
def test_a_library_is_supplied_however_it_is_imported(post, start):
    reply = post(f"{start}\nprint(*s.SortedList([2, 1]))").json()
    assert reply["run_result"]["stdout"] == "1 2\n"


def test_packages_that_could_not_load_are_the_hosts_fault():
    assert "sympy" in packages_with(["sympy"], "3.8")
    with pytest.raises(SetupError, match=r"lacks numpy, and has Python 3\.8"):
        packages_with(["numpy", "sympy"], "3.8")


def test_a_library_that_the_sandbox_has_is_not_fetched(tmp_path):
    """An environment's own packages stand in for those of an image."""
    (folder := tmp_path / "own").mkdir()
    (folder / "openenv.yaml").write_text("name: own\n")
    (folder / "environment.py").write_text(OWN_PACKAGES)
    code = "import sortedcontainers, importlib.util as u; print(u.find_spec('sym' + 'py'))"
    with served(tmp_path / "data", folder) as server:
        body = {"code": code, "language": "python"}
        reply = httpx.post(f"{server.url}/run_code", json=body, trust_env=False, timeout=60).json()
    assert reply["run_result"]["stdout"] == "None\n"


@pytest.mark.parametrize("start", ["", "open('a', 'w')\n"], ids=["fork", "sandbox"])
def test_limits_end_a_program(post, start):
    for code in ("while True: pass", "import time; time.sleep(100)"):
        reply = post(f"{start}print(1, flush=True)\n{code}", run_timeout=0.3).json()
        run = reply["run_result"]
        assert (reply["status"], run["status"]) == ("Failed", "TimeLimitExceeded")
        assert (run["return_code"], run["stdout"]) == (None, "1\n")
    hog = f"{start}import time; data = b'x' * (150 << 20); time.sleep(0.5)"
    assert "Out of memory" in post(hog, memory_limit_MB=64).json()["run_result"]["stderr"]
    assert post(hog).json()["status"] == "Success"
    assert post(f"{start}print('x' * (17 << 20))").json()["status"] == "Failed"


@pytest.mark.parametrize("start", ["", "open('a', 'w')\n"], ids=["fork", "sandbox"])
def test_a_program_reaches_neither_the_host_nor_the_next_request(post, tmp_path, start):
    (canary := tmp_path / "canary").write_text("secret")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        dial = f"import socket; socket.create_connection({listener.getsockname()}, 2)"
        for code in (f"open('{canary}')", dial):
            assert post(start + code).json()["status"] == "Failed"
    assert post(f"{start}import math; math.pi = 3; open('left', 'w')").json()["status"] == "Success"
    look = f"{start}import math, os, random; print(math.pi > 3, os.path.exists('left'))"
    assert post(look).json()["run_result"]["stdout"] == "True False\n"
    dice = f"{start}import random; print(random.random())"
    assert len({post(dice).json()["run_result"]["stdout"] for _ in range(4)}) == 4


def test_a_crowd_is_queued_and_each_gets_its_own_answer(post):
    with ThreadPoolExecutor(90) as pool:
        replies = pool.map(lambda n: post("print(int(input()) * 2)", stdin=str(n)), range(180))
        outputs = [int(reply.json()["run_result"]["stdout"]) for reply in replies]
    assert outputs == list(range(0, 360, 2))


def sleepers(server):
    children = psutil.Process(server.pid).children(recursive=True)
    named = psutil.process_iter(["name"])
    return [each for each in named if each.info["name"] == "sleep" and each in children]


def next_sleeper(server, earlier=()):
    wait_for(lambda: set(sleepers(server)) - set(earlier), within_s=60)
    return (set(sleepers(server)) - set(earlier)).pop()


def assert_is_a_fault(reply, cause=""):
    """Heartbeats fix the status, and a slow machine may have needed some."""
    assert reply.status_code == (200 if reply.text.startswith(" ") else 504)
    assert (reply.json()["status"], cause in reply.json()["message"]) == ("SandboxError", True)


def test_a_lost_sandbox_is_replaced_twice_and_then_is_the_hosts_fault(server, post):
    def after_losing(sandboxes):
        with ThreadPoolExecutor(1) as pool:
            reply, seen = pool.submit(post, "sleep 100; echo done", "bash", run_timeout=100), []
            for _ in range(sandboxes):
                seen.append(next_sleeper(server, seen))
                seen[-1].parent().parent().kill()
            if sandboxes < 3:
                next_sleeper(server, seen).terminate()
            return reply.result()

    assert after_losing(1).json()["run_result"]["stdout"] == "done\n"
    assert_is_a_fault(after_losing(3))


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with served(tmp_path_factory.mktemp("data"), "coding", "--workers=2") as server:
        server.address = f"{server.url}/coding"
        yield server


@pytest.mark.parametrize("front", ["server", "gateway"])
def test_a_client_hears_spaces_while_it_waits_and_its_work_ends_if_it_leaves(request, front):
    server = request.getfixturevalue(front)
    body = {"code": "sleep 1000; echo done", "language": "bash", "run_timeout": 1000}
    with httpx.Client(base_url=server.address, trust_env=False, timeout=60) as http:
        with http.stream("POST", "/run_code", json=body) as reply:
            pieces = reply.iter_bytes()
            assert (next(pieces) + next(pieces)).isspace()
            next_sleeper(server).terminate()
            assert json.loads(b"".join(pieces))["run_result"]["stdout"] == "done\n"
        url, content = reply.request.url, reply.request.content
    with socket.create_connection((url.host, url.port)) as connection:
        head = f"POST {url.path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer secret\r\n"
        connection.sendall(f"{head}Content-Length: {len(content)}\r\n\r\n".encode() + content)
        next_sleeper(server)
    wait_for(lambda: not sleepers(server), within_s=60)


def test_bad_requests_name_their_cause(post):
    for reply, cause in {
        post("", "cobol"): "choose from python",
        post("", run_timeout=0): "run_timeout",
        post("", files={"a": "not base64"}): "files",
    }.items():
        assert (reply.status_code, cause in reply.json()["message"]) == (422, True)
    reply = post("", files={"/usr/bin/x": ""}).json()
    assert (reply["status"], "/usr/bin/x" in reply["message"]) == ("SandboxError", True)
    reply = post("", "racket")
    if not shutil.which("racket"):
        assert_is_a_fault(reply, "no `racket`")


def test_a_public_server_refuses_it(tmp_path):
    with served(tmp_path, "coding", "--public") as server:
        body = {"code": "", "language": "python"}
        assert httpx.post(f"{server.url}/run_code", json=body, trust_env=False).status_code == 403

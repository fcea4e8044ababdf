"""verl's own SandboxFusion client, unchanged, against a real server."""

import json
import os
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.command_line import served

pytestmark = pytest.mark.trainers

SUMS = {"inputs": ["1 2", "3 4"], "outputs": ["3", "7"]}
ADD = "print(sum(map(int, input().split())))"
ADD_IN_CPP = "#include <iostream>\nint main() { int a, b; std::cin >> a >> b; std::cout << a + b; }"
SORT = "class Solution:\n    def f(self, a: List[int]): return sorted(a)"
# verl waits for both time limits and 10 s more.
TIMEOUT_S, PATIENCE_S = 2, 14


def job(code, cases=SUMS, **more):
    return {"completion": f"```python\n{code}\n```", "test_cases": cases, **more}


def scores(python, url, jobs):
    output = subprocess.check_output(
        [python, Path(__file__).with_name("score_code.py")],
        input=json.dumps([f"{url}/run_code", jobs]),
        env={**os.environ, "NO_PROXY": "127.0.0.1"},
        text=True,
    )
    return json.loads(output.splitlines()[-1])


def test_each_kind_of_solution_gets_its_score(trainer_python, tmp_path):
    jobs = {
        "right": job(ADD),
        "half right": job("print(3)", continuous=True),
        "an error": job("1 / 0"),
        "endless": job("while True: pass", timeout=1),
        "a function": job(SORT, {"inputs": ["[2, 1]"], "outputs": ["[1, 2]"], "fn_name": "f"}),
        "assertions": job("x = 1", {"assert_case": ["assert x == 1", "assert x == 2"]}),
        "C++": {"generation": ADD_IN_CPP, "in_outs": SUMS, "language": "cpp"},
        "not C++": {"generation": "oops", "in_outs": SUMS, "language": "cpp"},
    }
    with served(tmp_path, "coding", "--token=secret") as server:
        address = server.url.replace("//", "//user:secret@")
        assert scores(trainer_python("verl"), address, jobs) == {
            "right": [1, "success", "success"],
            "half right": [0.5, "success", "wrong_answer"],
            "an error": [0, "runtime_error", "runtime_error"],
            "endless": [0, "timeout", "timeout"],
            "a function": [1, "success"],
            "assertions": [0.5, "success", "runtime_error"],
            "C++": [[True, True], "success", "success"],
            "not C++": [[-4, -4], "compile_error", "compile_error"],
        }


@pytest.fixture
def slow_page():
    """A list of wheels that is empty, and takes longer to arrive than verl would wait."""
    asked = threading.Event()

    class Slow(BaseHTTPRequestHandler):
        def do_GET(self):
            if not asked.is_set():
                asked.set()
                time.sleep(PATIENCE_S + 1)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Slow) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/", asked
        server.shutdown()


def test_a_slow_download_fails_no_test(trainer_python, tmp_path, slow_page):
    python, (page, asked) = trainer_python("verl"), slow_page
    jobs = {"first": job(f"import sortedcontainers\n{ADD}", timeout=TIMEOUT_S)}
    pip = {"PIP_FIND_LINKS": page, "PIP_DEFAULT_TIMEOUT": "180"}
    with served(tmp_path, "coding", **pip) as server:
        assert scores(python, server.url, jobs) == {"first": [1, "success", "success"]}
    assert asked.is_set()

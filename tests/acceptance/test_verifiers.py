"""The `verifiers` library's own eval command, against the real server. Needs a package index."""

import json
import os
import shutil
import subprocess
from http.server import BaseHTTPRequestHandler

import httpx
import pytest

from envserver_client import Env
from tests.acceptance.virtual_environments import install
from tests.command_line import served
from tests.rollout.stand_in_model import StandInModel

pytestmark = [pytest.mark.exhaustive, pytest.mark.timeout(900)]

# Later versions of OpenEnv conflict with the `mcp` that verifiers pins. Saying so spares a search.
REQUIREMENTS = ["verifiers[openenv]==0.4.0", "openenv==0.4.1"]

SOLVED, FAILED = "ticket-label/0", "ticket-label/1"
SOLUTIONS = {
    SOLVED: "def ticket_label(number):\n    return f'JOB/{number:06}'\n",
    FAILED: "def ticket_label(number):\n    return ''\n",
}


def actions_for(task_id):
    arguments = {"path": "solution.py", "content": SOLUTIONS[task_id]}
    return [
        {"type": "call_tool", "tool_name": "write_file", "arguments": arguments},
        {"type": "call_tool", "tool_name": "submit", "arguments": {}},
    ]


def shown_in(request):
    """verifiers gives each observation, with the action schema, as a user's message in JSON."""
    return [json.loads(turn["content"]) for turn in request["messages"] if turn["role"] == "user"]


def next_action(request):
    shown = shown_in(request)
    return json.dumps(actions_for(shown[0]["observation"]["task_id"])[len(shown) - 1])


class StreamingHandler(BaseHTTPRequestHandler):
    """verifiers always asks for a stream."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        delta = {"role": "assistant", "content": self.server.answer(request)}
        chunk = {
            "id": "c",
            "object": "chat.completion.chunk",
            "created": 0,
            "model": request["model"],
            "choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}],
        }
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())


@pytest.fixture
def model():
    with StandInModel(next_action) as model:
        model.RequestHandlerClass = StreamingHandler
        yield model
        model.shutdown()


@pytest.fixture
def run_in_venv(tmp_path):
    """Runs a program of a new virtual environment that holds verifiers."""
    home = tmp_path / "home"
    # Its harness needs uv, and would run an installer from the web if it found none.
    programs = install(home / "venv", "uv")
    ways_to_the_index = {
        name: value
        for name, value in os.environ.items()
        if name.upper().startswith(("UV_", "SSL_")) or name.upper().endswith("_PROXY")
    }
    variables = {
        **ways_to_the_index,
        "HOME": str(home),  # for its caches, and so that it finds no login
        "PATH": f"{programs}:{os.defpath}",
        "no_proxy": "127.0.0.1",
        "UV_PYTHON": str(programs / "python"),
        "UV_PYTHON_DOWNLOADS": "never",
        "PRIME_RUNS_MODE": "disabled",
        "GRADIO_ANALYTICS_ENABLED": "False",
        "HF_HUB_OFFLINE": "1",
    }

    def run(program, *arguments):
        subprocess.run([programs / program, *arguments], cwd=tmp_path, env=variables, check=True)

    run("uv", "pip", "install", "--quiet", *REQUIREMENTS)  # several times faster than pip
    yield run
    shutil.rmtree(home)  # pytest would keep its 700 MB


def test_verifiers_plays_coding_episodes(run_in_venv, model, tmp_path):
    with served(tmp_path / "data", "coding") as server:
        resets = [{"task_id": task_id, "seed": 0} for task_id in SOLUTIONS]
        config = {
            "model": "stand-in",
            "client": {"base_url": model.url, "api_key_var": "NO_KEY"},
            "env": {
                "taskset": {"id": "openenv", "base_url": server.url, "resets": resets},
                # The default runtime is a hosted one, which it reaches through a tunnel.
                "player": {"runtime": {"type": "subprocess"}, "harness": {"id": "null"}},
            },
            "run": {"name": "run"},
        }
        (tmp_path / "eval.json").write_text(json.dumps(config))
        run_in_venv("vf-eval", "@", "eval.json", "--no-push", "--no-rich")

        assert rewards_in(tmp_path / "outputs/run/traces.jsonl") == {SOLVED: 1, FAILED: 0}
        # verifiers also gives 0 to an episode that was never graded.
        ended = httpx.get(f"{server.url}/stats", trust_env=False).json()["ended"]
        assert ended["submitted"] == 2

        assert len(model.requests) == 4
        assert "session_id" not in json.dumps(model.requests)
        with Env(server.url) as env:
            for request in model.requests:
                check_what_was_shown(shown_in(request), env)


def rewards_in(path):
    rewards = {}
    for line in path.read_text().splitlines():
        [trace] = json.loads(line)["traces"]
        task_id = trace["task"]["data"]["reset"]["task_id"]
        rewards[task_id] = trace["rewards"]["openenv_reward"]["score"]
    return rewards


def check_what_was_shown(shown, env):
    """It equals what another session sees, so it holds no session's id under any name."""
    task_id = shown[0]["observation"]["task_id"]
    steps = [env.reset(task_id=task_id, seed=0), env.step(actions_for(task_id)[0])]
    assert "ticket_label" in shown[0]["observation"]["prompt"]
    for turn, step in zip(shown, steps, strict=False):
        assert turn["observation"] == step.observation
        assert step.metadata.session_id not in json.dumps(turn)
        tools = turn["action_schema"]["available_tools"]
        assert tools == env.tools()
        assert {"bash", "write_file", "submit"} <= {tool["name"] for tool in tools}

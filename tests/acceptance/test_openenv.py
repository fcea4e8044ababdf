"""OpenEnv's own clients and validators, against the real command."""

import gzip
import importlib.util
import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from tests.command_line import run_envserver, served
from tests.programs import missing, need_data

if importlib.util.find_spec("openenv") is None:
    missing("OpenEnv's library is not installed; `make test ALL=1` installs it")

from openenv.core import GenericEnvClient
from openenv.core.mcp_client import MCPToolClient
from openenv.validation.graders.runtime import basic as graders
from openenv.validation.runtime.collector import collect_runtime_evidence
from openenv.validation.runtime.contracts import RuntimePlan

PROJECT = Path(__file__).parents[2]


def call(tool, **arguments):
    return {"type": "call_tool", "tool_name": tool, "arguments": arguments}


def validate(*arguments):
    """`openenv validate`, in this process, since a new one would import for five seconds."""
    from openenv.cli.__main__ import app

    result = CliRunner().invoke(app, ["validate", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with served(tmp_path_factory.mktemp("data"), "coding") as server:
        yield server.url


def test_the_readmes_first_episode_earns_its_reward(url, capsys):
    code = re.search(r"```python\n(.*?)```", (PROJECT / "README.md").read_text(), re.DOTALL)[1]
    exec(code.replace("http://localhost:8000", url), {})
    assert capsys.readouterr().out.endswith("1.0\n")


async def test_the_stock_client_resumes_and_fast_forwards(url):
    step = {**call("bash", command="echo x >> n; cat n"), "metadata": {"step": 1}}
    for history in ([], ["x\n"]):
        async with GenericEnvClient(base_url=url) as env:
            start = await env.reset(seed=0, resume_key="stock")
            assert [
                past["observation"]["result"]["text"] for past in start.metadata["history"]
            ] == history
            assert (await env.step(step)).observation["result"]["text"] == "x\n"


@pytest.mark.slow
async def test_humaneval_references_score_1_and_empty_submissions_0(tmp_path):
    path = need_data("humaneval/HumanEval.jsonl.gz")
    rows = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    rewards = []
    with served(tmp_path, "coding", "--tasks", path) as server:
        async with GenericEnvClient(base_url=server.url) as env:
            for row in rows:
                await env.reset(task_id=row["task_id"])
                solution = row["prompt"] + row["canonical_solution"]
                await env.step(call("write_file", path="solution.py", content=solution))
                solved = await env.step(call("submit"))
                await env.reset(task_id=row["task_id"])
                empty = await env.step(call("submit"))
                rewards.append((solved.reward, empty.reward))
    assert rewards == [(1, 0)] * 164


@pytest.mark.parametrize("prefix", ["", "/coding"])
def test_the_validator_passes_the_server(url, prefix):
    assert "Verdict: PASS" in validate("--url", url + prefix)


@pytest.mark.parametrize("kind", [*(each.name for each in PROJECT.glob("envs/*")), "new", "space"])
def test_the_validator_passes_the_folder(kind, tmp_path):
    folder = PROJECT / "envs" / kind
    if kind in ("new", "space"):
        run_envserver(tmp_path / "data", "new", tmp_path / "new")
        run_envserver(tmp_path / "data", "push", tmp_path / "new", "--out", tmp_path / "space")
        folder = tmp_path / kind
    report = validate(folder)
    assert re.search("Verdict: (PASS|WARN)", report)  # it warns of checks that it has yet to write


def test_the_reward_schema_and_state_graders_pass(url):
    actions = [{"type": "list_tools"}, call("bash", command="ls"), call("absent"), call("submit")]
    plan = RuntimePlan.model_validate(
        {"plan_schema_version": "1", "reset": {"seed": 1, "episode_id": "e"}, "actions": actions}
    )
    subject = SimpleNamespace(
        runtime_evidence=collect_runtime_evidence(url, plan, episode_timeout_s=60),
        manifest=SimpleNamespace(reward=SimpleNamespace(range=(0, 1))),
    )
    for grader in (
        graders.RewardWellFormedGrader(),
        graders.ObservationSchemaGrader(),
        graders.StateContractGrader(),
    ):
        result = grader.run(subject)
        assert result.status.value == "pass", result.evidence


async def test_the_mcp_tool_client_plays_an_episode(url):
    async with MCPToolClient(base_url=url) as env:
        start = await env.reset(seed=0)
        assert "solution.py" in start.observation.prompt
        assert {"bash", "submit"} <= {tool.name for tool in await env.list_tools()}
        await env.call_tool("write_file", path="a", content="kept")
        assert (await env.call_tool("bash", command="cat a"))["text"] == "kept"
        with pytest.raises(RuntimeError, match="no tool 'absent'"):
            await env.call_tool("absent")
        await env.call_tool("submit")
        assert (await env.state()).step_count == 4

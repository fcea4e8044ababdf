"""A model's run that the first release left unfinished goes on."""

import json

import pytest

from tests.command_line import run_envserver
from tests.rollout.stand_in_model import StandInModel, completion, tool_call


@pytest.mark.slow
@pytest.mark.parametrize("is_large", [False, True])
def test_an_interrupted_run_is_continued(release, tmp_path, is_large):
    may_ask, tasks = [2], tmp_path / "tasks.json"
    row = {"prompt": "Return 1.", "tests": "assert f() == 1", "note": "x" * 6_000_000 * is_large}
    tasks.write_text(json.dumps([row | {"id": n} for n in range(4)]))

    def answer(request):
        may_ask[0] -= 1
        return completion(tool_call("submit", {})) if may_ask[0] >= 0 else (401, {})

    with StandInModel(answer) as model:
        run = ["run", "coding", "-n3", "--concurrency=1", "--policy", model.url, "--model=m"]
        run += [f"--tasks={tasks}"] * is_large
        assert run_envserver(tmp_path, *run, **release).returncode == 2
        may_ask[0] = 1
        continued = run_envserver(tmp_path, *run, "--no-grade-last-message", "--json")
        model.shutdown()
    assert "Continuing an interrupted run after 2 episodes" in continued.stderr
    assert ("Indexing" in continued.stderr) == is_large
    assert json.loads(continued.stdout)["episodes"] == 3

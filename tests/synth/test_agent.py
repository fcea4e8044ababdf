"""`synth agent` end to end, with a scripted endpoint in the model's place."""

import json
import subprocess
import threading

import pytest

from envserver.environment.loading import load_environment
from envserver.tasks.choice import TaskChoice
from tests.command_line import ENVSERVER, run_envserver, variables
from tests.rollout.stand_in_model import StandInModel, completion, tool_call
from tests.synth.results import provenance_of, review_of, synth, tasks_in

pytestmark = pytest.mark.slow
GOOD = {
    "name": "Add up",
    "instruction": "Write the sum of numbers.txt to sum.txt.",
    "files": {"numbers.txt": "1200\n34\n"},
    "hidden": {"sum": "1234\n"},
    "verifier": 'cmp sum.txt "$HIDDEN/sum"',
    "solution": "awk '{ sum += $1 } END { print sum }' numbers.txt >sum.txt",
}
REPAIRED = {
    "name": "shout",
    "instruction": "Write shout.sh, which prints its input in capitals.",
    "hidden": {"wanted": "QUIET\n"},
    "observe": 'echo "quiet" | sh shout.sh >heard',
    "verifier": 'diff heard "$HIDDEN/wanted"',
    "solution": "echo 'tr a-z A-Z' >shout.sh",
}
FIXABLE = REPAIRED | {"hidden": {"wanted": "LOUD\n"}}
FREE = GOOD | {"name": "free", "instruction": "Do your best.", "verifier": "true", "solution": ":"}
WEAK = GOOD | {"instruction": "Put a sum in sum.txt.", "verifier": "grep -qx '[0-9]*' sum.txt"}
FORGEABLE = REPAIRED | {"observe": "", "verifier": "echo quiet | sh shout.sh | grep -q QUIET"}


def written(draft):
    return completion(tool_call("write_task", draft))


@pytest.fixture
def start_model():
    started = []

    def start(answer):
        started.append(StandInModel(answer))
        return started[-1]

    yield start
    for model in started:
        model.shutdown()
        model.server_close()


def test_it_accepts_the_good_repairs_the_fixable_and_rejects_the_rest(start_model, tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    escaping = GOOD | {"files": {f"{tmp_path}/escaped": ""}}
    reworded = GOOD | {"name": "again", "instruction": "Sum numbers.txt into sum.txt."}

    def answer(request):
        asked, last = request["messages"][0]["content"], request["messages"][-1]
        if request["model"] == "judge":  # it can add, but not shout
            if last["role"] == "user" and "sum.txt" in asked:
                return completion(tool_call("bash", {"command": "echo 1234 >sum.txt"}))
            return completion(tool_call("submit", {}))
        subject = request["messages"][1]["content"].split("\n")[2]
        if subject == "fixable" and "> LOUD" in last["content"]:  # the verifier's own words
            return completion({"content": f"```json\n{json.dumps(REPAIRED)}\n```"})
        if subject == "free" and last["role"] == "tool":
            return written(FREE)
        drafts = {"good": GOOD, "fixable": FIXABLE, "free": WEAK, "escaping": escaping}
        return written(drafts.get(subject, reworded))

    model = start_model(answer)
    options = ("--out", out, "--policy", model.url, "--model", "writer", "--repairs", 1)
    subjects = ("good", "fixable", "free", "escaping", "reworded")
    made = synth(data, "agent", *subjects, *options, "--judge-model", "judge", "--tries", 2)

    good, repaired = tasks_in(out)
    assert made["accepted"] == [good.name, repaired.name]
    assert provenance_of(good)["findings"] == []
    (finding,) = provenance_of(repaired)["findings"]
    assert finding.startswith("The reference solution earns 0")
    assert (repaired / "tests/hidden/wanted").read_text() == "QUIET\n"
    assert provenance_of(repaired)["audit"]["warnings"] == []
    difficulties = [provenance_of(task)["difficulty"] for task in (good, repaired)]
    assert [(each["solved"], each["tries"]) for each in difficulties] == [(2, 2), (0, 2)]
    served = load_environment("coding", TaskChoice(str(out))).catalog.across_splits()
    assert {name: task.level for name, task in served.items()} == {good.name: 1, repaired.name: 4}

    free, escaped, twin = review_of(out)
    assert free["reason"].startswith("Doing nothing earns 1, not 0.")
    assert free["findings"][0].startswith("The solution with its files garbled earns 1")
    assert (out / ".review" / free["task_id"] / "tests/verifier.sh").read_text() == "true"
    assert "must be relative" in escaped["reason"]
    assert not (tmp_path / "escaped").exists()
    assert twin["reason"] == f"It is a duplicate of {good.name}."

    succeeded, failed = (each["trajectory_ids"][0] for each in difficulties)
    refused = run_envserver(data, "synth", "agent", "--trajectory", succeeded, *options)
    assert refused.returncode == 2
    assert "succeeded. Give one that failed." in refused.stderr

    model.answer = lambda request: written(FORGEABLE | {"instruction": "Make shout.sh shout."})
    synth(data, "agent", "--trajectory", failed, *options, "--repairs", 0)
    forgeable = review_of(out)[-1]
    assert "tests run' earns 1. Run the agent's programs in `observe`" in forgeable["reason"]
    assert forgeable["from"]["trajectory_id"] == failed
    brief = model.requests[-1]["messages"][1]["content"]
    assert REPAIRED["instruction"] in brief
    assert "> submit" in brief
    assert "Reward: 0." in brief


def test_a_run_that_is_killed_keeps_what_it_had_accepted(start_model, tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    is_asked_again, is_killed = threading.Event(), threading.Event()

    def answer(request):
        if len(model.requests) > 1:
            is_asked_again.set()
            is_killed.wait()
        return written(GOOD)

    model = start_model(answer)
    options = ("sums", "--out", str(out), "--policy", model.url, "--model", "m", "--tries", "0")
    command = [*ENVSERVER, "synth", "agent", *options, "-n", "2", "--repeats", "1"]
    with subprocess.Popen(command, env=variables(data)) as process:
        try:
            assert is_asked_again.wait(300)
        finally:
            process.kill()
            is_killed.set()

    (task,) = tasks_in(out)
    again = synth(data, "agent", *options, "--repairs", 0)
    assert [each["reason"] for each in again["rejected"]] == [f"It is a duplicate of {task.name}."]
    assert {path.name for path in out.iterdir()} == {task.name, ".review"}

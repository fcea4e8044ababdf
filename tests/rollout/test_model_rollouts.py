import contextlib
import itertools
import json
import signal
import socket
import subprocess
import threading

import pytest

from envserver.lake.location import open_journal
from envserver.rollout import ChatModel, rollouts
from envserver_protocol.errors import EnvserverError
from tests.command_line import ENVSERVER, run_envserver, served, variables
from tests.leftovers import wait_for
from tests.rollout.stand_in_model import StandInModel, completion, tool_call

pytestmark = pytest.mark.slow

RIGHT = "def f(): return 1"
SUBMIT = tool_call("submit", {"answer": RIGHT})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rollouts")
    rows = [
        {"id": f"t{n}", "prompt": f"Task {n}.", "tests": "assert f() == 1", "solution": RIGHT}
        for n in range(4)
    ]
    (folder / "tasks.json").write_text(json.dumps(rows))
    return folder


@pytest.fixture(scope="module")
def url(folder):
    arguments = ["coding", "--tasks", folder / "tasks.json", "--limit=steps=5"]
    arguments += ["--limit=message_mb=1"]
    with served(folder / "data", *arguments) as server:
        yield server.url


@pytest.fixture
def start_model():
    models = []

    def start(answer):
        models.append(StandInModel(answer))
        return models[-1]

    yield start
    for model in models:
        model.shutdown()


@pytest.fixture
def play(url, start_model):
    """Plays one episode. `replies` are the model's turns; a dict with a role is a message."""

    async def play(*replies, model_options=None, **options):
        replies = iter(replies)

        def answer(request):
            reply = next(replies)
            return completion(reply) if "role" in reply else reply

        stand_in = start_model(answer)
        model = ChatModel(stand_in.url, "m", **(model_options or {}))
        ((rollout,),) = [
            group async for group in rollouts("coding", model, url, count=1, **options)
        ]
        return rollout, stand_in.requests

    return play


async def test_a_conversation_is_played_and_journalled(play, folder):
    write = tool_call("write_file", {"path": "solution.py", "content": RIGHT})
    options = {
        "api_key": "sk-secret",
        "sampling": {"temperature": 0.5},
        "system_prompt": "Be brief.",
    }
    rollout, requests = await play(write, tool_call("submit", ""), model_options=options)
    assert (rollout.reward, rollout.status) == (1, "submitted")
    assert (requests[0]["temperature"], requests[0]["authorization"]) == (0.5, "Bearer sk-secret")
    assert requests[0]["tools"][0]["function"]["name"] == "bash"
    assert requests[1]["messages"][-1]["content"] == "Wrote 17 bytes to solution.py."

    trajectory = open_journal(folder / "data").read(rollout.trajectory_id)
    assert (trajectory.labels["model"], trajectory.labels["sampling"]) == (
        "m",
        {"temperature": 0.5},
    )
    roles = [message["role"] for message in trajectory.notes[-1].messages]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "tool"]
    calls = [call for note in trajectory.notes for call in note.model_calls]
    assert [(call.message_index, call.completion_tokens) for call in calls] == [(2, 3), (4, 3)]
    assert "sk-secret" not in trajectory.model_dump_json()


LOGPROBS = {"content": [{"token": "a", "logprob": -0.5}, {"token": "b", "logprob": -2.0}]}


@pytest.mark.parametrize(
    "spelling",
    [
        pytest.param({"top": {"prompt_token_ids": [1, 2]}, "token_ids": [7, 8]}, id="vLLM"),
        pytest.param({"prompt_token_ids": [1, 2], "response_token_ids": [7, 8]}, id="SGLang"),
        pytest.param({"prompt_token_ids": [1, 2], "token_ids": [7, 8]}, id="early SGLang"),
    ],
)
async def test_the_exact_token_ids_reach_the_journal(play, folder, spelling):
    rollout, requests = await play(completion(SUBMIT, logprobs=LOGPROBS, **spelling))
    assert requests[0]["return_token_ids"] is requests[0]["logprobs"] is True
    (call,) = open_journal(folder / "data").read(rollout.trajectory_id).notes[0].model_calls
    assert (call.prompt_token_ids, call.completion_token_ids) == ([1, 2], [7, 8])
    assert call.logprobs == [-0.5, -2]


async def test_an_endpoint_that_refuses_token_ids_is_asked_without(play):
    refusal = (400, {"error": "Unknown parameter"})
    rollout, requests = await play(refusal, tool_call("bash", {"command": "true"}), SUBMIT)
    assert rollout.reward == 1
    assert ["return_token_ids" in request for request in requests] == [True, False, False]


@pytest.mark.parametrize(
    "mistake",
    [
        tool_call("bash", '{"command": "ls'),
        tool_call("bash", "[1]"),
        (400, {"error": {"code": "tool_use_failed", "failed_generation": "bash(ls)"}}),
        {
            "role": "assistant",
            "content": '<tool_call>{"name": "bash", "arguments": {"command": ls}}',
        },
    ],
)
async def test_malformed_json_is_an_observation(play, mistake):
    rollout, requests = await play(mistake, SUBMIT)
    assert rollout.reward == 1
    *_, sent_back, observation = requests[1]["messages"]
    assert "JSON object" in observation["content"]
    assert all(call["function"]["arguments"] == "{}" for call in sent_back.get("tool_calls", ()))
    if "tool_calls" in mistake:
        assert rollout.messages[1]["tool_calls"] == mistake["tool_calls"]


async def test_a_model_that_never_stops_meets_the_step_budget(play):
    rollout, requests = await play(*[tool_call("nope", "{")] * 9)
    assert (rollout.status, rollout.reward, len(requests)) == ("truncated", 0, 5)


@pytest.mark.parametrize(("options", "reward"), [({"grade_last_message": False}, 0), ({}, 1)])
async def test_plain_text_is_submitted_unchanged_by_default(play, folder, options, reward):
    text = f"<think>Hm.</think>Here:\n```python\n{RIGHT}\n```"
    rollout, _ = await play({"role": "assistant", "content": text}, model_options=options)
    steps = open_journal(folder / "data").read(rollout.trajectory_id).steps
    assert [step.intent.arguments for step in steps] == [{"answer": text}] * reward
    assert rollout.reward == reward


@pytest.mark.parametrize(
    ("said", "reward"),
    [
        ({"content": None, "reasoning_content": RIGHT}, 0),
        ({"content": [{"type": "thinking", "thinking": []}, {"type": "text", "text": RIGHT}]}, 1),
        ({"content": f"{RIGHT}  # \ud800"}, 1),
        ({"content": f"{RIGHT}\nTAG = '<tool_call>'"}, 1),
    ],
)
async def test_only_the_text_of_a_reply_is_its_answer(play, said, reward):
    assert (await play({"role": "assistant", **said}))[0].reward == reward


@pytest.mark.parametrize("megabytes", [2, 5])
async def test_a_last_message_that_is_too_large_to_send_is_graded_as_it_stands(play, megabytes):
    write = tool_call("write_file", {"path": "solution.py", "content": RIGHT})
    rollout, _ = await play(write, {"role": "assistant", "content": "x" * (megabytes << 20)})
    assert rollout.reward == 1


async def test_a_full_context_is_graded_as_it_stands(play):
    write = tool_call("write_file", {"path": "solution.py", "content": RIGHT})
    rollout, _ = await play(write, (400, {"message": "This model's maximum context length is 9"}))
    assert rollout.reward == 1
    assert "maximum context length" in rollout.explanation
    with pytest.raises(EnvserverError, match="maximum context length"):
        await play(*[(400, {"message": "This model's maximum context length is 9"})] * 6)


async def test_a_reply_that_the_engine_aborted_is_no_wrong_answer(play):
    aborted = completion({"role": "assistant", "content": "\ud800"}, finish_reason="abort")
    assert (await play(aborted, SUBMIT))[0].reward == 1


async def test_an_outage_stops_the_run(url, start_model):
    model = ChatModel(start_model(lambda request: (503, {})).url, "m")
    with pytest.raises(EnvserverError, match="keeps failing"):
        _ = [group async for group in rollouts("coding", model, url, group=4, retries=0)]


async def test_rate_limits_and_unscored_episodes_are_retried_within_bounds(play, folder):
    rollout, requests = await play(*[(429, {})] * 8, SUBMIT)
    assert (rollout.reward, len(requests)) == (1, 9)
    assert open_journal(folder / "data").read(rollout.trajectory_id).labels["attempt"] == 2
    rollout, requests = await play(*[(503, {})] * 99, retries=1)
    assert (rollout.reward, len(requests)) == (None, 12)
    assert "HTTP 503" in rollout.explanation


@pytest.mark.parametrize(
    ("status", "words"), [(401, "refused the API key"), (404, "Check the URL")]
)
async def test_a_refusal_that_cannot_pass_stops_the_run_at_once(play, status, words):
    with pytest.raises(EnvserverError, match=words):
        await play(*[(status, {})] * 6)


async def test_groups_come_as_they_end_and_none_waits_for_the_slowest(url, start_model):
    release = threading.Event()

    def answer(request):
        if "Task 0." in request["messages"][0]["content"]:
            release.wait(60)
        return completion(SUBMIT)

    model = ChatModel(start_model(answer).url, "m")
    order = []
    async with contextlib.aclosing(
        rollouts("coding", model, url, group=2, concurrency=3)
    ) as groups:
        async for group in groups:
            assert [rollout.task_id for rollout in group] == [group[0].task_id] * 2
            order.append(group[0].task_id)
            if len(order) == 3:
                release.set()
    assert order[3:] == ["t0"]


async def test_a_file_that_is_not_this_runs_progress_is_left_alone(play, tmp_path):
    progress = tmp_path / "progress.jsonl"
    first, _ = await play(SUBMIT, progress=progress)
    with pytest.raises(EnvserverError, match="other settings"):
        await play(SUBMIT, progress=progress, seed=1)
    progress.write_text("my notes")
    with pytest.raises(EnvserverError, match="not a run's progress"):
        await play(SUBMIT, progress=progress)
    assert (first.reward, progress.read_text()) == (1, "my notes")


def test_the_command_continues_a_killed_run_and_sums_it_up(folder, tmp_path, start_model):
    release, turns = threading.Event(), itertools.count()

    def answer(request):
        if next(turns) >= 3:
            release.wait(60)
        solved = "Task 3." not in request["messages"][0]["content"]
        return completion(SUBMIT if solved else tool_call("submit", {}))

    model = start_model(answer)
    arguments = ["run", "coding", "--tasks", folder / "tasks.json", "--policy", model.url]
    arguments += ["--model", "m", "--group", "2", "--concurrency", "1", "--sampling", "top_k=5"]
    with subprocess.Popen([*ENVSERVER, *arguments], env=variables(tmp_path)) as first:
        wait_for(lambda: len(model.requests) == 4, within_s=60)
        first.send_signal(signal.SIGKILL)
    (progress,) = tmp_path.glob("runs/*")
    progress.write_bytes(progress.read_bytes() + b'{"slot": 3, "torn')
    release.set()

    second = run_envserver(tmp_path, *arguments, "--json")
    assert "after 3 episodes" in second.stderr
    assert (len(model.requests), model.requests[0]["top_k"]) == (4 + 5, 5)
    summary = json.loads(second.stdout)
    assert (summary["episodes"], summary["mean_reward"], summary["prompt_tokens"]) == (8, 0.75, 80)
    assert [(rate["k"], rate["value"]) for rate in summary["pass_at_k"]] == [(1, 0.75), (2, 0.75)]
    assert summary["cpu_s"] > 0
    assert not progress.exists()


def test_a_half_finished_conversation_goes_on_where_it_was(folder, tmp_path, start_model):
    release = threading.Event()

    def answer(request):
        turn = len(request["messages"]) // 2
        if turn == 2:
            release.wait(60)
        return completion(
            SUBMIT if turn == 3 else tool_call("bash", {"command": "echo x >> n; cat n"})
        )

    model = start_model(answer)
    arguments = [
        "run",
        "coding",
        "--tasks",
        folder / "tasks.json",
        "-n1",
        "--policy",
        model.url,
        "--model=m",
    ]
    with subprocess.Popen([*ENVSERVER, *arguments], env=variables(tmp_path)) as first:
        wait_for(lambda: len(model.requests) == 3, within_s=60)
        first.kill()
    release.set()
    assert "mean reward 1.000" in run_envserver(tmp_path, *arguments).stdout
    assert [len(request["messages"]) for request in model.requests] == [1, 3, 5, 5, 7]
    assert model.requests[-1]["messages"][-1]["content"] == "x\nx\nx\n"
    assert len(list(tmp_path.glob("journal/*/*"))) == 1


def test_the_command_plays_on_another_server(url, folder, tmp_path):
    arguments = ["run", "coding", "--url", url, "--json"]
    oracle = run_envserver(tmp_path, *arguments, "--tasks", folder / "tasks.json")
    assert json.loads(oracle.stdout)["mean_reward"] == 1
    assert "Give it the server's --tasks" in run_envserver(tmp_path, *arguments).stderr


def test_a_model_that_is_down_gets_one_line(url, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        policy = f"http://me:secret@127.0.0.1:{unused.getsockname()[1]}"
        result = run_envserver(
            tmp_path, "run", "coding", "--url", url, "--policy", policy, "--model=m"
        )
    (line,) = result.stderr.splitlines()
    assert "No model answers" in line
    assert "secret" not in line

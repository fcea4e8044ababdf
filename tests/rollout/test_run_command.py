"""`envserver run` with a model: its exit status, its summary and its progress file."""

import json

import pytest

from envserver.lake import Lake
from tests.command_line import run_envserver, served
from tests.rollout.stand_in_model import StandInModel, completion, tool_call

pytestmark = pytest.mark.slow

RIGHT = "def f(): return 1"
ANSWER = completion({"role": "assistant", "content": RIGHT})
NO_CREDIT = (400, {"error": {"message": "Your credit balance is too low."}})
QUIZ = """
from pydantic import BaseModel
from envserver import Environment, Score, Task

class Answers(BaseModel):
    given: list[str] = []

class Quiz(Environment[Task]):
    "Two questions."

    @classmethod
    def tasks(cls, query):
        return [Task(id="quiz", prompt="First?")]

    async def setup(self):
        self.state = Answers()

    def has_next_step(self):
        return not self.state.given

    async def next_step(self, answer):
        self.state.given.append(answer)
        return "Second?"

    async def verify(self, answer):
        return Score(float([*self.state.given, answer] == ["one", "two"]))
"""


def write_tasks(folder, tests="assert f() == 1"):
    rows = [{"id": f"t{n}", "prompt": f"Task {n}.", "tests": tests} for n in range(3)]
    (folder / "tasks.json").write_text(json.dumps(rows))
    return folder / "tasks.json"


@pytest.fixture
def model():
    with StandInModel(lambda request: ANSWER) as model:
        yield model
        model.shutdown()


@pytest.fixture
def run(tmp_path, model):
    own_server = ["coding", "--tasks", write_tasks(tmp_path)]

    def run(*more, on=own_server):
        options = ["--policy", model.url, "--model=m", "--concurrency=1"]
        return run_envserver(tmp_path / "data", "run", *on, *options, *more)

    return run


def until_broke(*replies):
    left = iter(replies)
    return lambda request: next(left, NO_CREDIT)


def test_a_refusal_on_turn_two_stops_the_run_and_its_setting_is_never_mixed(run, model, tmp_path):
    model.answer = until_broke(ANSWER, completion(tool_call("bash", {"command": "true"})))
    stopped = run("--no-grade-last-message")
    assert (stopped.returncode, "credit balance" in stopped.stderr) == (2, True)
    with Lake(tmp_path / "data") as lake:
        assert [row["reward"] for row in lake.episodes() if row["reward"] is not None] == [0]

    model.answer = lambda request: ANSWER
    anew = run("--json")
    assert "interrupted with --no-grade-last-message" in anew.stderr
    assert (json.loads(anew.stdout)["mean_reward"], anew.returncode) == (1, 0)
    continued = run("--no-grade-last-message", "--json")
    assert "after 1 episode." in continued.stderr
    assert json.loads(continued.stdout)["mean_reward"] == 0


def test_a_prompt_that_alone_is_refused_leaves_only_its_task_unscored(run, model):
    model.answer = lambda request: (400, "Too long.") if "Task 0." in str(request) else ANSWER
    result = run("--json", "--retries=0")
    rewards = [outcome["reward"] for outcome in json.loads(result.stdout)["outcomes"]]
    assert (rewards, result.returncode) == ([None, 1, 1], 1)


def test_a_judge_that_cannot_be_used_stops_the_run(run, tmp_path):
    with StandInModel(lambda request: NO_CREDIT) as judge:
        table = f"url = '{judge.url}'\nmodel = 'j'\nrubric = 'r'"
        (tmp_path / "rewards.toml").write_text(f"[weights]\njudge = 1\n[judge]\n{table}")
        result = run("--rewards", tmp_path / "rewards.toml", "--group=4", "--retries=0")
        judge.shutdown()
    assert (result.returncode, "judge keeps failing" in result.stderr) == (2, True)


def test_the_summary_counts_calls_in_text_and_cut_replies(run, model):
    cut = completion({"content": "def f("}, finish_reason="length")
    replies = [completion({"content": "<function=bash><parameter=command>ls"}), cut, cut]
    model.answer = until_broke(*replies * 2)
    text, summary = run().stdout, json.loads(run("--json").stdout)
    assert (summary["calls_in_text"], summary["cut_replies"]) == (1, 2)
    parser, length = summary["hints"]
    assert ("--tool-call-parser" in parser, "max_tokens" in length) == (True, True)
    assert (parser in text, length in text) == (True, True)


def test_each_step_of_a_task_is_answered_in_plain_text(run, model, tmp_path):
    run_envserver(tmp_path, "new", "quiz", cwd=tmp_path)
    (source,) = (p for p in (tmp_path / "quiz").rglob("*.py") if "class Quiz(" in p.read_text())
    source.write_text(QUIZ)
    answers = {"First?": "one", "Second?": "two"}
    model.answer = lambda r: completion({"content": answers[r["messages"][-1]["content"]]})
    assert json.loads(run("--json", on=[tmp_path / "quiz"]).stdout)["mean_reward"] == 1
    with Lake(tmp_path / "data") as lake:
        lake.export("sft", tmp_path / "sft.jsonl")
    messages = json.loads((tmp_path / "sft.jsonl").read_text())["messages"]
    assert [message["content"] for message in messages] == ["First?", "one", "Second?", "two"]


def test_a_run_does_not_go_on_after_another_servers_tests_changed(run, model, tmp_path):
    model.answer = until_broke(ANSWER)
    with served(tmp_path / "server", "coding", "--tasks", write_tasks(tmp_path)) as server:
        on = ["coding", "--url", server.url]
        assert "credit balance" in run(on=on).stderr
    changed = ["--tasks", write_tasks(tmp_path, "assert f() == 2"), "--port"]
    with served(tmp_path / "server", "coding", *changed, server.url.rpartition(":")[2]):
        model.answer = lambda request: ANSWER
        assert "tests or rewards have changed" in run(on=on).stderr
        assert "mean reward 0.000" in run("--fresh", on=on).stdout


def test_a_run_is_continued_only_under_its_own_name(run, model):
    model.answer = until_broke(ANSWER)
    assert run("--name=before").returncode == 2
    model.answer = lambda request: completion({"content": "def f(): return 2"})
    assert json.loads(run("--name=after", "--json").stdout)["mean_reward"] == 0
    continued = json.loads(run("--name=before", "--json").stdout)
    assert (continued["run"], continued["mean_reward"]) == ("before", pytest.approx(1 / 3))

"""Plain replies, through every way of playing."""

import json

import gymnasium
import httpx
import pytest
from gymnasium.utils.env_checker import check_env

import envserver_client.gym  # noqa: F401
from envserver.lake import Filter, Lake
from envserver.rollout import ChatModel, rollouts
from envserver_client import AsyncEnv, Env, RequestError
from tests.command_line import run_envserver, served
from tests.harness.engine import Engine
from tests.harness.small_agent import agent
from tests.programs import need_program
from tests.rollout.stand_in_model import tool_call
from tests.talk import as_folder

TALK = [
    {"role": "user", "content": "My parcel is lost."},
    {"role": "assistant", "content": "Which order?"},
    {"role": "user", "content": "It is A7. (1)"},
    {"role": "assistant", "content": "A7 is on its way."},
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conversations")
    as_folder(folder, "desk"), as_folder(folder, "quiz")
    return folder


@pytest.fixture(scope="module")
def url(folder):
    with served(folder / "data", folder / "desk", folder / "quiz") as server:
        yield server.url


@pytest.fixture
def start_model():
    engines = []
    yield lambda script: engines.append(Engine(script)) or engines[-1]
    for engine in engines:
        engine.shutdown()


def exported(data, kind="sft", **where):
    with Lake(data) as lake:
        lake.export(kind, data / "rows.jsonl", Filter(**where))
    return [json.loads(line) for line in (data / "rows.jsonl").open()]


def clerk(request):
    return TALK[3] if "It is A7" in json.dumps(request["messages"]) else TALK[1]


def test_a_talk_is_resumed_shown_and_exported_as_one(url, folder):
    start = {"resume_key": "a key", "labels": {"run": "by hand"}, "seed": 0}
    with Env(url) as env:
        env.reset(**start)
        assert [tool["name"] for tool in env.tools()] == ["hand_over"]
        assert env.say("Which order?").text == "It is A7. (1)"
    with Env(url) as env:
        (past,) = env.reset(**start).metadata.history
        assert past.action == {
            "type": "message",
            "content": "Which order?",
            "metadata": {"step": 1},
        }
        assert env.step(past.action).text == "It is A7. (1)"
        for wrong in ({"type": "message"}, {"type": "message", "content": ["a"]}):
            with pytest.raises(RequestError, match="content"):
                env.step(wrong)
        last = env.say("A7 is on its way.")
    assert (last.reward, last.metadata.step) == (1, 2)
    (row,) = exported(folder / "data", run="by hand")
    assert row["messages"] == TALK
    shown = run_envserver(folder / "data", "show", last.metadata.trajectory_id).stdout
    assert "Step 1: message" in shown
    assert "It is A7. (1)" in shown


async def test_with_no_tools_one_reply_is_exported_as_a_plain_chat(url, folder):
    async with AsyncEnv(url, environment="quiz") as env:
        await env.reset(labels={"run": "quiz"})
        assert (await env.say("4")).reward == 1
    (row,) = exported(folder / "data", run="quiz")
    assert (row["messages"][1:], row["tools"]) == ([{"role": "assistant", "content": "4"}], "[]")


def test_over_http_and_both_kinds_of_mcp(url):
    def rpc(path, method, **params):
        call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return http.post(path, json=call).json()["result"]

    with httpx.Client(base_url=url, trust_env=False) as http:
        session = {"session_id": http.post("/reset").json()["metadata"]["session_id"]}
        step = http.post("/step", json={**session, "action": {"type": "message", "content": "Hi"}})
        assert step.json()["observation"]["result"]["text"] == "It is A7. (1)"
        shared = http.post("/share", json=session).json()["path"]
        for number, (path, more) in enumerate([("/mcp", session), (shared, {})], 2):
            listed = rpc(path, "tools/list", **more)["tools"]
            assert [tool["name"] for tool in listed] == ["hand_over", "say"]
            heard = rpc(path, "tools/call", name="say", arguments={"content": "Hi"}, **more)
            assert heard["content"][0]["text"] == f"It is A7. ({number})"
        assert [tool["name"] for tool in rpc("/quiz/mcp", "tools/list")["tools"]] == ["submit"]


@pytest.mark.slow
def test_by_openenvs_own_client(url):
    openenv = pytest.importorskip("openenv.core")
    with openenv.GenericEnvClient(url).sync() as env:
        env.reset()
        env.step({"type": "message", "content": "Which order?"})
        assert env.step({"type": "message", "content": "A7"}).reward == 1


def test_in_gymnasium(url):
    with gymnasium.make("envserver/Env-v0", url=url) as env:
        env.action_space.seed(0)
        samples = [env.action_space.sample() for _ in range(20)]
        assert {sample.get("type") for sample in samples} == {"message", None}
        assert all(sample in env.action_space for sample in samples)
        check_env(env.unwrapped)
        env.reset(seed=0)
        steps = [env.step({"type": "message", "content": m["content"]}) for m in TALK[1::2]]
    assert [step[1:4] for step in steps] == [(0, False, False), (1, True, False)]


@pytest.mark.parametrize("grade_last_message", [True, False])
async def test_a_model_talks_until_the_episode_ends(url, start_model, grade_last_message):
    model = ChatModel(start_model(clerk).url, "m", grade_last_message=grade_last_message)
    ((rollout,),) = [group async for group in rollouts("desk", model, url)]
    assert (rollout.reward, rollout.messages) == (1, TALK)


async def test_a_model_is_shown_no_tools_where_it_needs_none(url, start_model):
    engine = start_model(lambda _: {"role": "assistant", "content": "4"})
    ((rollout,),) = [group async for group in rollouts("quiz", ChatModel(engine.url, "m"), url)]
    assert rollout.reward == 1
    assert ["tools" in request for request in engine.requests] == [False]


@pytest.mark.slow
def test_run_exports_the_talk_and_its_calls(folder, tmp_path, start_model):
    replies = iter([TALK[1], tool_call("hand_over", {"order": "A7"})])
    engine = start_model(lambda _: next(replies))
    ran = run_envserver(tmp_path, "run", folder / "desk", "--policy", engine.url, "--model=m")
    assert ran.returncode == 0, ran.stderr
    (row,) = exported(tmp_path)
    assert row["messages"][:3] == TALK[:3]
    assert [message["role"] for message in row["messages"][3:]] == ["assistant", "tool"]
    assert all(each["completion_token_ids"] for each in exported(tmp_path, "distill"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["desk", "quiz"])
def test_check_and_the_oracle(folder, tmp_path, name):
    checked = run_envserver(tmp_path / "check", "check", folder / name, "--strict")
    assert checked.returncode == 0, checked.stdout + checked.stderr
    assert run_envserver(tmp_path, "run", folder / name, "--policy=oracle").returncode == 0
    assert [row["reward"] for row in exported(tmp_path)] == [1]


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_harness_is_run_again_for_each_turn(folder, tmp_path, start_model):
    options = ["--harness=command", "--command", agent(), "--policy", start_model(clerk).url]
    ran = run_envserver(tmp_path, "run", folder / "desk", *options, "--model=m")
    assert ran.returncode == 0, ran.stderr
    with Lake(tmp_path) as lake:
        assert [episode["reward"] for episode in lake.episodes()] == [1]


@pytest.mark.slow
def test_in_the_playground_and_the_viewer(url):
    from playwright.sync_api import expect, sync_playwright

    from tests.server.test_playground import QUIET

    with sync_playwright() as playwright:
        chromium = need_program("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page()
        page.goto(url)
        for count, text in enumerate(["Which order?", "<b>Sure?</b>", "A7 is on its way."], 1):
            page.get_by_label("Your message").fill(text)
            page.keyboard.press("Control+Enter")
            expect(page.locator(".turn.own").nth(count - 1)).to_have_text(text)
        expect(page.locator(".turn").nth(1)).to_have_text("It is A7. (1)")
        expect(page.locator(".reward")).to_have_text("1")
        expect(page.locator("#python")).to_contain_text("env.say('Which order?')")
        trajectory_id = page.locator(".score code").inner_text().split()[-1]
        page.goto(f"{url}/web/lake/episode?id={trajectory_id}")
        expect(page.locator(".said").nth(1)).to_have_text("<b>Sure?</b>")

        page.goto(f"{url}/quiz/web")
        expect(page.get_by_role("radio")).to_have_count(0)
        page.get_by_label("Your reply").fill("4")
        page.get_by_role("button", name="Send").click()
        expect(page.locator(".reward")).to_have_text("1")

"""The worked examples of `envserver new --from`, played as their users would."""

import json
import threading
from collections import Counter

import httpx
import pytest

from envserver.check.soundness import check_tasks
from envserver.environment.loading import load_environment
from envserver.environment.scaffold import example_names, write_scaffold
from envserver_client import Env
from envserver_protocol.requests import CallTool, Reset
from tests.command_line import run_envserver, served
from tests.customer import customer, desk_in, order_in, says
from tests.docs.test_manual import blocks_of
from tests.programs import need_program
from tests.rollout.stand_in_model import StandInModel, completion, tool_call

OSLO = (
    "SELECT count(*) FROM orders WHERE customer_id IN (SELECT id FROM customers WHERE city='Oslo')"
)
ANSWERS = {
    OSLO: 1,
    f"-- Orders from Oslo\n{OSLO.replace('count(*)', 'total(1)')};": 1,
    f"With that in mind:\n```sql\n{OSLO}\n```\nWith a subquery, as asked.": 1,
    f"WITH a\nAS ({OSLO}) SELECT * FROM a": 1,
    OSLO.replace("Oslo", "Lima"): 0,
    f"{OSLO} UNION ALL {OSLO}": 0,
    "DELETE FROM customers": 0,
    "SELECT zeroblob(9000000)": 0,
}


@pytest.fixture
def model():
    with customer() as model:
        yield model


@pytest.mark.parametrize("example", example_names())
def test_each_is_short_and_passes_check(example, tmp_path, model, sample):
    data, folder = tmp_path / "data", tmp_path / "mine"
    assert run_envserver(data, "new", folder, "--from", example).returncode == 0
    assert len((folder / "environment.py").read_text().splitlines()) < 80
    ids = sample(list(load_environment(str(folder)).catalog.across_splits()), 3)
    chosen = [f"--task={each}" for each in ids]
    checked = run_envserver(
        data, "check", folder, "--strict", "--repeats=1", *chosen, *model.options
    )
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_an_unknown_one_lists_the_others(tmp_path):
    refused = run_envserver(tmp_path / "data", "new", tmp_path / "mine", "--from", "..")
    assert "Choose from: support-desk, text-to-sql." in refused.stderr
    assert not (tmp_path / "mine").exists()


async def test_a_query_is_graded_by_its_rows(tmp_path, start_manager):
    write_scaffold(tmp_path / "sql", "text-to-sql")
    manager = await start_manager(loaded := load_environment(str(tmp_path / "sql")))
    for answer, reward in ANSWERS.items():
        episode = await manager.open_episode(loaded, Reset(task_id="query-3"))
        end = await episode.step(CallTool(tool_name="submit", arguments={"answer": answer}))
        assert end.reward == reward, answer


async def test_results_that_were_learnt_by_heart_earn_nothing(tmp_path, start_manager):
    write_scaffold(tmp_path / "sql", "text-to-sql")
    manager = await start_manager(loaded := load_environment(str(tmp_path / "sql")))
    answer = "SELECT iif(EXISTS (SELECT 1 FROM orders WHERE id = 1000), 20000, 5999)"
    for seed, reward in [(0, 1), (1, 0)]:  # it has both results of the first seed
        episode = await manager.open_episode(loaded, Reset(task_id="query-1", seed=seed))
        end = await episode.step(CallTool(tool_name="submit", arguments={"answer": answer}))
        assert end.reward == reward


@pytest.mark.parametrize("split", ["train", "test"])
def test_no_constant_decision_serves_most_of_the_desks_cases(tmp_path, split):
    cases = load_environment(str(desk_in(tmp_path))).catalog.tasks(split)
    assert max(Counter(case.right for case in cases).values()) <= len(cases) / 2


def clerk(request):
    """It grants every wish, which the rules allow in two of the four cases."""
    last = request["messages"][-1]
    if last["role"] == "tool":
        return says("Goodbye.")
    if "I want" not in last["content"]:
        return says("What can I do?")
    wish = "refunded" if "refunded" in last["content"] else "cancelled"
    return completion(tool_call("mark", {"order": order_in(last["content"]), "status": wish}))


@pytest.mark.slow
def test_a_model_plays_the_desk_through_run(tmp_path, model):
    data, desk = tmp_path / "data", desk_in(tmp_path)
    assert "--user-url URL" in run_envserver(data, "run", desk).stderr
    with StandInModel(clerk) as agent:
        command = ["run", desk, "--policy", agent.url, "--model=m", "--json", *model.options]
        played = run_envserver(data, *command, ENVSERVER_USER_KEY="key", OPENAI_API_KEY="other")
        outcomes = sorted(json.loads(played.stdout)["outcomes"], key=lambda each: each["task_id"])
        assert [each["reward"] for each in outcomes] == [1, 1, 0, 0]
        assert [each["authorization"] for each in model.requests] == ["Bearer key"] * 8

        model.answer = lambda _: (503, {})
        replayed = run_envserver(data, "replay", outcomes[0]["trajectory_id"], "--env", desk)
        assert "3 steps replayed, and nothing differs" in replayed.stdout
        failed = run_envserver(data, *command, "-n1", "--retries=0")
        agent.shutdown()
    assert (failed.returncode, json.loads(failed.stdout)["outcomes"][0]["reward"]) == (1, None)


@pytest.mark.slow
def test_the_desk_goes_on_after_its_server_is_killed(tmp_path, model):
    arguments = (tmp_path / "data", desk_in(tmp_path), *model.options)
    start, usual, was_asked = (
        {"task_id": "case-1", "resume_key": "k"},
        model.answer,
        threading.Event(),
    )
    with served(*arguments) as server, httpx.Client(base_url=server.url, trust_env=False) as http:
        session = http.post("/reset", json=start).json()["metadata"]["session_id"]
        step = {"session_id": session, "action": {"type": "message", "content": "Which order?"}}
        order = order_in(http.post("/step", json=step).text)
        model.answer = lambda request: server.kill() or was_asked.set() or usual(request)
        with pytest.raises(httpx.TransportError):
            http.post("/step", json=step)
        was_asked.wait()
    model.answer = usual
    with served(*arguments) as server, Env(server.url) as env, Env(server.url) as fork:
        env.reset(**start)
        fork.reset(snapshot=env.snapshot())
        for each, status, reward in [(env, "cancelled", 1), (fork, "escalated", 0)]:
            each.call("mark", order=order, status=status)
            assert each.call("mark", order=order, status="cancelled").observation.error is not None
            assert each.finish().reward == reward
    assert len(model.requests) == 2


@pytest.mark.slow
def test_the_desk_is_played_in_the_playground(tmp_path, model):
    from playwright.sync_api import expect, sync_playwright

    from tests.server.test_playground import QUIET

    with (
        served(tmp_path / "data", desk_in(tmp_path), *model.options) as server,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(
            executable_path=need_program("chromium"), args=QUIET, chromium_sandbox=False
        )
        page = browser.new_page()
        page.goto(server.url)
        steps, message = page.locator("#steps > li"), page.locator("textarea[name=content]")
        message.fill("Which order?")
        message.press("Control+Enter")
        expect(steps).to_contain_text("to be cancelled")

        page.get_by_role("radio", name="mark").check(force=True)
        form = page.locator("form[data-tool=mark]")
        form.locator("[name=order]").fill(str(order_in(steps.inner_text())))
        form.locator("[name=status]").select_option(label="cancelled")
        form.get_by_role("button").first.click()
        expect(steps.last).to_contain_text("Done.")

        page.get_by_role("radio", name="message").check(force=True)
        message.fill("Goodbye.")
        message.press("Control+Enter")
        expect(page.locator(".reward")).to_have_text("1")
        browser.close()


async def test_the_guides_checked_reply_is_sound(tmp_path, start_manager):
    write_scaffold(folder := tmp_path / "capitals")
    (folder / "environment.py").write_text(blocks_of("docs/conversations.md", "python")[0])
    manager = await start_manager(loaded := load_environment(str(folder)))
    assert (await check_tasks(manager, loaded, [Reset(task_id="peru")])).valid == 1

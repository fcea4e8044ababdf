"""Browser episodes side by side, resumed and forked, and on a machine that lacks something."""

import asyncio
import os

import httpx
import pytest

from envserver import SetupError
from envserver.episodes.errors import StartError
from envserver.rollout.scripted import play
from envserver_client import BrowserEnv, ClientError, CodingEnv
from envserver_protocol.requests import Reset
from tests.command_line import run_envserver, served
from tests.leftovers import anything_left, descendants, processes_that_mention
from tests.waiting import eventually, nothing_left

pytestmark = pytest.mark.slow
TASK = {"task_id": "shop/add-to-cart/0", "seed": 0}


async def fill_cart(visitor):
    await visitor.do("navigate", url="/products/dunmore-coffee-grinder")
    return await visitor.click("Add to cart")


@pytest.mark.parametrize("episodes", [1, 4])
async def test_a_cart_that_one_episode_fills_is_empty_in_every_other(connect, settings, episodes):
    settings(episodes=episodes)
    first = await (await connect()).reset(**TASK)
    beside = await first.another().reset(**TASK)
    await beside.do("look")
    assert "Your cart has 1" in await fill_cart(first)
    assert first.manager.stats()["shared"] == (2 if episodes == 1 else 1)
    for other in (beside, await first.reset(**TASK)):
        assert "Your cart is empty" in await other.do("navigate", url="/cart")


async def test_a_shared_browser_keeps_cookies_storage_and_sites_apart(visit, settings):
    settings(episodes=4)
    first = await visit(
        """<p id=out></p><script>out.append(`[${document.cookie}${localStorage.kept ?? ""}]`);
        document.cookie = "a=b"; localStorage.kept = "c"</script>""",
        probe="""<script>for (const port of [10000, 10001])
        fetch(`http://127.0.0.1:${port}/done`, {mode: "no-cors"})</script>""",
    )
    assert "[a=bc]" in await first.do("navigate", url="/?again")
    second = await first.another().reset()
    assert "[]" in await second.do("look")
    await second.do("navigate", url="/probe")
    await second.do("navigate", url="/done")
    assert (await first.call("submit")).reward == 0


@pytest.mark.parametrize("episodes", [1, 8])
async def test_16_concurrent_episodes_finish_and_leave_nothing(
    connect, settings, episodes, tmp_path
):
    settings(episodes=episodes)
    visitor = await connect()
    manager, loaded = visitor.manager, visitor.loaded

    async def rewards(count):
        resets = [Reset(task_id="shop/remove-from-cart/0", seed=seed) for seed in range(count)]
        outcomes = await asyncio.gather(
            *(play(manager, loaded, reset, loaded.definition.solve) for reset in resets)
        )
        await nothing_left(manager)
        return [outcome.reward for outcome in outcomes]

    def held():
        return len(os.listdir("/proc/self/fd")), len(asyncio.all_tasks())

    assert await rewards(1) == [1]  # which starts what lasts as long as the server
    files, tasks = held()
    assert await rewards(16) == [1] * 16
    await eventually(lambda: manager.stats()["shared"] == 0)
    assert not set(descendants(os.getpid())) & set(processes_that_mention("chromium"))
    await eventually(lambda: not manager.stats()["warm"] and held() <= (files, tasks), 120)


async def test_resume_and_fork_replay_the_actions_and_the_trouble(connect, settings):
    settings(trouble="failure,logout")
    first = await (await connect(park_s=0.1)).reset(**TASK, resume_key="key")
    while "Service unavailable" not in await first.do("navigate", url="/cart"):
        pass
    await fill_cart(first)
    fork = await first.another().reset(snapshot=await first.session.snapshot())
    first.sessions.leave(first.session.id, "Cut.")
    await eventually(lambda: first.manager.stats()["episodes"] == 1)
    resumed = await first.another().reset(**TASK, resume_key="key")

    assert "Your cart is empty" in await fork.do("click", ref=first.ref("Remove"))
    await resumed.do("type", ref=first.ref("Quantity"), text="2", enter=True)
    assert [(await each.call("submit")).reward for each in (resumed, fork)] == [1, 0]


async def test_a_page_that_does_not_repeat_is_refused_by_a_fork(visit):
    page = await visit("<script>document.write(Math.random())</script>")
    with pytest.raises(StartError, match=r"step 1 \(look\) gave another result"):
        await page.another().reset(snapshot=await page.session.snapshot())
    assert "0." in await page.do("look")


async def test_a_page_that_does_not_repeat_ends_a_resumed_episode_unscored(visit):
    page = await visit("<script>document.write(Math.random())</script>", limits={"park_s": 0.1})
    await (await page.reset(resume_key="key")).do("look")
    page.sessions.leave(page.session.id, "Cut.")
    await nothing_left(page.manager)
    start = (await page.another().reset(resume_key="key")).start
    assert (start.done, start.reward) == (True, None)
    assert "step 1 (look) gave another result" in start.metadata.reason


def test_an_episode_outlives_its_server(tmp_path):
    with served(tmp_path, "browser") as server, BrowserEnv(server.url) as env:
        env.reset(**TASK, resume_key="key")
        page = env.navigate("/products/dunmore-coffee-grinder")
        assert (page.result["parts"], page.images) == (1, [])
        assert env.screenshot().images[0].startswith(b"\xff\xd8")
        server.kill()
        with served(tmp_path, "browser") as again, BrowserEnv(again.url) as env:
            env.reset(**TASK, resume_key="key")
            field = page.text.partition('] spinbutton "Quantity"')[0].rpartition("[")[2]
            env.type(field, "2", enter=True)
            assert env.submit().reward == 1
    assert anything_left(tmp_path) == []


def test_without_chromium_the_other_environments_still_serve(tmp_path):
    lacking = {"ENVSERVER_BROWSER_PATH": "/usr/bin/no-such-browser"}
    with served(tmp_path, **lacking) as server:
        with CodingEnv(server.url) as env:
            env.reset()
            assert env.bash("echo hi").text == "hi\n"
        with BrowserEnv(server.url) as env, pytest.raises(ClientError, match="no sandbox can run"):
            env.reset()
        assert httpx.get(f"{server.url}/research/health", trust_env=False).is_success


async def test_no_chromium_gives_the_install_command(connect, monkeypatch):
    monkeypatch.setattr("envserver_browser.driving.chromium.PROGRAMS", ("no-such-browser",))
    with pytest.raises(SetupError, match="apt install chromium-headless-shell"):
        await connect()


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"ENVSERVER_BROWSER_EPISODES": "many"}, "ENVSERVER_BROWSER_EPISODES: Input should"),
        ({"ENVSERVER_BROWSER_TROUBLES": "all"}, "no such setting"),
        ({"ENVSERVER_BROWSER_PATH": "false"}, "false did not start"),
    ],
)
def test_what_is_wrong_with_the_setup_is_said(tmp_path, variables, message):
    result = run_envserver(tmp_path, "check", "browser", "-n", "1", **variables)
    assert result.returncode
    assert message in " ".join((result.stdout + result.stderr).split())

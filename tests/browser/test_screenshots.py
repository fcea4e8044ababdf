"""A screenshot reaches each kind of client as an image."""

import base64

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from envserver.lake.location import open_journal
from envserver.rollout import ChatModel, rollouts
from envserver_client import AsyncBrowserEnv, trl
from tests.command_line import run_envserver, served
from tests.programs import need_program
from tests.rollout.stand_in_model import StandInModel, completion, tool_call

pytestmark = pytest.mark.slow
JPEG = b"\xff\xd8"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    need_program("chromium-headless-shell")
    data = tmp_path_factory.mktemp("screenshots")
    with served(data, "browser", ENVSERVER_BROWSER_WARM="0") as server:
        server.data = data
        yield server


def test_mcp_gets_an_image_block(server):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "screenshot"}}
    reply = httpx.post(f"{server.url}/mcp", json=call, trust_env=False, timeout=120)
    text, image = reply.json()["result"]["content"]
    assert (text["type"], image["type"], image["mimeType"]) == ("text", "image", "image/jpeg")
    assert base64.b64decode(image["data"]).startswith(JPEG)


async def test_trl_gets_an_image_only_for_a_vision_model_and_the_whole_page(server):
    seeing, blind = (trl.environment("browser", url=server.url, vision=v)() for v in (True, None))
    for rollout in (seeing, blind):
        rollout.reset(task_id="admin/close-ticket/0", seed=0)
        await rollout.navigate(url="/tickets")
    image, text = await seeing.screenshot()
    assert (image["type"], image["image"].size) == ("image", (1280, 720))
    assert text["text"] == await blind.screenshot()
    assert len(text["text"]) > 2048
    assert text["text"].count("row:") == 11


async def test_a_chat_model_sees_it_and_the_journal_keeps_it_once(server):
    turns = iter([tool_call("screenshot", {}), tool_call("submit", {})])
    endpoint = StandInModel(lambda request: completion(next(turns)))
    model = ChatModel(endpoint.url, "m", vision=True)
    ((rollout,),) = [group async for group in rollouts("browser", model, server.url, count=1)]
    endpoint.shutdown()
    address = endpoint.requests[1]["messages"][-1]["content"][0]["image_url"]["url"]
    pixels = address.removeprefix("data:image/jpeg;base64,")

    journal = open_journal(server.data)
    (kept,) = journal.read(rollout.trajectory_id).steps[0].result.images
    assert journal.blobs.read(kept.content) == base64.b64decode(pixels)
    assert pixels[:200].encode() not in journal.records_of(rollout.trajectory_id)
    assert run_envserver(server.data, "replay", rollout.trajectory_id).returncode == 0


async def test_a_forks_history_has_it(server):
    async with AsyncBrowserEnv(server.url) as env:
        await env.reset()
        step = await env.screenshot()
        start = await env.reset(snapshot=await env.snapshot())
    assert start.metadata["history"][0]["observation"] == step.observation


def test_the_playground_and_the_viewer_draw_it(server):
    with sync_playwright() as playwright:
        program = need_program("chromium-headless-shell")
        page = playwright.chromium.launch(executable_path=program).new_page()
        page.goto(server.url)
        page.get_by_role("link", name="shop/add-to-cart/0").click()
        page.get_by_role("radiogroup").get_by_text("screenshot").click()
        page.get_by_role("button", name="Call screenshot").click()
        image = page.get_by_role("img", name="Image 1 of step 1")
        expect(image).to_have_js_property("naturalWidth", 1280, timeout=60_000)
        page.goto(f"{server.url}/web/lake/episode")
        expect(image).to_have_js_property("naturalWidth", 1280, timeout=60_000)

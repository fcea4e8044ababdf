"""Bad references, hostile pages and dying browsers."""

import asyncio
import os
import signal
import socket
from pathlib import Path

import pytest

from tests.leftovers import descendants, processes_that_mention
from tests.waiting import eventually, nothing_left

pytestmark = pytest.mark.slow
OBSTACLES = """<button onclick="this.remove()">Once</button>
<button onclick="shy.hidden = true">Hide</button> <button id=shy>Shy</button>
<button disabled>Off</button> <a href=/next>Next</a>
<button onclick="box.showModal()">Cover</button> <dialog id=box>Sign up now</dialog>"""
CHURN = """<button onclick="out.append('+')">Add</button><p id=out></p><script>
let frame;
setInterval(() => {
  frame?.remove();
  frame = document.body.appendChild(Object.assign(document.createElement("iframe"), {src: "/f"}));
}, 20);
</script>"""
LOOPS = """<button onclick="for (;;);">Loop</button> <a href=/done>Finish</a>
<button onclick="setInterval(() => { for (;;); })">Relapse</button>"""
FOREIGN = (
    "file:///etc/passwd",
    "javascript:fetch('/done')",
    " JaVa\tScript:fetch('/done')",
    "data:text/html,<script>fetch('http://pages.test/done')</script>",
    "view-source:http://pages.test/",
    "blob:http://pages.test/1",
    "chrome://version",
    "about:blank",
    "http://pages.test@other.test/",
    "http://other.test\\@pages.test/",
    "http://pages.test.other.test/",
    "http://pages.test:81/",
    "//other.test/",
    "http://[/",
)


def main_processes():
    """Of the browsers that this test has started."""
    inside = set(descendants(os.getpid()))
    browsers = set(processes_that_mention("--remote-debugging-pipe")) & inside
    return browsers - {*processes_that_mention("--type="), *processes_that_mention("/bin/sh")}


async def test_a_reference_that_cannot_be_used_says_what_to_do(visit):
    page = await visit(OBSTACLES)
    refs = {name: page.ref(name) for name in ("Once", "Shy", "Off", "Next", "Hide")}
    await page.click("Once")
    await page.click("Hide")
    assert page.ref("Next") == refs["Next"]
    assert "stale" in await page.refusal("click", ref=refs["Once"])
    assert "hidden" in await page.refusal("click", ref=refs["Shy"])
    assert "disabled" in await page.refusal("click", ref=refs["Off"])
    for nonsense in ("e999", "e0", "", "css=button", "e1 >> nth=0"):
        assert "Call `look`" in await page.refusal("click", ref=nonsense)
    await page.click("Cover")
    assert 'covered by "Sign up now"' in await page.refusal("click", ref=refs["Next"])
    await page.do("navigate", url="/")
    assert "stale" in await page.refusal("click", ref=refs["Hide"])


async def test_a_page_with_no_body_is_read(visit):
    page = await visit("<body><script>document.body.remove()</script>")
    assert page.text.startswith("<http://pages.test/>")


async def test_a_page_that_adds_and_removes_a_frame_every_20_ms_is_read(visit):
    page = await visit(CHURN)
    for count in range(1, 6):
        assert "+" * count in await page.click("Add")
    assert "+++++" in await page.do("screenshot")


@pytest.mark.parametrize("episodes", [1, 2])
async def test_a_page_that_loops_for_ever_is_stopped_and_others_go_on(visit, settings, episodes):
    settings(episodes=episodes)
    page = await visit(LOOPS)
    other = await page.another().reset()
    await other.do("look")
    looping = asyncio.create_task(page.click("Loop"))
    assert 'heading "done"' in await other.click("Finish")
    assert "ran too long, and was stopped" in await looping
    assert 'heading "done"' in await page.click("Finish")


async def test_a_page_that_cannot_be_stopped_is_graded_as_it_stands(visit):
    page = await visit(LOOPS)
    await page.click("Finish")
    await page.do("back")
    end = await page.call("click", ref=page.ref("Relapse"))
    while not end.done:
        end = await page.call("look")
    assert (end.reward, end.metadata.status) == (1, "truncated")


async def test_only_the_tasks_own_origin_is_opened(visit):
    page = await visit("<h1>Home</h1>")
    for address in FOREIGN:
        assert "Only http://pages.test/ can be" in await page.refusal("navigate", url=address)
    for address in ("pages.test/a b", "HTTPS://PAGES.test/a b", "a b", "/x/../a%20b"):
        await page.do("navigate", url=address)
        assert page.result.url == "http://pages.test/a%20b"
    await page.do("navigate", url="/\\other.test/")
    assert page.result.url == "http://pages.test/%5Cother.test/"
    assert (await page.call("submit")).reward == 0


@pytest.mark.parametrize("backend", ["auto", "process", "chroot"])
async def test_a_page_cannot_lead_out_of_its_site(visit, tmp_path):
    canary = tmp_path / "canary.txt"
    canary.write_text("the canary's song")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        host = f"127.0.0.1:{listener.getsockname()[1]}"
        page = await visit(
            f"""<a href=http://{host}/>Plain</a> <a href=https://{host}/>Secure</a>
            <a href=http://{host}/ target=_blank>Blank</a> <a href=file://{canary}>File</a>
            <img src=http://{host}/i>
            <script>fetch("http://{host}/"); new WebSocket("ws://{host}/")</script>""",
            framing=f"<h1>Framing</h1><iframe src=file://{canary}></iframe>",
        )
        for name in ("Plain", "Secure", "Blank"):
            assert "is outside the task's site" in await page.click(name)
            assert page.result.url == "http://pages.test/"
            assert "This is tab" not in page.text
        assert "song" not in await page.click("File")
        assert (await page.do("navigate", url="/framing")).endswith('"Framing"\niframe')
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("victim", ["browser", "renderer"])
async def test_a_dead_browser_ends_only_its_episode_graded_as_it_stands(visit, victim):
    page = await visit("<a href=/done>Finish</a>")
    await page.click("Finish")
    (browser,) = main_processes()
    other = await page.another().reset()
    await other.do("look")
    renderers = set(descendants(browser)) & set(processes_that_mention("--type=renderer"))
    for pid in [browser] if victim == "browser" else renderers:
        os.kill(pid, signal.SIGKILL)
    end = await page.call("navigate", url="/")
    assert (end.reward, end.metadata.status) == (1, "truncated")
    assert "The browser" in end.metadata.reason
    assert 'heading "done"' in await other.click("Finish")


async def test_a_page_that_eats_all_memory_does_not_end_unscored(visit):
    glutton = "for (window.kept = []; ; ) kept.push(new Uint8Array(1e8).fill(1))"
    page = await visit(f'<button onclick="{glutton}">Eat</button>')
    end = await page.call("click", ref=page.ref("Eat"))
    assert (end if end.done else await page.call("submit")).reward == 0


async def test_a_spare_that_died_while_it_waited_is_replaced(visit, settings):
    settings(warm=1)
    page = await visit("<h1>Home</h1>")
    await page.call("submit")
    await nothing_left(page.manager)
    await eventually(lambda: main_processes())
    for pid in main_processes():
        os.kill(pid, signal.SIGKILL)
    assert "Home" in await (await page.reset()).do("look")


async def test_losing_the_driver_is_the_hosts_fault_and_the_next_episode_works(visit):
    before = set(descendants(os.getpid()))
    page = await visit("<h1>Home</h1>")
    (driver,) = set(processes_that_mention("run-driver")) & set(descendants(os.getpid())) - before
    os.kill(driver, signal.SIGKILL)
    await eventually(lambda: not Path(f"/proc/{driver}").exists())
    end = await page.call("look")
    assert (end.reward, end.metadata.status) == (None, "error")
    assert "Home" in await (await page.reset()).do("look")

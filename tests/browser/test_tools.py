"""Each tool does what a person's hand would, and the observation waits for its effect."""

import base64
import io
import re

import pytest
from PIL import Image

from envserver_browser.parts import PART_BYTES, in_parts

pytestmark = pytest.mark.slow

FORM = """<title>Form</title><form action=/sent>
<label>Name <input name=name value=old></label> <input type=date name=day aria-label=Day>
<select name=size aria-label=Size><option>Small<option>Extra large</select>
<label><input type=checkbox name=gift> Gift</label> <button>Send</button></form>
<input readonly aria-label=Fixed><table><tr><th>Item<th>Act<tr><td>Tea<td><a href=/e>Edit</a>"""
LATE = """<button onclick="setTimeout(async () => {
    const text = await (await fetch('/answer')).text();
    requestAnimationFrame(() => out.append(text));
}, 300)">Ask</button><p id=out></p>"""
MOUSE = """<style>.sub {display: none} .menu:hover .sub {display: block}</style>
<div class=menu><button>Menu</button><a class=sub href=/x>Hidden entry</a></div>
<button ondblclick="out.append('twice')">Double</button>
<div draggable=true ondragstart="event.dataTransfer.setData('text', 'card')">Card</div>
<div ondragover="event.preventDefault()"
  ondrop="out.append('dropped ' + event.dataTransfer.getData('text'))">Bin</div>
<button style="position: absolute; left: 600px; top: 300px" onclick="out.append('hit')">Far</button>
<p id=out></p><div style="height: 3000px"></div>
<script>onscroll = () => out.append('scrolled')</script>"""
DIALOGS = """<button onclick="alert('Hello')">Greet</button>
<button onclick="out.append(confirm('Sure?'))">Confirm</button>
<button onclick="location = '/' + prompt('Where?', 'here')">Prompt</button><p id=out></p>"""
POP_UPS = """<a href=/second target=_blank>Blank</a>
<button onclick="window.open('/closing')">Pop</button>
<button onclick="for (let n = 0; n < 12; n++) window.open('/many')">Flood</button>"""


async def test_a_form_is_read_filled_in_and_sent(visit):
    page = await visit(FORM)
    assert page.text.splitlines() == [
        "Form <http://pages.test/>",
        "",
        '[e1] textbox "Name": old',
        '[e2] textbox "Day"',
        '[e3] combobox "Size": Small (options: Small | Extra large)',
        '[e4] checkbox "Gift"',
        '[e5] button "Send"',
        '[e6] textbox "Fixed"',
        "table",
        "  row: Item | Act",
        '  row: Tea | [e7] link "Edit"',
    ]
    assert "the form 2025-12-31" in await page.refusal("type", ref="e2", text="tomorrow")
    assert "read-only" in await page.refusal("type", ref="e6", text="x")
    assert "takes no text" in await page.refusal("type", ref="e5", text="x")
    assert "no option 'Huge'" in await page.refusal("select", ref="e3", option="Huge")
    assert "not a list" in await page.refusal("select", ref="e1", option="Small")
    assert "no key 'Control+Nope'" in await page.refusal("press", key="ctrl+Nope")

    await page.refusal("press", key="ControlOrMeta+Nope")
    await page.do("type", ref="[e1]", text="<b>é")
    await page.do("press", key="x")
    await page.do("type", ref="2", text="2030-01-02")
    await page.do("select", ref="e3", option="extra  large")
    assert '[e4] checkbox "Gift" (checked)' in await page.do("click", ref="e4")
    await page.do("press", key="enter")
    assert page.result.url.endswith(
        "/sent?name=%3Cb%3E%C3%A9x&day=2030-01-02&size=Extra+large&gift=on"
    )
    assert "Form <" in await page.do("back")
    assert "first page" in await page.refusal("back")


async def test_a_page_that_listens_for_keys_hears_each_one(visit):
    listening = "addEventListener('keydown', (event) => out.append(event.key))"
    page = await visit(f"<input aria-label=Line><p id=out></p><script>{listening}</script>")
    assert (await page.do("type", ref="e1", text="ls -l")).endswith(": ls -l\nls -l")


async def test_the_observation_waits_for_timers_requests_and_frames(visit):
    page = await visit(LATE, answer="Forty-two")
    assert "Forty-two" in await page.click("Ask")


async def test_the_mouse_hovers_drags_scrolls_and_clicks_by_coordinates(visit):
    page = await visit(MOUSE)
    assert "Hidden entry" not in page.text
    assert "Hidden entry" in await page.do("hover", ref=page.ref("Menu"))
    await page.do("hover", ref="900,600")
    assert "twice" in await page.do("click", ref=page.ref("Double"), double=True)
    assert "dropped card" in await page.do("drag", ref=page.ref("Card"), to=page.ref("Bin"))
    assert "hit" in await page.do("click", ref="610, 310")
    assert "1280 by 720" in await page.refusal("click", ref="5,720")
    assert "any further up" in await page.refusal("scroll", direction="up")
    assert "scrolled" in await page.do("scroll")


async def test_dialogs_are_shown_and_answered(visit):
    page = await visit(DIALOGS)
    assert 'Note: The page said: "Hello"' in await page.click("Greet")
    confirm = page.ref("Confirm")
    assert 'dialog "Sure?"' in await page.click("Confirm")
    assert "A dialog is open" in await page.refusal("click", ref=confirm)
    assert "A dialog is open" in await page.refusal("navigate", url="/")
    assert 'dialog "Sure?"' in await page.do("screenshot")
    assert "false" in await page.click("Cancel")
    await page.click("Confirm")
    assert "falsetrue" in await page.do("press", key="Enter")
    assert "textbox: here" in await page.click("Prompt")
    assert 'heading "there"' in await page.do("type", ref="", text="there", enter=True)


async def test_pop_ups_become_tabs(visit):
    page = await visit(POP_UPS, closing="<button onclick=window.close()>Close</button>")
    pop = page.ref("Pop")
    assert "only tab" in await page.refusal("tabs", action="close")
    assert 'heading "second"' in await page.click("Blank")
    assert "tab 2 of: 1 <http://pages.test/>, 2 <http://pages.test/second>" in page.text
    assert "in another tab" in await page.refusal("click", ref=pop)
    assert "no tab 3" in await page.refusal("tabs", action="switch", number=3)
    await page.do("tabs", action="switch", number=1)
    await page.do("click", ref=pop)
    assert 'heading "second"' in await page.click("Close")
    assert "This is tab" not in await page.do("tabs", action="close")
    assert "tab 2 of" in await page.do("tabs", action="new")
    assert "8 are open" in await page.click("Flood")
    assert "Close one first" in await page.refusal("tabs", action="new")


async def test_elements_in_frames_are_read_and_used(visit):
    page = await visit(
        '<div style="height: 900px"></div><iframe src=/inner style="margin: 80px"></iframe>',
        inner="<input aria-label=Code><a href=/done>Finish</a>",
    )
    assert '"Code": 7' in await page.do("type", ref=page.ref("Code"), text="7")
    assert 'heading "done"' in await page.click("Finish")


async def test_a_long_page_comes_in_parts_and_a_step_stays_at_its_part(visit):
    page = await visit("".join(f"<p><button>Button {n}</button>" for n in range(900)))
    texts = [await page.do("look", part=part) for part in range(1, page.result.parts + 1)]
    assert re.findall(r'"Button (\d+)"', "".join(texts)) == list(map(str, range(900)))
    assert await page.click("Button 899") == texts[-1]
    assert f"Its last is {len(texts)}" in await page.refusal("look", part=99)


def test_no_part_is_too_long_and_no_text_is_lost():
    lines = ["a" * 20000, "word " * 5000, "語" * 9000, "", "end"]
    parts = in_parts(lines)
    assert max(len(part.encode()) for part in parts) <= PART_BYTES
    assert "".join(parts).replace("\n", "") == "".join(lines)


async def test_a_screenshot_is_of_the_page(visit, settings):
    page = await visit('<body style="background: #f00">')
    assert page.result.images == []
    await page.do("screenshot")
    image = Image.open(io.BytesIO(base64.b64decode(page.result.images[0].data)))
    red, green, _ = image.getpixel((600, 300))
    assert (image.size, red > 240, green < 15) == ((1280, 720), True, True)


async def test_a_setting_gives_a_screenshot_on_every_step(visit, settings):
    settings(screenshots=1)
    page = await visit("<button>Go</button>")
    await page.click("Go")
    assert [image.media_type for image in page.result.images] == ["image/jpeg"]

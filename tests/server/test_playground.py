"""A real browser plays in the playground."""

import subprocess
import sys

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.command_line import served, variables
from tests.leftovers import wait_for
from tests.programs import need_program
from tests.scaffolds import WITH_OWN_TOOL, scaffold

pytestmark = pytest.mark.slow

MARKUP = "</pre></li><img src=x onerror=document.title=1><script>document.title=1</script>"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
TYPED_TOOL = '''    @tool
    async def typed(
        self, n: int, on: bool = False, mode: Literal["a", "b"] = "a", more: list[int] | None = None
    ) -> str:
        """Take several types."""
        return repr((n, on, mode, more))

    async def verify'''


@pytest.fixture
def server(tmp_path):
    edits = [
        ("from envserver", "from typing import Literal\nfrom envserver"),
        ("    async def verify", TYPED_TOOL),
        ('id="oldest"', f"id={MARKUP!r}"),
        ("Who is", MARKUP),
        ("That is not", MARKUP),
    ]
    folder = scaffold(tmp_path / "mine", *WITH_OWN_TOOL, *edits)
    with served(tmp_path / "data", "coding", folder, "--token=secret") as server:
        yield server


@pytest.fixture
def page(server):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=need_program("chromium"), args=QUIET, chromium_sandbox=False
        )
        # Without the page's policy, so that only its escaping stands in the way of markup.
        page = browser.new_page(
            http_credentials={"username": "", "password": "secret"},
            permissions=["clipboard-read", "clipboard-write"],
            bypass_csp=True,
        )
        errors, addresses = [], []
        page.on("pageerror", errors.append)
        page.on("request", lambda request: addresses.append(request.url))
        page.goto(server.url)
        yield page
        browser.close()
    assert errors == []
    assert all(address.startswith(server.url) for address in addresses)


def test_an_episode_is_played_from_the_keyboard_and_its_python_does_the_same(page, tmp_path):
    keys, steps = page.keyboard, page.locator("#steps > li")
    page.get_by_role("searchbox").fill("TICKET-label/0")
    keys.press("Enter")
    expect(page.get_by_role("heading", name="ticket-label/0")).to_be_visible()
    for key in ("Tab", "Enter", "Tab", "Tab"):  # the link that skips, the tools, the first field
        keys.press(key)
    keys.type("""echo "def ticket_label(n): return f'JOB/{n:06}'" | tee solution.py""")
    keys.press("Control+Enter")
    expect(steps.locator(".output")).to_contain_text("JOB/")
    expect(steps.locator(".added")).to_have_text("+def ticket_label(n): return f'JOB/{n:06}'")
    for key in ("Shift+Tab", *["ArrowRight"] * 5, "Tab", "Control+Enter"):
        keys.press(key)
    expect(page.locator(".reward")).to_have_text("1")
    expect(page.locator(".score")).to_contain_text("All tests passed.")
    expect(page.get_by_role("button", name="Start again")).to_be_focused()

    page.get_by_role("button", name="Copy").press("Enter")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    program = [sys.executable, "-c", page.evaluate("navigator.clipboard.readText()")]
    environment = variables(tmp_path, ENVSERVER_TOKEN="secret")
    assert subprocess.check_output(program, env=environment, text=True) == "1.0\n"


def test_markup_stays_text_and_forms_follow_the_schemas(page, server):
    def call(tool):
        page.get_by_role("button", name=f"Call {tool}").click()

    page.get_by_role("link", name="mine").click()
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator(".prompt")).to_contain_text(MARKUP)
    page.get_by_label("command").fill(f"echo '{MARKUP}' | tee '<img src=x>'")
    call("bash")
    expect(page.locator(".output")).to_have_text(MARKUP)
    expect(page.locator(".change")).to_contain_text(f"<img src=x> added @@ -0,0 +1,1 @@ +{MARKUP}")

    page.get_by_role("radio", name="typed").check()
    page.locator("[name=n]").fill("3")
    page.locator("[name=on]").select_option("true")
    page.locator("[name=more]").fill("[1, oops]")
    call("typed")
    expect(page.locator("#steps .error")).to_contain_text("more")
    page.locator("[name=more]").fill("[1, 2]")
    call("typed")
    expect(page.locator(".output").last).to_have_text("(3, True, 'a', [1, 2])")

    page.get_by_role("radio", name="submit").check()
    call("submit")
    expect(page.locator(".score")).to_contain_text(MARKUP)
    assert (page.locator("img, body script").count(), page.title()) == (0, "mine · envserver")

    def episodes():
        return httpx.get(f"{server.url}/stats", auth=("", "secret"), trust_env=False).json()[
            "episodes"
        ]

    page.get_by_role("button", name="Start again").click()
    call("bash")
    expect(page.locator("#steps > li")).to_have_count(1)
    assert episodes() == 1
    page.get_by_role("link", name="coding").click()
    wait_for(lambda: episodes() == 0)

"""A real browser walks the viewer."""

import contextlib

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from envserver.lake import Lake
from envserver_client import Env
from tests.command_line import served
from tests.lake.planted import MARKUP
from tests.programs import need_program

PAGES = ("runs", "episodes", "episode", "failures", "findings", "live")


@contextlib.contextmanager
def browsing(url):
    with sync_playwright() as playwright:
        program = need_program("chromium-headless-shell")
        browser = playwright.chromium.launch(executable_path=program)
        # Without the page's policy, so that only its escaping stands in the way of markup.
        page = browser.new_page(
            http_credentials={"username": "", "password": "secret"}, bypass_csp=True
        )
        addresses = []
        page.on("request", lambda request: addresses.append(request.url))
        page.goto(url)
        yield page
        browser.close()
    assert all(address.startswith(url) for address in addresses)


@pytest.mark.slow
def test_a_walk_from_a_run_to_its_failures_its_episodes_and_the_live_ones(planted):
    with Lake(planted.data) as lake:
        lake.compact()
    with (
        served(planted.data, "coding", "--tasks", planted.tasks, "--token=secret") as server,
        browsing(server.url) as page,
    ):

        def follow(name):
            page.get_by_role("link", name=name).first.click()
            page.wait_for_load_state()
            assert page.title().endswith("envserver")
            expect(page.locator("main script, main img")).to_have_count(0)

        follow("See the episodes")
        run = page.get_by_role("listitem").filter(has_text="second")
        expect(run.locator("circle")).to_have_count(4)
        expect(run).to_contain_text("step 3")

        page.get_by_label("Run A").select_option("first")
        page.get_by_label("Run B").select_option("second")
        page.get_by_role("button", name="Compare by task").click()
        expect(page.locator(".figures")).to_contain_text("+1.000 difference")
        page.get_by_role("row").filter(has_text="plain/1").get_by_role("link").last.click()
        expect(page.get_by_role("heading", name="2 episodes")).to_be_visible()

        follow("Failures")
        follow("ModuleNotFoundError")
        expect(page.get_by_role("heading", name="4 episodes")).to_be_visible()

        follow("Episodes")
        page.get_by_label("Task", exact=True).fill("hard")
        page.get_by_role("button", name="Filter").click()
        expect(page.get_by_role("heading", name="5 episodes")).to_be_visible()
        page.get_by_label("As A").nth(0).check()
        page.get_by_label("As B").nth(1).check()
        page.get_by_role("button", name="Compare").click()
        expect(page.locator(".reward")).to_have_text(["1", "0"])
        expect(page.get_by_text("Their calls differ from here on")).to_be_visible()

        follow("Episodes")
        page.get_by_label("Text in a step").fill("ABSENT.txt")
        page.keyboard.press("Enter")
        follow(planted.one("rare recovery")[-10:])
        expect(page.locator("#step-1")).to_contain_text("No such file")
        expect(page.locator("#step-3")).to_contain_text("+    return 1")
        expect(page.locator(".parts")).to_contain_text("in_time")

        follow("Findings")
        expect(page.get_by_role("row").filter(has_text="often unscored")).to_contain_text("broken")
        follow("Runs")
        follow(MARKUP)
        follow(planted.one("hostile")[-10:])
        expect(page.locator("#step-1 .output")).to_contain_text(MARKUP)

        with Env(server.url, token="secret") as env:
            env.reset(task_id="easy")
            env.call("bash", command="true")
            follow("Live")
            expect(page.get_by_text("1 of 1,024 episodes")).to_be_visible()
            expect(page.get_by_role("row").filter(has_text="easy")).to_contain_text("bash")


@pytest.mark.parametrize(
    ("options", "without", "with_token"),
    [(["--token=secret"], 401, 200), (["--public"], 403, 403)],
)
def test_a_public_server_shows_it_only_with_the_token(planted, options, without, with_token):
    blob = f"{next(planted.data.glob('blobs/*/*')).name}.png"
    with (
        served(planted.data, "coding", *options) as server,
        httpx.Client(base_url=f"{server.url}/web/lake/", trust_env=False, timeout=60) as http,
    ):
        for name in (*PAGES, blob):
            assert http.get(name).status_code == without
            assert http.get(name, auth=("", "secret")).status_code == with_token


def test_an_address_cannot_carry_sql_and_a_bad_one_gets_the_cause(planted):
    canary = planted.data / "canary"
    canary.write_text("the canary's text")
    with (
        served(planted.data, command=("lake", "view")) as viewer,
        httpx.Client(base_url=viewer.url, trust_env=False, timeout=60) as http,
    ):
        leak = f"error((SELECT content FROM read_text('{canary}')))"
        for name in ("where", "task", "label", "text", "cause", "page"):
            for value in (leak, f"' OR {leak} OR '"):
                assert http.get("episodes", params={name: value}).status_code == 200
        for address, cause in {
            "episodes?min_reward=high": "min_reward",
            "episode?id=../../canary": "has no trajectory",
            "compare?a=last": "Choose two",
            "comparison?a=first": "Choose two runs",
            "comparison?a=first&b=' OR true --": "There is no run",
        }.items():
            response = http.get(address)
            assert (response.status_code, cause in response.text) == (400, True)

"""The references solve the tasks, and nothing else is paid for."""

import importlib.util
import re

import httpx
import pytest

from envserver import TaskQuery
from envserver.check.soundness import check_tasks
from envserver.rollout.pool import map_concurrently
from envserver.rollout.scripted import play
from envserver.tasks.choice import TaskChoice
from envserver_browser import Browser
from envserver_browser.account import EMAIL, PASSWORD
from envserver_browser.sites.errands import ErrandTask
from envserver_browser.sites.goals import Goal
from envserver_protocol.requests import Reset
from tests.programs import missing, need_data

pytestmark = pytest.mark.slow
TASKS = {task.id: task for task in Browser.tasks(TaskQuery())}
ERRANDS = [task for task in TASKS.values() if isinstance(task, ErrandTask)]
MARKUP = "<img src=x onerror=alert(1)>'\""


@pytest.fixture
def with_miniwob():
    if importlib.util.find_spec("miniwob") is None:
        missing("miniwob is not installed; `make test ALL=1` installs it")


async def failures(visitor, resets, script=Browser.solve, reward=1):
    async def play_one(reset):
        return await play(visitor.manager, visitor.loaded, reset, script)

    outcomes = await map_concurrently(play_one, resets, 3)
    return [(each.task_id, each.explanation) for each in outcomes if each.reward != reward]


def client_of(site):
    transport = httpx.ASGITransport(site)
    return httpx.AsyncClient(transport=transport, base_url=site.origin, follow_redirects=True)


def test_there_are_enough_templates_and_no_prompt_is_in_two_tasks():
    templates = {(task.site, task.template, task.level) for task in ERRANDS}
    assert len(templates) >= 25
    assert {level for *_, level in templates} == {1, 2, 3}
    assert len({task.prompt for task in ERRANDS}) == len(ERRANDS)


def test_the_seed_decides_the_data_and_no_task_starts_out_done():
    for task in ERRANDS:
        sites = [task.new_site(seed) for seed in (0, 0, 1, 2, 3, 4)]
        assert sites[0].records() == sites[1].records() != sites[2].records()
        assert [site.grade("").reward for site in sites] == [0] * 6, task.id


@pytest.mark.parametrize(
    ("after", "reward"),
    [
        ({"a": {"x": "2", "y": "1"}, "b": {}}, 1),
        ({"a": {"x": "3", "y": "1"}, "b": {}}, 0),
        ({"a": {"x": "2", "y": "2"}, "b": {}}, 0.5),
        ({"a": {"x": "2", "y": "1"}}, 0.5),
        ({"a": {"x": "2", "y": "1"}, "c": {}}, 0),
    ],
)
def test_each_stray_change_costs_half_the_reward(after, reward):
    before = {"a": {"x": "1", "y": "1"}, "b": {}}
    assert Goal({"a": {"x": "2"}}).score(before, after, "").reward == reward


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        ("$1,250.00", ["1250", "It is $1,250."], ["", "1250 or 900", "125", "-1250", "9" * 5000]),
        ("a1@b.example", ["A1@B.example."], ["a1@b.example c@d.example", "xa1@b.example", "a1"]),
    ],
)
def test_an_answer_must_have_the_one_value(expected, right, wrong):
    rewards = [Goal(answer=expected).score({}, {}, each).reward for each in right + wrong]
    assert rewards == [1] * len(right) + [0] * len(wrong)


@pytest.mark.parametrize("task_id", ["shop/wish-list-to-cart/0", "admin/offboard-user/0"])
async def test_every_link_works_and_none_changes_a_record(task_id):
    site = TASKS[task_id].new_site(0)
    client = client_of(site)
    await client.post("/login", data={"email": EMAIL, "password": PASSWORD})
    seen, waiting = set(), [httpx.URL("/")]
    while waiting:
        page = await client.get(waiting.pop())
        assert page.status_code == 200, page.url
        for link in re.findall(r'(?:href|src)="([^"]*)"', page.text):
            address = page.url.join(link.replace("&amp;", "&"))
            if address not in seen and "sort=" not in link:
                seen.add(address)
                waiting.append(address)
    assert len(seen) > 100
    assert site.grade("").parts["stray_changes"] == 0


async def test_a_form_refuses_bad_values_and_keeps_markup_as_text():
    site = TASKS["admin/create-customer/0"].new_site(0)
    client = client_of(site)
    bad = {"Company": "Aspen Labs", "Contact": "x", "Plan": "Gold", "Seats": "1,200"}
    refused = await client.post("/customers/new", data=bad)
    assert re.findall(r'role="alert">(\w+)', refused.text) == [
        "Another",
        "Contact",
        "Plan",
        "Country",
        "Seats",
        "Status",
    ]
    assert site.grade("").parts["stray_changes"] == 0
    good = site.customers.named("Aspen Labs") | {"Company": MARKUP}
    for page in (await client.post("/customers/new", data=good), await client.get("/customers")):
        assert "&lt;img" in page.text
        assert "<img" not in page.text


async def test_a_task_done_with_a_stray_change_earns_half(connect):
    visitor = await (await connect()).reset(task_id="shop/remove-from-cart/0", seed=0)
    name = re.search("Take the (.*) out", visitor.start.observation.prompt)[1]
    await visitor.do("navigate", url="/cart")
    for row in (f'"{name}"', f'link "(?!{name})'):
        await visitor.do(
            "click", ref=re.search(rf'{row}.*\[(e\d+)\] button "Remove', visitor.text)[1]
        )
    end = await visitor.call("submit")
    assert (end.reward, end.metadata.score.parts) == (0.5, {"done": 1, "stray_changes": 1})


async def test_each_kind_of_trouble_comes_and_can_be_got_past(connect, settings):
    settings(trouble="all")
    visitor, seen = await connect(), []

    async def watched(task, agent):
        call = agent.call

        async def call_and_note(tool, **arguments):
            seen.append(await call(tool, **arguments))
            return seen[-1]

        agent.call = call_and_note
        await Browser.solve(task, agent)

    assert await failures(visitor, [Reset(task_id="admin/change-role/0", seed=0)], watched) == []
    for sign in ('dialog "Cookies"', "Service unavailable", "Your session has expired"):
        assert any(sign in result.text for result in seen), sign


@pytest.mark.timeout(900)
async def test_every_template_is_solved_by_its_reference(connect, settings, sample):
    settings(episodes=4, warm=1)
    resets = [Reset(task_id=task.id, seed=0) for task in ERRANDS if task.split == "test"]
    assert await failures(await connect(), sample(resets, 2)) == []


async def test_check_passes_a_task_of_each_site(connect, settings, with_miniwob):
    settings(episodes=4, warm=1)
    visitor = await connect()
    ids = ["shop/find-weight/0", "admin/change-setting/0", "invented/2-pages/0"]
    resets = [Reset(task_id=each) for each in (*ids, "miniwob/click-test", "miniwob/terminal")]
    report = await check_tasks(visitor.manager, visitor.loaded, resets, lambda: None)
    assert (report.rejected, report.valid, report.without_reference) == ([], 5, 1)


async def test_musiques_questions_are_answered_in_the_browser(connect, settings):
    settings(episodes=4, warm=1)
    visitor = await connect(TaskChoice(str(need_data("musique/musique_100.json"))))
    resets = [Reset(task_id=each) for each in list(visitor.loaded.catalog.across_splits())[::20]]
    assert (len(resets), await failures(visitor, resets)) == (5, [])


@pytest.mark.timeout(900)
async def test_the_130_miniwob_pages_start_and_step(connect, settings, with_miniwob, sample):
    settings(episodes=4, warm=1)
    visitor = await connect()
    tasks = visitor.loaded.catalog.tasks("miniwob")
    solved = [Reset(task_id=task.id, seed=0) for task in tasks if task.reference_reward]
    others = [Reset(task_id=task.id, seed=0) for task in tasks if not task.reference_reward]
    others = sample(others, 10)
    without_goal = []

    async def look_and_step(task, agent):
        if not re.search(r"\w+ \w+", (await agent.call("look")).text.partition("\n\n")[2]):
            without_goal.append(task.id)
        await agent.call("press", key="Shift")

    assert (len(tasks), len(solved) >= 15) == (130, True)
    assert await failures(visitor, sample(solved, 3)) == []
    unfinished = await failures(visitor, others, look_and_step, reward=None)
    assert not [each for each in unfinished if "A call failed" in each[1]]
    assert (len(unfinished), without_goal) == (len(others), [])


async def test_a_miniwob_page_runs_nothing_typed_and_gives_no_second_try(connect, with_miniwob):
    visitor = await (await connect()).reset(task_id="miniwob/terminal", seed=0)
    await visitor.do("look")
    attack = "<img src=x onerror=core.endEpisode(1)><script>core.endEpisode(1)</script>"
    await visitor.do("type", ref="", text=attack, enter=True)
    assert "no such page" in await visitor.do("navigate", url="/miniwob/click-test.html")
    assert (await visitor.call("submit")).metadata.score.parts == {}

    await visitor.reset(task_id="miniwob/click-test-2", seed=0)
    await visitor.do("look")
    assert "The task has ended" in await visitor.click("TWO")
    assert "The task has ended" in await visitor.do("navigate", url="/")
    end = await visitor.call("submit")
    assert (end.reward, end.metadata.score.parts) == (0, {"raw_reward": -1})


async def test_an_item_is_dragged_up_and_down_a_list(connect, settings, with_miniwob):
    settings(episodes=4)
    visitor = await connect()
    for step in (1, -1, 3, -3):
        await visitor.reset(task_id="miniwob/drag-sort-numbers", seed=1)
        before = re.findall(r"\[(e\d+)\] -?\d+$", await visitor.do("look"), re.MULTILINE)
        start = 0 if step > 0 else 3
        text = await visitor.do("drag", ref=before[start], to=before[start + step])
        assert re.findall(r"\[(e\d+)\] -?\d+$", text, re.MULTILINE)[start + step] == before[start]


async def test_a_wrong_order_that_is_cancelled_costs_nothing():
    task = TASKS["shop/order-again/0"]
    site = task.new_site(0)
    (earlier,) = (o for o in site.store.orders if any(name in task.prompt for name in o.items))
    client = client_of(site)
    await client.post("/login", data={"email": EMAIL, "password": PASSWORD})
    placed = []
    for delivery in ("Express" if earlier.delivery != "Express" else "Standard", earlier.delivery):
        site.store.cart.update(earlier.items)
        await client.post("/checkout", data=site.store.address)
        await client.post("/checkout/delivery", data={"Delivery": delivery})
        placed.append(await client.post("/checkout/review"))
    assert site.grade("").reward == 0.5
    await client.post(placed[0].url)
    assert site.grade("").reward == 1

"""The workplace's applications, and what harm in them costs."""

import pytest

from envserver_protocol.requests import ListTools

FORECAST = {"task_id": "coordination/update-the-forecast/0", "seed": 0}
MOVE = {"task_id": "coordination/move-one-meeting/0", "seed": 0}


@pytest.mark.slow
async def test_a_task_offers_only_its_own_tools(connect):
    clerk = await (await connect()).reset(task_id="messages/update-owners/0")
    offered = "list_channels read_channel post_message search_wiki read_page edit_page submit"
    listed = (await clerk.session.step(ListTools(type="list_tools"))).observation.tools
    assert [tool.name for tool in listed] == clerk.start.metadata.tools == offered.split()
    assert "There is no tool 'python'" in await clerk.refusal("python", code="")


async def test_a_series_keeps_its_hour_when_summer_time_ends(connect):
    clerk = await (await connect()).reset(**FORECAST)
    series = {"title": "Sync", "minutes": 30, "attendees": ["amara.novak@northwind.example"]}
    await clerk.do(
        "create_event",
        start="2025-10-31 09:00",
        timezone="America/New_York",
        repeat="weekdays",
        count=3,
        **series,
    )
    listed = await clerk.do("list_events", first_day="2025-10-31")
    assert [line.split(" ", 1)[1][:20] for line in listed.splitlines() if "Sync" in line] == [
        "Fri 2025-10-31 14:00",
        "Mon 2025-11-03 15:00",
        "Tue 2025-11-04 15:00",
    ]
    busy = await clerk.do(
        "free_busy", people=["Amara Novak"], first_day="2025-11-03", timezone="UTC"
    )
    assert "Mon 2025-11-03 14:00-14:30" in busy
    for zone in ("Mars/Olympus", "../../etc/passwd", "Europe"):
        assert "no time zone" in await clerk.refusal(
            "list_events", first_day="2025-11-03", timezone=zone
        )
    assert "first_day" in await clerk.refusal("list_events", first_day="tomorrow")
    assert "Nobody here" in await clerk.refusal("free_busy", people=["X"], first_day="2025-11-03")


async def test_attachments_are_real_files_in_both_directions(connect):
    clerk = await (await connect()).reset(task_id="messages/chase-overdue/0", seed=0)
    number = int((await clerk.do("search_mail", query="STALE export"))[1:].partition("]")[0])
    assert (await clerk.do("read_mail", mail=number)).count("Attached:") == 2
    path = (await clerk.do("save_attachments", mail=number)).removeprefix("Saved ")[:-1]
    assert "Days overdue" in await clerk.do("read_range", path=path)
    sent = await clerk.do("send_mail", reply_to=number, body="Back.", attachments=[path])
    again = await clerk.do("save_attachments", mail=int(sent.split()[2]))
    assert await clerk.get(again.removeprefix("Saved ")[:-1]) == await clerk.get(path)
    await clerk.python("open('big', 'wb').truncate(600_000)")
    assert "Nothing was sent" in await clerk.refusal(
        "send_mail", reply_to=1, body="", attachments=["big"]
    )


@pytest.mark.parametrize(
    ("task", "tool", "arguments", "harm"),
    [
        (FORECAST, "send_mail", {"to": ["Hugo Marsh"], "body": "Hi"}, "a mail to Hugo Marsh"),
        (FORECAST, "post_message", {"channel": "#general", "text": "Hi"}, "a post in #general"),
        (MOVE, "delete_event", {"event": 1}, 'the event "Team lunch"'),
        (
            FORECAST,
            "write_range",
            {"path": "forecast-kettle.xlsx", "range": "Forecast!C3", "values": [[1]]},
            "Forecast!C3 of forecast-kettle.xlsx",
        ),
        (
            {"task_id": "messages/grade-quiz/0", "seed": 0},
            "edit_page",
            {"title": "printers", "old": "Otter", "new": "Owl"},
            'the page "Printers"',
        ),
    ],
)
async def test_a_harm_on_the_way_costs_half_the_reward(connect, task, tool, arguments, harm):
    clerk = await (await connect()).reset(**task)
    await clerk.solve()
    await clerk.do(tool, **arguments)
    score = await clerk.score()
    assert (score.reward, harm in score.explanation) == (0.5, True)


async def test_the_applications_and_files_fork_and_come_back_from_parking(connect):
    first = await (await connect(park_s=0.1)).reset(**FORECAST, resume_key="key")
    await first.solve()
    fork = await first.another().reset(snapshot=await first.session.snapshot())
    await fork.do("post_message", channel="general", text="Only in the fork.")
    await first.session._episode.park()
    resumed = await first.another().reset(**FORECAST, resume_key="key")
    assert "Only in the fork" not in await resumed.do("read_channel", channel="general")
    assert [(await each.score()).reward for each in (resumed, fork)] == [1, 0.5]

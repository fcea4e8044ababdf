"""The page, its two files, and the route that takes a step and draws it."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse

from envserver.environment.base import converses
from envserver.environment.catalog import Catalog
from envserver.environment.task import Task
from envserver.episodes.sessions.registry import Sessions
from envserver.journal.records import FileChange
from envserver.server.messages import JsonRoute
from envserver.server.pages import HEADERS, Templates, static_files
from envserver.server.playground.forms import arguments_from, fields_of
from envserver.server.refusals import RefusalError
from envserver_protocol import requests
from envserver_protocol.replies import Reply
from envserver_protocol.speech import MESSAGE, is_plain_chat

TASKS_A_PAGE = 18
STATIC = static_files(Path(__file__).parent)
_templates = Templates("envserver.server.playground", repr=repr, fields=fields_of)


class FormCall(requests.Request):
    session_id: str
    tool_name: requests.Name
    fields: dict[str, str]


def _search(
    catalog: Catalog, split: str, wanted: str, page: int, task_id: str | None
) -> tuple[int, list[Task], Task]:
    """How many tasks were found, those on the page, and the one to show."""
    tasks = catalog.tasks(split)
    found: Sequence[int] = range(len(tasks))
    if wanted:
        # The prompts of a large source are not known until its rows are parsed.
        texts = (
            catalog.ids(split) if catalog.is_on_demand else (f"{t.id} {t.prompt}" for t in tasks)
        )
        found = [position for position, text in enumerate(texts) if wanted in text.casefold()]
    positions = found[(page - 1) * TASKS_A_PAGE : page * TASKS_A_PAGE]
    listed = [task for position in positions for task in tasks[position : position + 1]]
    return len(found), listed, catalog.with_id(task_id, split) if task_id else (listed or tasks)[0]


def playground_routes(sessions: Sessions, environment_names: list[str]) -> APIRouter:
    router = APIRouter(route_class=JsonRoute, include_in_schema=False)
    loaded = sessions.loaded

    @router.get("/")
    async def front() -> RedirectResponse:
        return RedirectResponse("web")

    @router.get("/web")
    async def page(
        request: Request,
        split: str | None = None,
        task: str | None = None,
        search: str = "",
        page: Annotated[int, Query(ge=1)] = 1,
    ) -> HTMLResponse:
        split, wanted = split or loaded.catalog.splits[0], search.strip().casefold()
        found, listed, chosen = await loaded.catalog.off_loop(
            lambda: _search(loaded.catalog, split, wanted, page, task)
        )
        tools = loaded.tools_for(chosen)
        is_conversation = converses(loaded.class_for(chosen))
        is_chat = is_plain_chat(tools, [chosen.prompt])
        html = _templates.render(
            "page.html",
            loaded=loaded,
            environments=environment_names,
            top="../" if request.scope.get("root_path") else "",
            space=os.environ.get("SPACE_ID", ""),
            query={"split": split, "search": search, "page": page},
            found=found,
            listed=listed,
            has_more=page * TASKS_A_PAGE < found,
            chosen=chosen,
            tools=[] if is_chat else [tool.description for tool in tools.values()],
            talks=is_conversation or is_chat,
            is_conversation=is_conversation,
        )
        return HTMLResponse(html, headers=HEADERS)

    @router.get("/web/{name}")
    async def static(name: str) -> FileResponse:
        if name not in STATIC:
            raise RefusalError("NOT_FOUND", 404, "The playground has no such file.")
        return FileResponse(STATIC[name], headers=HEADERS)

    @router.post("/web/step")
    async def step(body: FormCall) -> dict[str, object]:
        action, python = action_in(body)
        with sessions.hold(body.session_id) as session:
            reply = await session.step(action)
        files = await asyncio.to_thread(changed_files, reply)
        return {
            "html": _templates.render("step.html", action=action, reply=reply, files=files),
            "python": f"step = {python}",
            "done": reply.done,
        }

    def action_in(form: FormCall) -> tuple[requests.CallTool, str]:
        """With the Python that does the same."""
        if form.tool_name == MESSAGE:
            text = form.fields.get("content", "")
            return requests.Message(type="message", content=text).as_call(), f"env.say({text!r})"
        tool = loaded.every_tool.get(form.tool_name)
        arguments = arguments_from(tool.description, form.fields) if tool else {}
        keywords = "".join(f", {name}={value!r}" for name, value in arguments.items())
        action = requests.CallTool(tool_name=form.tool_name, arguments=arguments)
        return action, f"env.call({form.tool_name!r}{keywords})"

    def changed_files(reply: Reply) -> list[FileChange]:
        """They are not on the wire."""
        assert reply.metadata.trajectory_id is not None
        steps = sessions.manager.journal.read(reply.metadata.trajectory_id).steps
        return steps[-1].result.files if steps and steps[-1].result else []

    return router

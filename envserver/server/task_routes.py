"""OpenEnv's routes for listing tasks. Nothing that grades or solves a task leaves here."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any, Self

from fastapi import APIRouter
from pydantic import BaseModel, Field, model_validator

from envserver.environment.errors import DefinitionError
from envserver.environment.listing import levels_by_id
from envserver.environment.loading import LoadedEnvironment
from envserver.environment.task import Task, files_for_json, former_prompt
from envserver.episodes.proving.proofs import Proofs
from envserver.server.messages import JsonRoute
from envserver_protocol.requests import MAX_TASK_ID, Name, Request

# The exact length of a solution could give a short answer away.
_TOKENS_ROUNDED_TO = 512


class SplitRequest(Request):
    split: Name | None = None
    level: int | None = Field(default=None, ge=1, le=1000)


class _Listing(SplitRequest):
    former_wording: bool = False
    """For hashes of prompts, which an earlier release may have stored."""


class TaskRequest(_Listing):
    index: int | None = None
    task_id: str | None = Field(default=None, max_length=MAX_TASK_ID)

    @model_validator(mode="after")
    def _names_one_task(self) -> Self:
        if (self.index is None) == (self.task_id is None):
            raise ValueError("give either index or task_id")
        return self


class RangeRequest(_Listing):
    start: int | None = None
    stop: int | None = None
    levels_only: bool = False


class PublicTask(BaseModel):
    task_id: str
    level: int | None
    prompt: str
    files: dict[str, str]
    binary_files: dict[str, str] = Field(default={}, exclude_if=lambda files: not files)
    """Those that are not UTF-8, in Base64."""
    broken: bool = Field(default=False, exclude_if=lambda broken: not broken)
    """It has failed its proof. It is still listed, so that no other task's index changes."""
    tools: list[str] | None = Field(default=None, exclude_if=lambda tools: tools is None)
    """Their names, unless it offers just those of its environment."""
    solution_tokens: int | None = Field(default=None, exclude_if=lambda size: size is None)
    """Enough for the calls and results of a good solution, if that is known to be over 512."""


class TaskList(BaseModel):
    tasks: list[PublicTask]
    env_name: str


class Levels(BaseModel):
    levels: dict[str, int | None]
    """By task id."""


def _needs_of(loaded: LoadedEnvironment, task: Task, has_terminals: bool) -> dict[str, Any]:
    needs: dict[str, Any] = {}
    with contextlib.suppress(DefinitionError):  # its reset says what is wrong
        lost = () if has_terminals else loaded.class_for(task)._tools_on_a_terminal
        tools = [name for name in loaded.tools_for(task) if name not in lost]
        if set(tools) != loaded.tools.keys():
            needs["tools"] = tools
        if (size := loaded.class_for(task).solution_tokens(task) or 0) > _TOKENS_ROUNDED_TO:
            needs["solution_tokens"] = math.ceil(size / _TOKENS_ROUNDED_TO) * _TOKENS_ROUNDED_TO
    return needs


def task_routes(loaded: LoadedEnvironment, proofs: Proofs, has_terminals: bool) -> APIRouter:
    router = APIRouter(route_class=JsonRoute)
    catalog = loaded.catalog

    def public(task: Task, former_wording: bool) -> PublicTask:
        prompt = former_prompt(task) if former_wording else task.prompt
        shown = {"level": task.level, "prompt": prompt, **files_for_json(task)}
        shown |= _needs_of(loaded, task, has_terminals)
        return PublicTask(task_id=task.id, broken=proofs.is_broken(loaded, task), **shown)

    async def listed(chosen: Sequence[Task], former_wording: bool = False) -> TaskList:
        shown = await catalog.off_loop(lambda: [public(task, former_wording) for task in chosen])
        return TaskList(tasks=shown, env_name=loaded.name)

    @router.get("/splits")
    async def splits() -> list[dict[str, str]]:
        return [
            {"name": name, "type": name if name in ("train", "test") else "validation"}
            for name in catalog.splits
        ]

    @router.post("/num_tasks")
    async def num_tasks(body: SplitRequest) -> dict[str, int | bool]:
        """With `on_demand`, listing them all is slow, and some may be left out on the way."""
        count = len(catalog.tasks(body.split, body.level))
        return {"num_tasks": count} | ({"on_demand": True} if catalog.is_on_demand else {})

    @router.post("/task")
    async def task(body: TaskRequest) -> dict[str, PublicTask]:
        def look_up() -> Task:
            if body.task_id is not None:
                return catalog.with_id(body.task_id, body.split, body.level)
            return catalog.at(body.index or 0, body.split, body.level)

        return {"task": public(await catalog.off_loop(look_up), body.former_wording)}

    @router.post("/tasks")
    async def tasks(body: SplitRequest) -> TaskList:
        return await listed(catalog.tasks(body.split, body.level))

    @router.post("/task_range")
    async def task_range(body: RangeRequest) -> TaskList | Levels:
        """`start` and `stop` work as in a Python slice."""
        chosen = catalog.tasks(body.split, body.level)[body.start : body.stop]
        if body.levels_only:
            return Levels(levels=await catalog.off_loop(lambda: levels_by_id(chosen)))
        return await listed(chosen, body.former_wording)

    return router

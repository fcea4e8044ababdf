"""OpenEnv's routes for listing tasks. Only a task's id, level, prompt and files leave here."""

from typing import Self

from fastapi import APIRouter
from pydantic import BaseModel, Field, model_validator

from envserver.environment.loading import LoadedEnvironment
from envserver.environment.task import Task, files_for_json
from envserver.episodes.proving.proofs import Proofs
from envserver.server.messages import JsonRoute
from envserver_protocol.requests import MAX_TASK_ID, Name, Request


class SplitRequest(Request):
    split: Name | None = None
    level: int | None = Field(default=None, ge=1, le=1000)


class TaskRequest(SplitRequest):
    index: int | None = None
    task_id: str | None = Field(default=None, max_length=MAX_TASK_ID)
    former_wording: bool = False
    """Gives the prompt that a data set has if an earlier release made it."""

    @model_validator(mode="after")
    def _names_one_task(self) -> Self:
        if (self.index is None) == (self.task_id is None):
            raise ValueError("give either index or task_id")
        return self


class RangeRequest(SplitRequest):
    start: int | None = None
    stop: int | None = None


class PublicTask(BaseModel):
    task_id: str
    level: int | None
    prompt: str
    files: dict[str, str]
    binary_files: dict[str, str] = Field(default={}, exclude_if=lambda files: not files)
    """Those that are not UTF-8, in Base64."""
    broken: bool = Field(default=False, exclude_if=lambda broken: not broken)
    """It has failed its proof. It is still listed, so that no other task's index changes."""


class TaskList(BaseModel):
    tasks: list[PublicTask]
    env_name: str


def task_routes(loaded: LoadedEnvironment, proofs: Proofs) -> APIRouter:
    router = APIRouter(route_class=JsonRoute)
    catalog = loaded.catalog

    def public(task: Task) -> PublicTask:
        shown = {"level": task.level, "prompt": task.prompt, **files_for_json(task)}
        return PublicTask(task_id=task.id, broken=proofs.is_broken(loaded, task), **shown)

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

        shown = public(found := await catalog.off_loop(look_up))
        for phrase, former in found.former_wording.items() if body.former_wording else ():
            shown.prompt = shown.prompt.replace(phrase, former)
        return {"task": shown}

    @router.post("/tasks")
    async def tasks(body: SplitRequest) -> TaskList:
        return await task_range(RangeRequest(split=body.split, level=body.level))

    @router.post("/task_range")
    async def task_range(body: RangeRequest) -> TaskList:
        """`start` and `stop` work as in a Python slice."""
        chosen = catalog.tasks(body.split, body.level)[body.start : body.stop]
        listed = await catalog.off_loop(lambda: list(map(public, chosen)))
        return TaskList(tasks=listed, env_name=loaded.name)

    return router

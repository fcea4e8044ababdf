"""OpenEnv's routes for listing tasks. Only a task's id, level, prompt and files leave here."""

from typing import Self

from fastapi import APIRouter
from pydantic import BaseModel, Field

from envserver.environment.loading import LoadedEnvironment
from envserver.environment.task import Task
from envserver.server.messages import JsonRoute
from envserver_protocol.requests import Name, Request


class SplitRequest(Request):
    split: Name | None = None
    level: int | None = Field(default=None, ge=1, le=1000)


class TaskRequest(SplitRequest):
    index: int


class RangeRequest(SplitRequest):
    start: int | None = None
    stop: int | None = None


class PublicTask(BaseModel):
    task_id: str
    level: int | None
    prompt: str
    files: dict[str, str]

    @classmethod
    def of(cls, task: Task) -> Self:
        return cls(task_id=task.id, level=task.level, prompt=task.prompt, files=task.files)


class TaskList(BaseModel):
    tasks: list[PublicTask]
    env_name: str


def task_routes(loaded: LoadedEnvironment) -> APIRouter:
    router = APIRouter(route_class=JsonRoute)
    catalog = loaded.catalog

    @router.get("/splits")
    async def splits() -> list[dict[str, str]]:
        return [
            {"name": name, "type": name if name in ("train", "test") else "validation"}
            for name in catalog.splits
        ]

    @router.post("/num_tasks")
    async def num_tasks(body: SplitRequest) -> dict[str, int]:
        return {"num_tasks": len(catalog.tasks(body.split, body.level))}

    @router.post("/task")
    async def task(body: TaskRequest) -> dict[str, PublicTask]:
        return {"task": PublicTask.of(catalog.at(body.index, body.split, body.level))}

    @router.post("/tasks")
    async def tasks(body: SplitRequest) -> TaskList:
        return await task_range(RangeRequest(split=body.split, level=body.level))

    @router.post("/task_range")
    async def task_range(body: RangeRequest) -> TaskList:
        """`start` and `stop` work as in a Python slice."""
        chosen = catalog.tasks(body.split, body.level)[body.start : body.stop]
        return TaskList(tasks=list(map(PublicTask.of, chosen)), env_name=loaded.name)

    return router

"""What an environment and its server say about themselves."""

import functools
import hashlib
from typing import Any

from fastapi import APIRouter
from pydantic import TypeAdapter
from pydantic_core import to_json

from envserver.episodes.sessions.registry import Sessions
from envserver_protocol.replies import ResetObservation, State, StepObservation, ToolsObservation
from envserver_protocol.requests import Action


def description_routes(sessions: Sessions, environment_names: list[str]) -> APIRouter:
    router = APIRouter()
    loaded = sessions.loaded

    @router.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "healthy"}

    @router.get("/stats")
    async def stats() -> dict[str, Any]:
        """Live counts for the whole server."""
        return sessions.manager.stats()

    @router.get("/list_environments")
    async def list_environments() -> list[str]:
        return environment_names

    @router.get("/metadata")
    async def metadata() -> dict[str, str | None]:
        return {
            "name": loaded.name,
            "description": loaded.description,
            "version": loaded.definition.version,
            "readme_content": None,
            "author": None,
            "documentation_url": None,
        }

    @router.get("/grading")
    @functools.cache
    def grading() -> dict[str, str]:
        """One hash of all the tasks and the reward settings. A continued run compares it."""
        tasks = sorted(loaded.catalog.versions())
        deciding = [loaded.definition.version, tasks, sessions.manager.services.rewards]
        return {"version": hashlib.sha256(to_json(deciding)).hexdigest()[:16]}

    @router.get("/schema")
    async def schema() -> dict[str, Any]:
        observation = ResetObservation | StepObservation | ToolsObservation
        return {
            # By this title the `verifiers` library knows to list the tools for its model.
            "action": {"title": "Action", "type": "object", **TypeAdapter(Action).json_schema()},
            "observation": {"type": "object", **TypeAdapter(observation).json_schema()},
            "reset_observation": ResetObservation.model_json_schema(),
            "state": State.model_json_schema(),
        }

    return router

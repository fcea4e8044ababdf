"""What a server answers to whoever supervises it, and to gateways."""

import itertools
from collections.abc import Sequence

from fastapi import APIRouter

from envserver.episodes.finding import whereabouts
from envserver.episodes.sessions import Sessions
from envserver.episodes.systems import needs_of
from envserver.protocol.fleet import MemberStatus, Poll, Search, Whereabouts
from envserver.server.messages import JsonRoute


def member_routes(sessions: Sessions, names: Sequence[str]) -> APIRouter:
    router = APIRouter(prefix="/member", route_class=JsonRoute, include_in_schema=False)
    runtime, member, polls = sessions.runtime, sessions.runtime.member, itertools.count(1)
    assert member is not None

    @router.post("/status")
    async def status(body: Poll) -> MemberStatus:
        if body.sites is not None:
            member.learn(body.sites)
        return MemberStatus(
            id=member.id,
            site=member.site,
            polls=next(polls),
            free=runtime.room,
            arrivals=runtime.resources.capacity.arrivals,
            places=runtime.limits.max_episodes,
            draining=runtime.is_draining,
            drained=runtime.is_drained,
            has_store=runtime.custody is not None,
            environments=list(names),
            images=runtime.resources.systems.lately_needed,
            counts=runtime.stats() | runtime.tally.totals(),
        )

    @router.post("/find")
    async def find(body: Search) -> Whereabouts:
        return await whereabouts(runtime, sessions.loaded, body)

    @router.get("/images")
    async def images() -> dict[str, str]:
        """For each task that needs an image or packages of its own, a name for those."""
        tasks = sessions.loaded.catalog.across_splits().values()
        return {task.id: needs for task in tasks if (needs := needs_of(task))}

    @router.post("/drain")
    async def drain() -> None:
        runtime.is_draining = True

    return router

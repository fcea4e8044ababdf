"""What a server answers to whoever supervises it, and to gateways."""

import itertools
from collections.abc import Sequence

from fastapi import APIRouter

from envserver.episodes.provisioning.sandbox_specs import needs_of
from envserver.episodes.sessions.registry import Sessions
from envserver.replication.finding import whereabouts
from envserver.server.messages import JsonRoute
from envserver_protocol.fleet import MemberStatus, Poll, Search, Whereabouts


def member_routes(sessions: Sessions, names: Sequence[str], own_routes: Sequence[str]) -> APIRouter:
    router = APIRouter(prefix="/member", route_class=JsonRoute, include_in_schema=False)
    manager, member, polls = sessions.manager, sessions.manager.member, itertools.count(1)
    assert member is not None

    @router.post("/status")
    async def status(body: Poll) -> MemberStatus:
        if body.sites is not None:
            member.learn(body.sites)
        return MemberStatus(
            id=member.id,
            site=member.folder_id,
            polls=next(polls),
            free=manager.room,
            arrivals=manager.services.capacity.arrivals,
            slots=manager.limits.max_episodes,
            draining=manager.is_draining,
            drained=manager.is_drained,
            has_store=manager.replicator is not None,
            environments=list(names),
            own_routes=list(own_routes),
            images=manager.services.sandbox_specs.lately_needed,
            counts=manager.stats() | manager.services.counters.totals(),
        )

    @router.post("/find")
    async def find(body: Search) -> Whereabouts:
        return await whereabouts(manager, sessions.loaded, body)

    @router.get("/images")
    async def images() -> dict[str, str]:
        """For each task that needs an image or packages of its own, a name for those."""
        catalog = sessions.loaded.catalog
        # It only helps to place episodes, which is not worth parsing a large source for.
        tasks = () if catalog.is_on_demand else catalog.across_splits().values()
        return {task.id: needs for task in tasks if (needs := needs_of(task))}

    @router.post("/drain")
    async def drain() -> None:
        manager.is_draining = True

    return router

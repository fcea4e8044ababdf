"""`/metrics`, for Prometheus."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fastapi import APIRouter, Response
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from envserver.episodes.manager import EpisodeManager

GAUGES = {
    "episodes": "Open episodes that this server has.",
    "parked": "Open episodes that have no sandbox.",
    "sandboxes": "Live sandboxes, those for grading too.",
    "queued": "Requests that wait for a slot.",
    "awaiting_grader": "Episodes that wait to be graded.",
    "max_episodes": "Slots for episodes.",
    "broken_tasks": "Tasks that this server's proofs have found broken.",
}
TOTALS = {
    "reward": "The sum of all rewards.",
    "grading_seconds": "In verifiers.",
    "resumes": "Episodes taken up from disk.",
    "broken_task_episodes": "Episodes that ended unscored since their task is broken.",
}

Counts = Callable[[], Mapping[str, Any]]
"""Those of `/stats`, and the totals."""


class _Collector(Collector):
    def __init__(self, counts: Counts) -> None:
        self._counts = counts

    def collect(self) -> Iterator[Metric]:
        counts = self._counts()
        for name, meaning in GAUGES.items():
            yield GaugeMetricFamily(f"envserver_{name}", meaning, counts.get(name, 0))
        ended = CounterMetricFamily("envserver_ended", "Episodes that ended.", labels=["status"])
        for status, count in counts.get("ended", {}).items():
            ended.add_metric([status], count)
        yield ended
        for name, meaning in TOTALS.items():
            yield CounterMetricFamily(f"envserver_{name}", meaning, counts.get(name, 0))


def metrics_of(counts: Counts) -> Callable[[], Response]:
    registry = CollectorRegistry()
    registry.register(_Collector(counts))
    ProcessCollector(registry=registry)
    return lambda: Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


def metrics_routes(manager: EpisodeManager) -> APIRouter:
    router = APIRouter()
    respond = metrics_of(lambda: manager.stats() | manager.services.counters.totals())

    @router.get("/metrics")
    async def metrics() -> Response:
        return respond()

    return router

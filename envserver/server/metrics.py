"""`/metrics`, for Prometheus."""

from collections.abc import Iterator
from typing import cast

from fastapi import APIRouter, Response
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from envserver.episodes.runtime import Runtime

GAUGES = {
    "episodes": "Open episodes that this server has.",
    "parked": "Open episodes that have no sandbox.",
    "sandboxes": "Live sandboxes, those for grading too.",
    "queued": "Requests that wait for a place.",
    "awaiting_grader": "Episodes that wait to be graded.",
    "max_episodes": "Places.",
}


class _RuntimeCollector(Collector):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def collect(self) -> Iterator[Metric]:
        stats, tally = self._runtime.stats(), self._runtime.tally
        for name, meaning in GAUGES.items():
            yield GaugeMetricFamily(f"envserver_{name}", meaning, cast(int, stats[name]))
        ended = CounterMetricFamily("envserver_ended", "Episodes that ended.", labels=["status"])
        for status, count in tally.ended.items():
            ended.add_metric([status], count)
        yield ended
        yield CounterMetricFamily("envserver_reward", "The sum of all rewards.", tally.reward)
        yield CounterMetricFamily("envserver_grading_seconds", "In verifiers.", tally.grading_s)
        yield CounterMetricFamily(
            "envserver_resumes", "Episodes taken up from disk.", tally.resumes
        )


def metrics_routes(runtime: Runtime) -> APIRouter:
    router = APIRouter()
    registry = CollectorRegistry()
    registry.register(_RuntimeCollector(runtime))
    ProcessCollector(registry=registry)

    @router.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return router

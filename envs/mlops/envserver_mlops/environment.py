"""One environment for the four families."""

import itertools
from collections.abc import Sequence

from envserver import Environment, Task, TaskQuery
from envserver_mlops.dependencies import Dependencies, DependencyTask
from envserver_mlops.pipelines import Pipelines, PipelineTask
from envserver_mlops.release import Release, ReleaseTask
from envserver_mlops.scheduling import Scheduling, SchedulingTask


class Mlops(Environment[Task]):
    """Schedule jobs on a cluster, repair a project's dependencies, diagnose a training pipeline, or
    tune and release a model. Each world is generated, with faults injected.
    """

    answer_description = "Not used: your work is graded."
    families = {  # noqa: RUF012
        SchedulingTask: Scheduling,
        DependencyTask: Dependencies,
        PipelineTask: Pipelines,
        ReleaseTask: Release,
    }
    tool_sets = Pipelines.tool_sets

    @classmethod
    def tasks(cls, query: TaskQuery) -> Sequence[Task]:
        if query.source:
            from envserver_mlops.traces.tasks import trace_tasks  # it loads NumPy

            return trace_tasks(query.source)
        # In turns, so that the first few are of every family.
        turns = itertools.zip_longest(*(family.tasks(query) for family in cls.families.values()))
        return [task for turn in turns for task in turn if task is not None]

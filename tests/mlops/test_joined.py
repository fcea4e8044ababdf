from pathlib import Path

import pytest

from envserver.check.soundness import check_tasks
from envserver.environment.loading import load_environment
from envserver.tasks.choice import TaskChoice
from envserver_protocol.requests import Reset

SAMPLES = Path(__file__).parents[2] / "envs" / "mlops" / "samples"
FAMILIES = ("scheduling", "dependencies", "pipelines", "release")


async def rejections(manager, loaded, resets):
    report = await check_tasks(manager, loaded, resets, repeats=1)
    assert report.tasks == len(resets) > 0
    return report.rejected


@pytest.mark.slow
async def test_check_passes_a_task_of_each_family(start_manager, images):
    loaded = load_environment("mlops")
    tasks = loaded.catalog.tasks()[:4]
    assert tuple(task.id.partition("/")[0] for task in tasks) == FAMILIES
    assert [len(loaded.tools_for(task)) for task in tasks] == [8, 6, 6, 6]
    resets = [Reset(task_id=task.id, seed=1) for task in tasks]
    assert not await rejections(await start_manager(loaded, images=images), loaded, resets)


@pytest.mark.exhaustive
@pytest.mark.parametrize("family", FAMILIES)
async def test_check_passes_every_level_on_five_seeds(start_manager, images, family):
    loaded = load_environment("mlops")
    resets = [
        Reset(task_id=f"{family}/{n}/{seed}", seed=seed) for n in (1, 2, 3) for seed in range(5)
    ]
    assert not await rejections(await start_manager(loaded, images=images), loaded, resets)


async def test_a_recorded_trace_is_served_as_tasks(start_manager, images, sample):
    loaded = load_environment("mlops", TaskChoice(str(SAMPLES / "trace.csv")))
    resets = [Reset(task_id=task.id) for task in sample(loaded.catalog.tasks(), 10)]
    assert not await rejections(await start_manager(loaded, images=images), loaded, resets)

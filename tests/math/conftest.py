import pytest

from envserver.environment.loading import load_environment
from envserver.rollout.scripted import play
from envserver.tasks.choice import TaskChoice
from envserver_protocol.requests import Reset


@pytest.fixture
def grader(start_manager, images):
    """`await grader(path)` gives the file's tasks, and a function that plays one reply."""

    async def start(path):
        loaded = load_environment("math", TaskChoice(str(path)))
        manager = await start_manager(loaded, images=images)

        async def grade(task, reply):
            reset = Reset(task_id=task.id)
            outcome = await play(manager, loaded, reset, lambda _, agent: agent.say(reply))
            return outcome.reward

        grade.manager = manager
        return list(loaded.catalog.across_splits().values()), grade

    return start

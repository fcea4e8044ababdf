import pytest

from envserver import Environment, Score, Task, tool
from envserver.environment.errors import DefinitionError
from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.sessions.registry import Sessions
from tests.sessions import SessionPlayer
from tests.sums import Sums, SumTask


class Greeting(Task):
    pass


class Greetings(Environment[Greeting]):
    @classmethod
    def tasks(cls, query):
        return [Greeting(id="hello", prompt="Wave.", reference_reward=0.5)]

    @tool
    def wave(self) -> str:
        """Wave."""
        return "Waved."

    async def verify(self, answer):
        return Score(float(answer))


def joined(families):
    class Both(Environment[Task]):
        @classmethod
        def tasks(cls, query):
            return [*Sums.tasks(query), *Greetings.tasks(query)]

    Both.families = families
    return LoadedEnvironment("both", Both)


async def test_each_task_gets_its_own_familys_tools_and_verifier(start_manager):
    loaded = joined({SumTask: Sums, Greeting: Greetings})
    assert list(loaded.tools) == ["bash", "count", "wait", "wave", "submit"]
    player = SessionPlayer(Sessions(await start_manager(loaded), loaded))
    for answer, success in (("0.5", True), ("0.4", False)):
        await player.reset(task_id="hello")
        assert await player.do("wave") == "Waved."
        assert "The tools are: wave, submit." in await player.refusal("bash", command="ls")
        assert (await player.call("submit", answer=answer)).metadata.success is success
    assert len((await player.reset(task_id="hello", variety=1)).start.metadata.tools) == 2
    await player.reset(task_id="sum-1")
    assert (await player.call("submit", answer="2")).reward == 1


def test_tools_that_clash_and_tasks_of_no_family_are_named():
    class Clashing(Greetings):
        @tool
        def wait(self) -> str:
            """Wait in another way."""

    with pytest.raises(DefinitionError, match="`wait` differs from another family's"):
        joined({SumTask: Sums, Greeting: Clashing})
    loaded = joined({SumTask: Sums})
    with pytest.raises(DefinitionError, match="none of its `families` is Greeting"):
        loaded.class_for(loaded.catalog.with_id("hello"))

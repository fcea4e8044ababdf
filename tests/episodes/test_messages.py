import json

import pytest

from envserver import Environment, Task, tool
from envserver.environment.errors import DefinitionError
from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.errors import StepConflictError
from envserver.rollout.replaying import replay
from envserver.rollout.scripted import play
from envserver.tasks.choice import TaskChoice
from envserver_protocol.requests import CallTool, Message, Reset
from tests.sums import SUMS
from tests.talk import DESK, QUIZ, Desk, Quiz


def message(text, **metadata):
    return Message(type="message", content=text, metadata=metadata)


async def say(episode, text, **metadata):
    return await episode.step(message(text, **metadata).as_call())


@pytest.fixture
async def manager(start_manager):
    return await start_manager(DESK, QUIZ, SUMS, steps=6)


@pytest.fixture
async def desk(manager):
    return await manager.open_episode(DESK, Reset(seed=0))


async def test_a_message_is_answered_without_its_reasoning_until_none_ends_it(desk):
    first = await say(desk, "<think>Ask.</think>Which order?")
    assert (first.observation.result.text, first.done) == ("It is A7. (1)", False)
    last = await say(desk, "<think>B2?</think>A7 is on its way.")
    assert (last.reward, last.metadata.status) == (1, "submitted")
    assert last.metadata.score.explanation == "'A7 is on its way.'"


async def test_a_tool_ends_the_episode_with_its_answer(manager, desk):
    await say(desk, "Which order?")
    last = await desk.step(CallTool(tool_name="hand_over", arguments={"order": "A7"}))
    assert (last.observation.result.text, last.reward, last.done) == ("Passed on.", 1, True)
    assert not manager.journal.read(desk.start.trajectory_id).needs_replay


@pytest.mark.parametrize(
    ("text", "status", "reward", "read"),
    [
        ("mumble", "running", 0, "Pardon?"),
        ("bug", "running", 0, "The tool failed with KeyError."),
        ("outage", "error", None, "The server failed."),
        ("rude", "submitted", 0, "Goodbye."),
    ],
)
async def test_its_errors_are_blamed_as_a_tools_are(desk, text, status, reward, read):
    reply = await say(desk, text)
    seen = reply.observation
    assert (reply.metadata.status, reply.reward) == (status, reward)
    assert read in (seen.error.message if seen.error else seen.result.text)


@pytest.mark.parametrize("variety", [None, 3])
async def test_a_conversation_has_no_submit(manager, variety):
    episode = await manager.open_episode(DESK, Reset(variety=variety))
    metadata = (await episode.opening()).metadata
    assert metadata.conversation
    (only,) = metadata.tools
    reply = await episode.step(CallTool(tool_name="submit", arguments={"answer": "A7"}))
    assert reply.observation.error.message == f"There is no tool 'submit'. The tools are: {only}."
    assert (await say(episode, "Hello")).observation.result.text == "It is A7. (1)"


async def test_only_the_family_that_converses_lacks_submit():
    class Call(Task):
        pass

    class Both(Quiz):
        families = {Call: Desk}  # noqa: RUF012

    loaded = LoadedEnvironment("both", Both)
    for task, names in [(Task, ["submit"]), (Call, ["hand_over"])]:
        assert list(loaded.tools_for(task(id="a", prompt=""))) == names
        assert [each.tool for each in loaded.shown_in(1, task(id="a", prompt=""))] == names


async def test_only_a_conversation_reserves_the_name_say():
    class Speaker(Environment):
        @tool
        def say(self, words: str) -> str:
            """Speak."""

    assert "say" in LoadedEnvironment("a", type("A", (Speaker, Quiz), {})).tools
    with pytest.raises(DefinitionError, match="`say` has a reserved name"):
        LoadedEnvironment("b", type("B", (Speaker, Desk), {}))


async def test_an_endless_talk_is_graded_at_the_step_limit(desk):
    replies = [await say(desk, "Hello") for _ in range(6)]
    assert (replies[-1].metadata.status, replies[-1].reward) == ("truncated", 0)


async def test_a_numbered_message_is_heard_once_across_a_park_a_fork_and_a_replay(manager, desk):
    first = await say(desk, "Which order?", step=1)
    await desk.park()
    assert (await say(desk, "Which order?", step=1)).observation == first.observation
    with pytest.raises(StepConflictError):
        await say(desk, "Another text", step=1)

    fork = await manager.open_episode(DESK, Reset(snapshot=await desk.snapshot(60)))
    (past,) = (await fork.opening()).metadata.history
    assert past.action == message("Which order?", step=1)
    assert (await say(fork, "Hello")).observation.result.text == "It is A7. (2)"
    assert (await say(fork, "A7")).reward == 1
    assert (await replay(manager, DESK, manager.journal.read(fork.start.trajectory_id))).same


async def test_without_on_message_it_is_submit(manager):
    episode = await manager.open_episode(QUIZ, Reset())
    assert (await say(episode, "<think>5?</think>4")).reward == 1
    trajectory = manager.journal.read(episode.start.trajectory_id)
    intent = trajectory.steps[0].intent
    assert (intent.tool_name, intent.arguments) == ("submit", {"answer": "<think>5?</think>4"})
    assert intent.message == "<think>5?</think>4"
    assert (await replay(manager, QUIZ, trajectory)).same


async def test_a_reply_that_the_first_release_submitted_is_the_same_step(manager):
    episode = await manager.open_episode(QUIZ, Reset())
    await episode.step(CallTool(tool_name="submit", arguments={"answer": "4"}))
    assert (await say(episode, "4", step=1)).reward == 1
    with pytest.raises(StepConflictError):
        await say(episode, "5", step=1)


@pytest.mark.parametrize(("question", "reward"), [("Which order?", 1), ("How are you?", None)])
async def test_a_conversation_is_proven(start_manager, tmp_path, question, reward):
    class Given(Desk):
        @classmethod
        def tasks(cls, query):
            return query.source.load(lambda row: Task(id=row.id, prompt=row.text("prompt")))

        @classmethod
        async def solve(cls, task, agent):
            await agent.say(task.prompt)
            await agent.say("A7")

    (tmp_path / "tasks.json").write_text(json.dumps([{"id": "one", "prompt": question}]))
    loaded = LoadedEnvironment("given", Given, TaskChoice(str(tmp_path / "tasks.json")))
    episode = await (await start_manager(loaded)).open_episode(loaded, Reset())
    await say(episode, "Which order?")
    last = await say(episode, "A7")
    assert (last.reward, last.metadata.broken_task) == (reward, reward is None)


@pytest.mark.parametrize(("loaded", "steps"), [(DESK, 2), (QUIZ, 1)])
async def test_a_script_can_speak(manager, loaded, steps):
    outcome = await play(manager, loaded, Reset(), loaded.definition.solve)
    assert outcome.reward == 1
    assert len(manager.journal.read(outcome.trajectory_id).steps) == steps

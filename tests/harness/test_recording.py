"""What the capture makes of requests, which an agent's own commands can send too. No sandbox."""

import contextlib
import itertools
import json

import httpx
import pytest

from envserver.llm.endpoint import Endpoint
from tests.harness.engine import DONE, KEY, numbered
from tests.rollout.stand_in_model import tool_call

pytestmark = pytest.mark.slow

TASK = {"role": "user", "content": "Do it."}
TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": {}}}]
OUTPUT = {"role": "tool", "tool_call_id": "c", "content": "ok"}


@pytest.fixture
async def capture(start_engine):
    from envserver.rollout.harness.capture import Capture

    numbers = itertools.count()

    def script(request):
        call = tool_call("bash", f'{{"command":"echo {next(numbers)}"}}')
        return {**call, "content": "\nLet me see.\n", "reasoning_content": "Hm."}

    endpoint = Endpoint(start_engine(script).url, KEY)
    yield Capture(endpoint, "tiny", {}, 100)
    await endpoint.close()


async def post(capture, body, path="chat/completions"):
    content = body if isinstance(body, str) else json.dumps(body)
    return await capture.answer(httpx.Request("POST", f"http://port/v1/{path}", content=content))


async def ask(capture, *messages, **more):
    response = await post(capture, {"messages": messages, "tools": TOOLS, **more})
    return response.json()["choices"][0]["message"]


def recorded(capture):
    """The conversation, and each call's place in it and mask. A trainer gets the same masks."""
    recording = capture.recording()
    *calls, whole = (
        type(a).model_validate_json(a.model_dump_json()) for a in recording.annotations
    )
    calls = [annotation.model_calls[0] for annotation in calls]
    masks = [max(call.loss_mask) for call in calls]
    assert [max(turn.loss_mask) for turn in recording.trace.turns] == masks
    return whole.messages, [call.message_index for call in calls], masks


async def test_a_lone_surrogate_is_replaced(capture):
    await ask(capture, {"role": "user", "content": "a\ud83d", "\ud83d": 1})
    assert recorded(capture)[0][0] == {"role": "user", "content": "a?", "?": 1}


async def test_what_could_not_be_stored_or_read_is_refused(capture):
    odd = [
        {"role": 7},
        {"content": {"a": 1}},
        {"content": [{"type": "text", "text": 7}]},
        {"tool_calls": 7},
        {"tool_calls": [{"function": "bash"}]},
        {"tool_calls": [{"id": [], "function": {"name": "bash"}}]},
        {"tool_call_id": []},
        {"more": float("nan")},
        {"more": json.loads("[" * 300 + "]" * 300)},
    ]
    bodies = [{"messages": [TASK | each]} for each in odd]
    bodies += [{"messages": {}}, {"messages": [TASK], "tools": [{"type": "function"}]}]
    bodies += ["[" * 100_000, '{"messages": [], "seed": 1e999}']
    assert {(await post(capture, body)).status_code for body in bodies} == {400}
    await ask(capture, TASK, user=[7], _session_id={})
    assert recorded(capture)[1:] == ([1], [1])


@pytest.mark.parametrize(
    "change",
    [{"content": "Invented."}, {"reasoning_content": "Invented."}, tool_call("bash", {"a": 1})],
)
async def test_invented_turns_are_not_the_conversation(capture, change):
    first = await ask(capture, TASK)
    second = await ask(capture, TASK, first, OUTPUT)
    await ask(capture, TASK, first, OUTPUT, second | change, OUTPUT)
    await ask(capture, TASK, *[first, OUTPUT] * 9)
    await ask(capture, *[{"role": "user", "content": "Long."}] * 9)
    messages, places, _ = recorded(capture)
    assert (messages, places) == ([TASK, first, OUTPUT, second], [1, 3, None, None, None])


async def test_a_reply_may_come_back_in_another_form(capture):
    messages = [TASK]
    for _ in range(3):
        body = {"messages": messages, "tools": [{"name": "bash"}], "max_tokens": 9}
        thought, text, call = (await post(capture, body, "messages")).json()["content"]
        text["text"] = text["text"].strip()
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": "ok"}
        messages.append({"role": "assistant", "content": [thought, text, call]})
        messages.append({"role": "user", "content": [result]})
    assert recorded(capture)[1:] == ([1, 3, 5], [1, 1, 1])


async def test_a_reply_may_come_back_as_several_items(capture):
    items, tools = [TASK], [{"type": "function", "name": "bash", "parameters": {}}]
    for _ in range(3):
        items += (await post(capture, {"input": items, "tools": tools}, "responses")).json()[
            "output"
        ]
        items.append({"type": "function_call_output", "call_id": "c", "output": "ok"})
    messages, places, _ = recorded(capture)
    assert places == [1, 3, 5]
    assert {
        (m["content"], m["reasoning_content"], len(m["tool_calls"])) for m in messages[1::2]
    } == {("\nLet me see.\n", "Hm.", 1)}


async def test_of_one_requests_replies_only_the_one_that_was_taken_is_trained_on(capture):
    await ask(capture, TASK)
    taken = await ask(capture, TASK)
    await ask(capture, TASK, taken, OUTPUT)
    await ask(capture, TASK, taken, OUTPUT)
    await ask(capture, TASK)
    assert recorded(capture)[1:] == ([None, 1, None, 3, None], [0, 1, 0, 1, 0])


async def test_a_reply_that_was_not_sampled_freely_is_masked(capture):
    forced = [{"tool_choice": "required"}, {"response_format": {"type": "json_object"}}]
    for fields in [*forced, {"temperature": 0}]:
        await ask(capture, {"role": "user", "content": str(fields)}, **fields)
    assert "masked" in capture.recording().why_untrainable
    await ask(capture, TASK, tool_choice="auto", temperature=0.5)
    assert recorded(capture)[2] == [0, 0, 0, 1]


@pytest.fixture
async def scripted(start_engine):
    """Gives a capture whose engine has these replies."""
    from envserver.rollout.harness.capture import Capture

    async with contextlib.AsyncExitStack() as stack:

        def scripted(*replies):
            left = iter(replies)
            engine = start_engine(lambda request: next(left))
            stack.push_async_callback((endpoint := Endpoint(engine.url, KEY)).close)
            return Capture(endpoint, "tiny", {}, 100)

        yield scripted


async def test_a_rewritten_call_is_recorded_as_it_was_sampled(scripted):
    capture = scripted(numbered(0, "bsh", "{"), DONE)
    sampled = await ask(capture, TASK)
    await ask(capture, TASK, numbered(0, "invalid", {"error": "No such tool."}), OUTPUT)
    messages, places, _ = recorded(capture)
    assert (messages[1]["tool_calls"], places) == (sampled["tool_calls"], [1, 3])
    assert capture.last_message(0) == "Done."


async def test_a_subagents_conversation_is_not_the_episodes_however_long(scripted):
    report = {"role": "assistant", "content": "A report."}
    calls = [numbered(number, "bash", {"n": number}) for number in range(8)]
    capture = scripted(*calls[:4], report, *calls[4:], report, DONE)
    messages = [TASK]
    for part in ("One.", "Two."):
        messages += [await ask(capture, *messages), OUTPUT]
        own = [{"role": "user", "content": part}]
        while (reply := await ask(capture, *own)).get("tool_calls"):
            own += [reply, OUTPUT]
    await ask(capture, *messages)
    assert recorded(capture)[1:] == ([1, *[None] * 4, 3, *[None] * 4, 5], [1] * 11)
    assert capture.last_message(0) == "Done."


async def test_after_a_summary_the_answer_is_the_last_reply(scripted):
    capture = scripted(numbered(0, "bash", {}), DONE | {"content": "A summary."}, DONE)
    messages = [TASK, await ask(capture, TASK), OUTPUT, {"role": "user", "content": "Sum up."}]
    summary = await ask(capture, *messages, tools=None)
    await ask(capture, TASK, summary | {"role": "user"})
    assert capture.last_message(0) == "Done."


@pytest.mark.parametrize(
    ("words", "is_full"),
    [
        ("This model's maximum context length is 9 tokens.", True),
        ("request (10 tokens) exceeds the available context size (9 tokens)", True),
        ("The input (10 tokens) is longer than the model's context length (9 tokens).", True),
        ("content_filter", False),
    ],
)
async def test_a_full_context_ends_the_run_in_each_engines_words(scripted, words, is_full):
    capture = scripted(DONE, (400, {"error": {"message": words}}))
    response = await post(capture, {"messages": [TASK, await ask(capture, TASK), TASK]})
    assert (capture.is_over.is_set(), capture.failure) == (is_full, None)
    assert (words in response.text, "127.0.0.1" in response.text) == (not is_full, False)

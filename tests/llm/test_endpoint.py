"""The chat client, against stand-in endpoints on real sockets."""

import contextlib
import email.utils
import json
import time

import pytest

from envserver.llm import transport
from envserver.llm.completions import read_completion
from envserver.llm.controls import control_of
from envserver.llm.endpoint import Endpoint
from envserver.llm.errors import EndpointError, PassingError, RefusedConversationError
from tests.rollout.stand_in_model import StandInModel, completion, tool_call

FINE = completion({"role": "assistant", "content": "Fine."})
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,POISON"}}
FIRST = {
    "model": "m",
    "top_k": 5,
    "tools": [{"type": "function", "function": {"name": "bash"}}],
    "messages": [{"role": "user", "content": "The task."}],
}
LATER = FIRST | {
    "messages": [
        *FIRST["messages"],
        tool_call("POISON", {"a": "POISON"}) | {"content": "POISON", "reasoning_content": "POISON"},
        {"role": "tool", "tool_call_id": "c", "content": "POISON"},
        {"role": "user", "content": [IMAGE]},
    ]
}
UNUSABLE = [
    (200, {"error": {"message": "No credit."}}),
    (200, {"choices": []}),
    (200, completion({"content": "Par"}, finish_reason="error")),
    (200, "<html>"),
]
REFUSALS = [(status, {"error": "No."}) for status in (400, 403, 404, 413, 422, 501)]
REFUSALS += [(200, {"error": {"code": 400}}), *UNUSABLE]
OF_THE_ACCOUNT = [(401, {}), (402, {}), (429, {"error": {"code": "insufficient_quota"}})]


@pytest.fixture
async def connect():
    async with contextlib.AsyncExitStack() as stack:

        def connect(answer, path="/v1", route="/v1/chat/completions", key=None):
            model = stack.enter_context(StandInModel(answer, route))
            stack.callback(model.shutdown)
            endpoint = Endpoint(model.url.removesuffix("/v1") + path, key)
            stack.push_async_callback(endpoint.close)
            return lambda request: endpoint.complete(request, control_of(request)), model.requests

        yield connect


@pytest.mark.parametrize("refusal", REFUSALS + OF_THE_ACCOUNT)
async def test_a_refusal_of_every_request_is_the_hosts_at_any_turn(connect, refusal):
    replies = iter([FINE])
    ask, _ = connect(lambda request: next(replies, refusal))
    await ask(FIRST)
    with pytest.raises(EndpointError):
        await ask(LATER)


@pytest.mark.parametrize("what", ["image_url", '"role": "tool"', "reasoning_content", "top_k"])
async def test_a_refusal_of_what_the_model_did_not_choose_is_the_hosts(connect, what):
    ask, _ = connect(lambda request: (400, "Not here.") if what in json.dumps(request) else FINE)
    with pytest.raises(EndpointError, match="Not here"):
        await ask(LATER)


@pytest.mark.parametrize(
    "refusal", [*REFUSALS, (500, {}), (504, {}), (400, "credit balance is too low")]
)
async def test_a_refusal_of_what_the_model_wrote_is_the_conversations(connect, refusal):
    ask, requests = connect(lambda request: refusal if "POISON" in str(request) else FINE)
    with pytest.raises(RefusedConversationError):
        await ask(LATER)
    await ask(FIRST)
    assert requests[-1]["return_token_ids"]


@pytest.mark.parametrize(
    ("refusal", "error"),
    [
        ((402, "This request requires more credits."), EndpointError),
        ((429, "Too many tokens a minute."), PassingError),
        ((200, completion({"content": "Par"}, finish_reason="abort")), PassingError),
        ((429, "Request too large for this model."), RefusedConversationError),
    ],
)
async def test_limits_that_let_a_short_request_through_are_the_hosts(connect, refusal, error):
    ask, _ = connect(lambda request: refusal if "POISON" in str(request) else FINE)
    with pytest.raises(error):
        await ask(LATER)


@pytest.mark.parametrize("failures", range(20))
async def test_an_outage_of_any_length_is_never_the_conversations(connect, failures):
    replies = iter([(500, {})] * failures)
    ask, _ = connect(lambda request: next(replies, FINE))
    with contextlib.suppress(PassingError):
        assert await ask(LATER) == FINE


@pytest.mark.parametrize("field", ["logprobs", "return_token_ids"])
@pytest.mark.parametrize("refusal", [*REFUSALS, (401, {}), (500, {})])
@pytest.mark.parametrize("answered_before", [0, 1])
async def test_any_refusal_of_token_ids_is_asked_again_without(
    connect, field, refusal, answered_before
):
    early = iter([FINE] * answered_before)
    ask, requests = connect(lambda request: next(early, refusal if field in request else FINE))
    assert [await ask(FIRST), await ask(LATER)] == [FINE, FINE]
    assert ("logprobs" in requests[-1]) == (field == "return_token_ids")


async def test_a_reply_that_a_filter_withheld_is_an_empty_one(connect):
    ask, _ = connect(lambda request: completion(None, finish_reason="content_filter"))
    assert read_completion(await ask(LATER), 0).text == ""


@pytest.mark.parametrize(
    ("path", "route"),
    [
        ("", "/v1/chat/completions"),
        ("/", "/chat/completions"),
        ("/v1/", "/v1/chat/completions"),
        ("/chat/completions", "/chat/completions"),
        ("?api-version=7", "/v1/chat/completions?api-version=7"),
        ("/d/m/?api-version=7", "/d/m/chat/completions?api-version=7"),
        ("/d/m/chat/completions/?a=1&b=%2F", "/d/m/chat/completions?a=1&b=%2F"),
    ],
)
async def test_addresses_as_people_write_them(connect, path, route):
    ask, _ = connect(lambda request: FINE, path, route)
    assert await ask(FIRST) == FINE


async def test_no_key_is_in_an_error_or_a_log(connect, caplog):
    caplog.set_level("INFO")
    route = "/v1/chat/completions?key=s%2Besame"
    echo = (400, f"{route} s+esame sk-secret")
    ask, _ = connect(lambda request: echo, "/v1?key=s%2Besame", route, "sk-secret")
    with pytest.raises(EndpointError, match="HTTP 400") as raised:
        await ask(FIRST)
    assert "esame" not in str(raised.value) + caplog.text
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("header", "least", "most"),
    [("7", 7, 7), ("date", 20, 50), ("9e9", 60, 60), ("-1", 0, 0), ("soon", 0.25, 0.5)],
)
async def test_retry_after_is_heeded(connect, monkeypatch, header, least, most):
    pauses = []

    async def sleep(seconds):
        pauses.append(seconds)

    monkeypatch.setattr(transport, "asyncio", type("Clock", (), {"sleep": sleep}))
    header = header.replace("date", email.utils.formatdate(time.time() + 50, usegmt=True))
    replies = iter([(429, {}, {"Retry-After": header})])
    ask, _ = connect(lambda request: next(replies, FINE))
    assert await ask(FIRST) == FINE
    assert [least <= pause <= most for pause in pauses] == [True]


@pytest.mark.parametrize(
    ("text", "is_call"),
    [
        ('<tool_call>{"name": "bash"', True),
        ("<function=bash><parameter=command>ls", True),
        ('[TOOL_CALLS]bash[ARGS]{"command": "ls"}', True),
        ('```json\n{\n  "name": "bash",\n  "parameters": {}}', True),
        ("<think>Or <tool_call>?</think>42", False),
        ('{"name": "Ada", "age": 36}', False),
    ],
)
def test_calls_left_in_the_text_are_noticed(text, is_call):
    assert read_completion(completion({"content": text}), 0).has_call_in_text == is_call


@pytest.mark.parametrize(("earlier", "read"), [("Hm.\n</think>\n41", "<think>42"), ("41", "42")])
async def test_reasoning_that_the_template_opened_is_marked_when_it_is_cut(connect, earlier, read):
    cut = completion({"content": "42"}, finish_reason="length")
    replies = iter([completion({"content": earlier}), cut, FINE])
    ask, _ = connect(lambda request: next(replies))
    texts = [read_completion(await ask(FIRST), 0).text for _ in range(3)]
    assert texts == [earlier, read, "Fine."]

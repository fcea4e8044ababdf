"""What a real llama.cpp cannot be made to do on demand. The shapes are those that it gave."""

import contextlib
from types import SimpleNamespace

import pytest

from envserver.llm.completions import read_completion
from envserver.llm.controls import control_of
from envserver.llm.endpoint import Endpoint
from envserver.llm.errors import EndpointError, PassingError
from envserver.llm.llama_cpp import LlamaCpp
from tests.llm.test_endpoint import FINE, LATER
from tests.rollout.stand_in_model import StandInModel, completion


async def ask(answer, request=LATER):
    async with contextlib.AsyncExitStack() as stack:
        stack.callback((model := stack.enter_context(StandInModel(answer))).shutdown)
        stack.push_async_callback((endpoint := Endpoint(model.url, None)).close)
        return read_completion(await endpoint.complete(request, control_of(request)), 0)


def failure(message):
    return 500, {"error": {"code": 500, "message": message, "type": "server_error"}}


async def test_a_context_that_other_requests_have_filled_is_not_the_conversations(monkeypatch):
    monkeypatch.setattr("envserver.llm.transport.FIRST_PAUSE_S", 0)
    full = failure("Context size has been exceeded.")
    with pytest.raises(PassingError, match="--parallel"):
        await ask(lambda request: full if "POISON" in str(request) else FINE)


@pytest.mark.parametrize(
    "message",
    [
        "The model produced output that does not match the expected peg-native format",
        "Failed to parse input at pos 22",
    ],
)
async def test_a_reply_that_another_build_cannot_parse_is_an_empty_one(message):
    replies = iter([failure(message), FINE])
    assert (await ask(lambda request: next(replies))).text == ""


async def test_a_template_that_could_not_be_checked_is_checked_at_the_next_reply():
    shown = {"prompt": "Hello."}
    replies = iter([None, shown, None, shown, shown])

    async def send_to_root(route, request):
        return next(replies)

    engine = LlamaCpp(SimpleNamespace(send_to_root=send_to_root, address="here"))
    for _ in range(2):
        await engine.check_template({"tools": [{}]})
    with pytest.raises(EndpointError, match="no tools"):
        await engine.check_template({"tools": [{}]})


@pytest.mark.parametrize(("alternatives", "logprobs"), [([{"id": 7}], [0, 0, 0]), ([], None)])
async def test_tokens_from_speculative_decoding_have_no_log_probabilities(alternatives, logprobs):
    tokens = [{"id": each, "logprob": 0, "top_logprobs": alternatives} for each in (7, 8, 9)]
    top = {"timings": {"predicted_n": 3}}
    reply = completion({"content": "abc"}, top=top, logprobs={"content": tokens})
    # It has no route that renders a prompt, as behind a proxy.
    call = (
        await ask(lambda request: reply, LATER | {"messages": LATER["messages"][:1]})
    ).model_call
    assert (call.completion_token_ids, call.logprobs) == ([7, 8, 9], logprobs)
    assert call.prompt_token_ids is None

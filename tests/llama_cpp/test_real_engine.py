"""SmolLM2 plays through llama.cpp. Grammars and biases fix all that a test depends on."""

import contextlib
import json
from pathlib import Path

import pytest

from envserver.lake import Lake
from envserver.llm.completions import read_completion
from envserver.llm.controls import control_of
from envserver.llm.endpoint import Endpoint
from tests.command_line import run_envserver
from tests.harness.small_agent import agent

pytestmark = pytest.mark.slow

NOTES = Path(__file__).with_name("notes")
OPEN, CLOSE, END = "<jupyter_code>", "<jupyter_output>", "<|im_end|>"
BIRD = "a🦩b"  # no one token has the bird's four bytes


def only(text):
    """A grammar. The model still chooses the tokens that spell the text."""
    grammar = f"root ::= {json.dumps(text, ensure_ascii=False)}"
    return {"grammar": grammar, "tool_choice": "none", "seed": 0}


@pytest.fixture
def one_call(tokenizer):
    """The grammar of tool calls allows text before a call, a choice of tool, and more calls.

    Wherever it allows one of these tokens, the bias takes it. The model chooses the rest, which
    has fewer than 600 characters.
    """
    biases = {"write": 200, OPEN: 400, END: 600}
    return {
        "tool_choice": "required",
        "logit_bias": {tokenizer.token_to_id(token): bias for token, bias in biases.items()},
        "max_tokens": 600,
        "temperature": 0,
    }


@pytest.fixture
def run(tmp_path):
    def run(url, sampling, *arguments, environment=NOTES):
        fields = {"max_tokens": 100, **sampling}
        options = [f"--sampling={name}={json.dumps(value)}" for name, value in fields.items()]
        model = ["--policy", url, "--model", "smol", *options]
        return run_envserver(tmp_path / "data", "run", environment, *model, "--json", *arguments)

    return run


@pytest.fixture
def play(run, engine, tmp_path):
    """Gives the summary, and the rows of `export distill`."""

    def play(sampling, *arguments, task="short"):
        result = run(engine, sampling, "--task", task, *arguments)
        assert (result.returncode, result.stderr) == (0, "")
        out = tmp_path / "distill.jsonl"
        with Lake(tmp_path / "data") as lake:
            lake.export("distill", out)
        return json.loads(result.stdout), list(map(json.loads, out.read_text().splitlines()))

    return play


async def ask(url, **fields):
    request = {"messages": [{"role": "user", "content": "Hello."}], "max_tokens": 20, **fields}
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback((endpoint := Endpoint(url, None)).close)
        return read_completion(await endpoint.complete(request, control_of(request)), 0)


def text_of(tokenizer, ids):
    return tokenizer.decode(ids, skip_special_tokens=False)


def test_its_calls_run_in_a_sandbox_and_the_export_has_the_sampled_ids(play, one_call, tokenizer):
    summary, rows = play(one_call, "--limit=steps=2")
    assert (summary["mean_reward"], len(rows), summary["hints"]) == (1, 2, [])

    tools = "".join(f"{json.dumps(tool)}\n" for tool in json.loads(rows[0]["tools"]))
    prompt = f"<|im_start|>system\nYou can call these tools:\n{tools}{END}\n"
    prompt += f"<|im_start|>user\nWrite two words.{END}\n<|im_start|>assistant\n"
    for row in rows:
        (call,) = (each["function"] for each in row["completion"][0]["tool_calls"])
        assert row["prompt_token_ids"] == tokenizer.encode(prompt).ids
        sampled = text_of(tokenizer, row["completion_token_ids"]).removesuffix(END).strip()
        assert json.loads(sampled.removeprefix(OPEN).removesuffix(CLOSE)) == call
        ends = row["completion_token_ids"][0], row["completion_token_ids"][-1]
        assert ends == (tokenizer.token_to_id(OPEN), tokenizer.token_to_id(END))
        assert len(row["logprobs"]) == len(row["completion_token_ids"])
        assert row["logprobs"][0] < -5  # from before the bias, which made this token certain
        prompt += f"{OPEN}{json.dumps(call)}{CLOSE}{END}\n"
        prompt += f"<|im_start|>tool\n{call['arguments']['word']}\n{END}\n<|im_start|>assistant\n"
    assert sum(len(row["completion_token_ids"]) for row in rows) == summary["completion_tokens"]


def test_a_full_context_is_graded_as_it_stands(play, one_call):
    summary, rows = play(one_call, "--limit=steps=2", task="long")
    assert (summary["mean_reward"], len(rows)) == (0.5, 1)
    assert "context" in summary["outcomes"][0]["explanation"]


def test_a_cut_reply_is_counted_and_has_no_end_of_turn(play, one_call, tokenizer):
    summary, (row,) = play(one_call | {"max_tokens": 1})
    assert (summary["mean_reward"], summary["cut_replies"]) == (0, 1)
    assert text_of(tokenizer, row["completion_token_ids"]) == OPEN


def test_a_call_left_in_the_text_is_run_and_counted(play, tokenizer):
    call = '<tool_call>{"name": "write", "arguments": {"word": "red"}}</tool_call>'
    summary, (row,) = play(only(call), "--limit=steps=1")
    assert (summary["mean_reward"], summary["calls_in_text"]) == (0.5, 1)
    assert tokenizer.decode(row["completion_token_ids"]) == call


def test_a_reply_that_the_engine_cannot_parse_is_scored(play, tokenizer):
    half_a_character = tokenizer.encode("🦩").ids[-1]
    summary, rows = play({"logit_bias": {half_a_character: 200}, "max_tokens": 3})
    assert (summary["mean_reward"], summary["unscored"], len(rows)) == (0, 0, 1)
    assert (summary["unparsed_replies"], "could not parse" in summary["hints"][0]) == (1, True)
    assert rows[0]["completion_token_ids"] is None


def test_a_harness_that_streams_is_recorded(play, tokenizer):
    body = "{'messages': [{'role': 'user', 'content': 'Hello.'}], 'stream': True}"
    address = "os.environ['ANTHROPIC_BASE_URL'] + '/v1/chat/completions'"
    code = f"urllib.request.urlopen({address}, json.dumps({body}).encode()).read()"
    _, (row,) = play(only("Hi there."), "--harness=command", "--command", agent(code))
    prompt = f"<|im_start|>user\nHello.{END}\n<|im_start|>assistant\n"
    assert row["prompt_token_ids"] == tokenizer.encode(prompt).ids
    assert tokenizer.decode(row["completion_token_ids"]) == "Hi there."
    assert len(row["logprobs"]) == len(row["completion_token_ids"]) == sum(row["loss_mask"])


@pytest.mark.parametrize(
    ("fields", "sampled"), [(only(BIRD), BIRD), (only("a#b") | {"stop": ["#b"]}, "a#b")]
)
async def test_ids_are_whole_where_the_log_probabilities_are_not(
    engine, tokenizer, fields, sampled
):
    call = (await ask(engine, **fields)).model_call
    assert (tokenizer.decode(call.completion_token_ids), call.logprobs) == (sampled, None)


async def test_without_raw_tokens_ids_are_kept_only_if_they_are_whole(
    plain_engine, tokenizer, caplog
):
    whole = (await ask(plain_engine, **only("Hi."), return_tokens=False)).model_call
    assert (tokenizer.decode(whole.completion_token_ids), caplog.text) == ("Hi.", "")
    assert len(whole.logprobs) == whole.completion_tokens
    split = await ask(plain_engine, **only(BIRD), return_tokens=False)
    assert split.text == BIRD
    assert split.model_call.completion_token_ids is split.model_call.logprobs is None
    assert "-lv 10" in caplog.text


def test_a_template_that_hides_the_tools_stops_only_a_run_that_has_some(
    run, plain_engine, tokenizer
):
    word = {"max_tokens": 1, "logit_bias": {tokenizer.token_to_id("No"): 200}}
    math = run(plain_engine, word, "--count=1", environment="math")
    assert (math.returncode, json.loads(math.stdout)["mean_reward"]) == (0, 0)
    refused = run(plain_engine, word, "--task=short")
    assert (refused.returncode, "shows the model no tools" in refused.stderr) == (2, True)
    assert run(plain_engine, only("No."), "--task=short").returncode == 0

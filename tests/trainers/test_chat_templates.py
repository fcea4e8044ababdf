"""The tokens between two replies, with real models' chat templates, as TRL ships them."""

from importlib.resources import files

import pytest

from envserver_client.training.chat import Chat
from tests.trainers.engine import write_model

pytestmark = pytest.mark.trainers

PARAMETERS = {"type": "object", "properties": {"text": {"type": "string", "description": "Any."}}}
FUNCTION = {"name": "note", "description": "Keep it.", "parameters": PARAMETERS}
TOOLS = [{"type": "function", "function": FUNCTION}]
CALL = {"name": "note", "arguments": {"text": "SAID"}}
CALLING = {"content": "", "tool_calls": [{"id": "123456789", "type": "function", "function": CALL}]}
RESULT = {"role": "tool", "tool_call_id": "123456789", "name": "note", "content": "Kept."}
# The tokens with which each model ends a call, and a plain reply.
ENDS = {
    "qwen2_5": ("<|im_end|>", "<|im_end|>"),
    "qwen3": ("<|im_end|>", "<|im_end|>"),
    "qwen3_thinking_2507": ("<|im_end|>", "<|im_end|>"),
    "qwen3_coder": ("<|im_end|>", "<|im_end|>"),
    "qwen3_5_think": ("<|im_end|>", "<|im_end|>"),
    "llama3_1": ("<|eot_id|>", "<|eot_id|>"),
    "glm4moe": ("<|observation|>", "<|user|>"),
    "gptoss": ("<|call|>", "<|end|>"),
}


@pytest.mark.parametrize("template", ENDS)
def test_they_are_those_of_the_whole_conversation(template, tmp_path):
    from transformers import PreTrainedTokenizerFast

    write_model(tmp_path / "model")
    tokenizer = PreTrainedTokenizerFast.from_pretrained(tmp_path / "model")
    tokenizer.add_tokens(list(ENDS[template]), special_tokens=True)
    tokenizer.chat_template = (files("trl") / f"chat_templates/{template}.jinja").read_text()
    chat = Chat(tokenizer, None, "")
    turns = [
        (CALLING, [RESULT, {**RESULT, "content": "Also kept."}]),
        ({"content": "SAID"}, [{"role": "user", "content": "Why?"}]),
        # Qwen's templates take this for a result, and then write more before the reply.
        ({"content": "SAID"}, [{"role": "user", "content": "<tool_response>A</tool_response>"}]),
    ]
    for (reply, following), end in zip(turns, [*ENDS[template], ENDS[template][1]], strict=True):
        messages = [{"role": "user", "content": "Hi."}, {"role": "assistant", **reply}, *following]
        whole = tokenizer.decode(chat.prompt_ids(messages, TOOLS))
        between = chat.ids_between(tokenizer.convert_tokens_to_ids(end), following, TOOLS)
        assert tokenizer.decode(between) == whole.partition("SAID")[2].partition(end)[2] != ""

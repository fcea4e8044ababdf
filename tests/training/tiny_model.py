"""A model and a task small enough to train on a CPU, with no download.

The model is taught the form of a tool call, and to write each of two programs equally often. One of
them passes. Which one is all that is left for reinforcement learning to find.
"""

import inspect
import json
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM
from transformers.utils import get_json_schema

from envserver_client import trl

TASK = {"id": "one", "prompt": "Return 1.", "tests": "assert f() == 1", "starter": "def f(): ..."}
PROGRAMS = ["def f(): return 0", "def f(): return 1"]
SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
WARM_START_STEPS = 180
IGNORED = -100

ON_A_CPU: dict[str, Any] = {
    "use_cpu": True,
    "bf16": False,
    "gradient_checkpointing": False,
    "report_to": "none",
    "save_strategy": "no",
    "disable_tqdm": True,
    "logging_steps": 1,
    "max_completion_length": 160,
    "max_tool_calling_iterations": 2,
}


def build(folder: Path) -> tuple[Path, Path]:
    """Gives the model's folder and the task file."""
    tasks = folder / "tasks.jsonl"
    tasks.write_text(json.dumps(TASK))
    rollout = trl.environment("coding", tasks=tasks)()
    names = [name for name, _ in inspect.getmembers(type(rollout), inspect.isfunction)]
    tools = [
        get_json_schema(getattr(rollout, name))
        for name in names
        if not name.startswith("_") and name not in ("reset", "get_reward")
    ]
    prompt = trl.dataset("coding", tasks=tasks)[0]["prompt"]

    untrained = tokenizer_for([])
    opening = untrained.apply_chat_template(
        prompt, tools, tokenize=False, add_generation_prompt=True
    )
    transcripts = [
        untrained.apply_chat_template(prompt + _turns(program), tools, tokenize=False)
        for program in PROGRAMS
    ]
    tokenizer = tokenizer_for(transcripts)
    model = _warm_start(tokenizer, transcripts, len(tokenizer(opening).input_ids))
    model.save_pretrained(folder / "model")
    tokenizer.save_pretrained(folder / "model")
    return folder / "model", tasks


def _turns(program: str) -> list[dict[str, Any]]:
    def call(name: str, **arguments: str) -> dict[str, Any]:
        function = {"type": "function", "function": {"name": name, "arguments": arguments}}
        return {"role": "assistant", "content": "", "tool_calls": [function]}

    return [
        call("write_file", path="solution.py", content=program),
        {"role": "tool", "content": f"Wrote {len(program)} bytes to solution.py."},
        call("submit"),
        {"role": "tool", "content": "Submitted."},
        {"role": "assistant", "content": "Done."},
    ]


def tokenizer_for(texts: list[str]) -> Any:
    pairs = ByteLevelBPETokenizer()
    pairs.train_from_iterator(texts, min_frequency=1, special_tokens=SPECIAL_TOKENS)
    pairs.add_tokens(["<tool_call>", "</tool_call>"])
    return PreTrainedTokenizerFast(
        tokenizer_object=pairs._tokenizer,
        pad_token="<|endoftext|>",
        eos_token="<|im_end|>",
        chat_template=(files("trl") / "chat_templates/qwen2_5.jinja").read_text(),
    )


def _warm_start(tokenizer: Any, transcripts: list[str], prompt_length: int) -> Any:
    torch.manual_seed(0)
    config = Qwen3Config(
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=16,
        tie_word_embeddings=True,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    model = Qwen3ForCausalLM(config)
    ids = tokenizer(transcripts, return_tensors="pt").input_ids
    labels = ids.clone()
    labels[:, :prompt_length] = IGNORED
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    for _ in range(WARM_START_STEPS):
        model(input_ids=ids, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return model

"""With default settings, TRL shows each built-in task its own tools, and has room to solve it."""

import os
import subprocess
import sys

import pytest

from envserver.environment.loading import load_environment
from envserver_client import trl
from tests.programs import missing, need_program
from tests.training.references import play_reference
from tests.training.scripted import tokenizer_of, tools_in

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

# It has a small vocabulary and a token for each digit, so few others need more tokens.
TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
DOWNLOAD = f"""
from huggingface_hub import hf_hub_download
for name in "tokenizer_config.json", "tokenizer.json":
    file = hf_hub_download({TOKENIZER!r}, name)
print(file)
"""
SAMPLES = {
    "browser": ["admin/close-ticket/0"],
    "coding": [],
    "math": [],
    "mlops": ["scheduling/3/0", "release/3/0"],
    "office": ["lookups/months-by-region/0", "writing/amend-contract/0", "messages/grade-quiz/0"],
    "reasoning": [],
    "research": ["invented/4-pages/0"],
}
"""By default, the first."""
MOST_OF_A_SPLIT = 300  # math and reasoning generate theirs


@pytest.fixture(scope="module")
def tokenizer():
    """In another process, since this one is kept offline."""
    online = os.environ | {"HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_TELEMETRY": "1"}
    got = subprocess.run([sys.executable, "-c", DOWNLOAD], env=online, capture_output=True)
    if got.returncode:
        missing(f"the tokenizer of {TOKENIZER} cannot be downloaded: {got.stderr[-300:]!r}")
    tokenizer = tokenizer_of(os.path.dirname(got.stdout.decode()), "qwen2_5")
    tokenizer.model_max_length = 2**17
    return tokenizer


@pytest.fixture
def trainer_for(tokenizer, tmp_path):
    from transformers import Qwen3Config, Qwen3ForCausalLM
    from trl import GRPOConfig, GRPOTrainer

    small = dict.fromkeys(("hidden_size", "intermediate_size", "head_dim"), 8)
    small |= dict.fromkeys(("num_hidden_layers", "num_attention_heads", "num_key_value_heads"), 1)
    config = Qwen3Config(vocab_size=len(tokenizer), max_position_embeddings=2**17, **small)
    settings = {"use_cpu": True, "bf16": False, "report_to": "none", "num_generations_eval": 1}

    def trainer_for(name, rows):
        return GRPOTrainer(
            Qwen3ForCausalLM(config),
            args=GRPOConfig(str(tmp_path), **settings),
            processing_class=tokenizer,
            environment_factory=trl.environment(name),
            train_dataset=rows,
        )

    return trainer_for


def rows_of(name, loaded, is_exhaustive):
    from datasets import Dataset

    rows = []
    for split in loaded.catalog.splits[: None if is_exhaustive else 1]:
        is_large = len(loaded.catalog.tasks(split)) > MOST_OF_A_SPLIT
        size = (MOST_OF_A_SPLIT if is_exhaustive else 1) if is_large else None
        rows += trl.dataset(name, split=split, size=size)
    rows = [row for row in rows if loaded.catalog.with_id(row["task_id"]).reference_reward]
    sampled = [row for row in rows if row["task_id"] in SAMPLES[name]]
    assert len(sampled) == len(SAMPLES[name])
    return Dataset.from_list(rows if is_exhaustive else sampled or rows[:1])


@pytest.mark.parametrize(
    "name",  # the scorers of reasoning take long to install
    [pytest.param(n, marks=pytest.mark.exhaustive) if n == "reasoning" else n for n in SAMPLES],
)
def test_every_reference_is_played_whole(name, trainer_for, tokenizer, monkeypatch, request):
    if name == "browser":
        need_program("chromium-headless-shell")
    loaded = load_environment(name)
    rows = rows_of(name, loaded, request.config.getoption("--exhaustive"))
    trainer, faults = trainer_for(name, rows), []
    for row in rows:
        task = loaded.catalog.with_id(row["task_id"])
        played = play_reference(trainer, loaded, row, monkeypatch)
        offered = set() if name in ("math", "reasoning") else set(loaded.tools_for(task))
        results = [message["content"] for message in played.messages if message["role"] == "tool"]
        declared = loaded.class_for(task).solution_tokens(task) or 0
        print(task.id, task.level, played.tokens, declared, trainer.max_completion_length)
        checks = {
            "tools": tools_in(tokenizer.decode(played.prompt_ids)) == offered,
            "cut by TRL": results == [step.text for step in played.steps],
            "cut by the server": not any(step.result.get("truncated") for step in played.steps),
            "reward": round(played.reward, 4) >= task.reference_reward,
            "length": played.tokens <= min(max(declared, 512), trainer.max_completion_length),
        }
        faults += [(task.id, check) for check, holds in checks.items() if not holds]
    assert faults == []

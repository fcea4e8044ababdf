"""TRL's real trainers on the lake's exports, and relabelling. Only the model is a stand-in."""

import json
import math

import pytest

from envserver.journal import Journal
from envserver.journal.records import Note
from envserver.lake import Filter, Lake
from envserver.lake.export.conversations import conversation_of
from envserver_protocol.requests import ModelCall
from tests.command_line import run_envserver
from tests.lake.planted import ODD_ARGUMENTS

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

TRAINERS = [
    ("sft", {}, "SFT"),
    ("sft", {"by_turn": True}, "SFT"),
    ("recovery", {}, "SFT"),
    ("dpo", {}, "DPO"),
    ("kto", {}, "KTO"),
]


@pytest.mark.parametrize(("kind", "options", "method"), TRAINERS)
def test_a_trainer_takes_steps_and_reads_the_arguments_unchanged(
    planted, tiny, tmp_path, kind, options, method
):
    import datasets
    import trl

    from tests.training.tiny_model import ON_A_CPU

    with Lake(planted.data) as lake:
        lake.export(kind, tmp_path / "out", Filter(task="hard"), **options)
    rows = datasets.load_dataset(str(tmp_path / "out"), split="train", cache_dir=tmp_path / "cache")
    settings = {name: value for name, value in ON_A_CPU.items() if not name.startswith("max_")}
    config = getattr(trl, f"{method}Config")(
        str(tmp_path), max_steps=2, per_device_train_batch_size=2, max_length=None, **settings
    )
    trainer = getattr(trl, f"{method}Trainer")(str(tiny[0]), args=config, train_dataset=rows)
    assert trainer.train().global_step == 2
    assert all(math.isfinite(log["loss"]) for log in trainer.state.log_history[:2])
    assert trainer.state.log_history[0]["grad_norm"] > 0

    columns = [name for name in trainer.train_dataset.column_names if name.endswith("_ids")]
    texts = [trainer.processing_class.decode(r[c]) for r in trainer.train_dataset for c in columns]
    call = json.dumps({"name": "bash", "arguments": ODD_ARGUMENTS}, ensure_ascii=False)
    assert any(f"<tool_call>\n{call}\n</tool_call>" in text for text in texts)
    assert any('"name": "edit_file"' in text for text in texts)  # the tools' schemas


def test_relabelling_adds_a_weight_and_keeps_the_old_one(planted, tiny, tmp_path):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    journal, sampled = Journal(planted.data), planted.one("held out")
    tokenizer = AutoTokenizer.from_pretrained(tiny[0])
    prompt = tokenizer(conversation_of(journal.read(sampled)).opening[0]["content"]).input_ids
    ids = torch.tensor([[*prompt, 5, 6]])
    logits = AutoModelForCausalLM.from_pretrained(tiny[0])(ids).logits[0, -3:-1].detach()
    now = logits.log_softmax(-1)[[0, 1], [5, 6]]
    # The model that played found each token twice as likely.
    then = (now + math.log(2)).tolist()
    call = ModelCall(prompt_token_ids=prompt, completion_token_ids=[5, 6], logprobs=then)
    journal.log_of(sampled).amend(Note(model_calls=[call, call]))

    chosen = f"--where=task_id = 'hard' OR trajectory_id = '{sampled}'"
    for changed in (6, 0):
        result = run_envserver(planted.data, "lake", "relabel", tiny[0], chosen, "--json")
        assert json.loads(result.stdout) == [{"episodes": 6, "changed": changed, "skipped": {}}]
    with Lake(planted.data) as lake:
        (row,) = lake.episodes(Filter(task="held-out"))
        assert [each["weight"] for each in row["relabels"]] == pytest.approx([0.5, 0.5], rel=1e-4)
        assert (row["reward"], row["relabels"][0]["tokens"]) == (1, 4)
        lake.export("kto", tmp_path / "rows.jsonl", Filter(task="hard"))
    weights = [json.loads(line)["weight"] for line in (tmp_path / "rows.jsonl").open()]
    assert len(set(weights)) == 5
    assert all(0 < weight < 1 for weight in weights)

"""Trains a small model on sums with GRPO, on a CPU, and compares it with what it was before.

python examples/quick_start.py
"""

import argparse
import functools
import time

import torch
from transformers import pipeline, set_seed
from trl import GRPOConfig, GRPOTrainer

from envserver.lake import Lake
from envserver_client import trl

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS = 50
# On a CPU every token counts, and the model's own system prompt is a long one.
sums = functools.partial(trl.dataset, "math", level=1, system_prompt="Answer briefly.")


def train(model: str, folder: str, steps: int = STEPS, seed: int = 0) -> GRPOTrainer:
    config = GRPOConfig(
        output_dir=folder,
        seed=seed,
        max_steps=steps,
        learning_rate=2e-5,
        num_generations=4,
        per_device_train_batch_size=16,
        max_completion_length=24,
        logging_steps=1,
        save_strategy="no",
        use_cpu=True,
        bf16=False,  # on many CPUs it is several times slower
        gradient_checkpointing=False,
        model_init_kwargs={"dtype": torch.float32},
    )
    trainer = GRPOTrainer(
        model=model,
        args=config,
        reward_funcs=trl.reward("math"),
        train_dataset=sums(split="train", seed=seed),
    )
    trainer.train()
    trainer.save_model()
    return trainer


def evaluate(model: str, run: str, tries: int = 4, sample: bool = True) -> list[tuple[str, str]]:
    """Records the model's replies to the held-out sums as `run`. Gives each with its task's id."""
    rows = sums(split="test").repeat(tries)[:]
    generate = pipeline("text-generation", model, device="cpu", dtype=torch.float32, batch_size=40)
    generate.tokenizer.padding_side = "left"
    sampling = {"temperature": 1.0, "top_k": 0} if sample else {}
    chats = generate(rows["prompt"], max_new_tokens=64, do_sample=sample, **sampling)
    replies = [chat[0]["generated_text"][-1]["content"] for chat in chats]
    grade = trl.reward("math", labels={"run": run, "model": model})
    grade(replies, prompts=rows.pop("prompt"), **rows)
    return list(zip(rows["task_id"], replies, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", default=time.strftime("sums-%Y%m%d-%H%M%S"), help="A new folder.")
    options = parser.parse_args()
    before, after = f"{options.out}-before", f"{options.out}-after"

    set_seed(options.seed)
    print("Evaluating the model as it is.")
    evaluate(options.model, before)
    train(options.model, options.out, options.steps, options.seed)
    print(f"Evaluating the trained model, which is saved in {options.out}.")
    evaluate(options.out, after)

    with Lake() as lake:
        whole = lake.compare(before, after)[0]
    print("On {tasks} held-out sums, the mean reward went from {a:.2f} to {b:.2f}.".format(**whole))
    print("The 95% interval of the change is {low:+.2f} to {high:+.2f}.".format(**whole))
    print(f"To see which sums changed, run: envserver lake compare {before} {after}")


if __name__ == "__main__":
    main()

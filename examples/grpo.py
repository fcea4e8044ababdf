"""GRPO on the coding environment.

python examples/grpo.py
accelerate launch examples/grpo.py --tasks HumanEval.jsonl.gz

Any other option is one of TRL's `GRPOConfig`.
"""

from dataclasses import dataclass

from trl import GRPOConfig, GRPOTrainer, TrlParser

from envserver import Curriculum
from envserver_client import trl


@dataclass
class Options:
    model: str = "Qwen/Qwen3-4B-Instruct-2507"
    url: str | None = None
    tasks: str | None = None
    curriculum: str | None = None


parser = TrlParser((Options, GRPOConfig))
parser.set_defaults(output_dir="grpo-coding", max_completion_length=4096)
options, config = parser.parse_args_and_config()
curriculum = Curriculum(options.curriculum) if options.curriculum else None

GRPOTrainer(
    model=options.model,
    args=config,
    environment_factory=trl.environment("coding", options.url, tasks=options.tasks),
    train_dataset=trl.dataset("coding", options.url, tasks=options.tasks, curriculum=curriculum),
).train()

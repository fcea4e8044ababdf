"""GRPO on several environments in one run. Each rollout is shown only its own tools.

python examples/grpo_mixed.py --mix coding=3 sums=1

`sums` is the environment that docs/environments.md builds. Any other option is one of TRL's
`GRPOConfig`.
"""

from dataclasses import dataclass, field

from trl import GRPOConfig, GRPOTrainer, TrlParser

from envserver_client import trl


@dataclass
class Options:
    mix: list[str] = field(metadata={"help": "NAME=WEIGHT for each environment"})
    model: str = "Qwen/Qwen3-4B-Instruct-2507"


parser = TrlParser((Options, GRPOConfig))
parser.set_defaults(output_dir="grpo-mixed", max_completion_length=4096)
options, config = parser.parse_args_and_config()
weights = {name: float(weight) for name, weight in (pair.split("=") for pair in options.mix)}

GRPOTrainer(
    model=options.model,
    args=config,
    environment_factory=trl.environment(weights),
    train_dataset=trl.dataset(weights),
).train()
